"""Writes YAML files as JSON, which every YAML parser reads alike."""

import json


def as_json(value: object, indent: int | None = None) -> str:
    text = json.dumps(value, indent=indent, sort_keys=True, ensure_ascii=False)
    # YAML has line breaks that JSON lacks, and escapes for emoji that differ from JSON's.
    return "".join(
        c if c.isprintable() or c == "\n" else f"\\u{ord(c):04x}" if ord(c) < 0x10000 else f"\\U{ord(c):08x}"
        for c in text
    )
