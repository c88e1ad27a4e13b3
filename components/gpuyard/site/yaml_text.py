"""Reads YAML as Pulumi's parser does, and knows the line of each key."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from gpuyard.site.findings import Finding, Place, SiteError

_TAG = "tag:yaml.org,2002:"
_MOST_VALUES = 1_000_000
_DEEPEST = 64
_SYNTAX_REMEDY = "Check the indentation (plain spaces, no tabs) and the quotes"
_SYNTAX_REMEDIES = {
    "single document": "Remove the --- that starts a second one",
    "for the tag": "Quote text that starts with !; a site has no tags",
    "unhashable key": "Quote text that starts with {; a site is not a template",
}
# Numbers that read back as they were written; 0644 becomes 420, and 580.10 becomes 580.1.
_EXACT_NUMBERS = {_TAG + "int": r"0|-?[1-9]\d*", _TAG + "float": r"-?(0|[1-9]\d*)\.(\d*[1-9]|0)"}


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """YAML 1.2's scalars: `on`, `no`, `1:30` and dates stay text."""

    yaml_implicit_resolvers: Any = {}


for _name, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(\d[\d_]*|0x[\da-fA-F]+|0o[0-7]+)",
    "float": r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(rf"(?:{_pattern})\Z"), None)


@dataclass(frozen=True)
class YamlText:
    data: Any
    root: yaml.Node | None
    # Faults that leave the data readable, with places counted from the top of the file.
    findings: list[Finding]

    def line_of(self, place: Place) -> int:
        """The line of a place, or of as much of it as is written."""
        node, line = self.root, 0
        for part in place:
            children = {key: (mark, child) for key, mark, child in _children(node)}
            if part not in children:
                break
            mark, node = children[part]
            line = mark.start_mark.line
        return line + 1


def read_yaml(content: bytes, name: str) -> YamlText:
    try:
        loader = _Loader(content)
        root = loader.get_single_node()
        findings = _inspect(root, name)
        return YamlText(root and loader.construct_document(root), root, findings)
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the line, which may hold a secret.
        where = f"{name}:{error.problem_mark.line + 1}" if error.problem_mark else name
        reason = "not valid YAML: " + re.sub(
            r" '[^']{3,}'", "", ", ".join(filter(None, (error.context, error.problem)))
        )
        remedy = next((text for sign, text in _SYNTAX_REMEDIES.items() if sign in reason), _SYNTAX_REMEDY)
        raise SiteError([Finding((where,), reason, remedy)]) from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise SiteError([Finding((name,), "not readable as YAML text", "Save it as UTF-8")]) from None


def _children(node: yaml.Node | None) -> Iterator[tuple[str | int, yaml.Node, yaml.Node]]:
    if isinstance(node, yaml.MappingNode):
        yield from ((str(key.value), key, value) for key, value in node.value)
    elif isinstance(node, yaml.SequenceNode):
        yield from ((index, item, item) for index, item in enumerate(node.value))


def _inspect(root: yaml.Node | None, name: str) -> list[Finding]:
    """Finds what a plain load would misread without a word, and makes every key text."""
    findings = []
    pending: list[tuple[Place, yaml.Node | None]] = [((), root)]
    for place, node in pending:
        if len(pending) > _MOST_VALUES or len(place) > _DEEPEST:
            reason = f"it expands to over {_MOST_VALUES} values or {_DEEPEST} levels"
            raise SiteError([Finding((name,), reason, "Look for an alias that repeats or contains itself")])
        first_lines: dict[str | int, int] = {}
        for key, key_node, child in _children(node):
            if key in first_lines:
                reason = f"the key is written twice, first on line {first_lines[key]}"
                findings.append(Finding((*place, key), reason, "Rename or remove one of them"))
            first_lines[key] = key_node.start_mark.line + 1
            if isinstance(key_node, yaml.ScalarNode) and key_node is not child and key_node.tag != _TAG + "merge":
                key_node.tag = _TAG + "str"
            pending.append(((*place, key), child))
        if node and (exact := _EXACT_NUMBERS.get(node.tag)) and not re.fullmatch(exact, str(node.value)):
            findings.append(Finding(place, "YAML would change this number", "Put it in quotes", node.value))
            node.tag = _TAG + "str"
    return findings
