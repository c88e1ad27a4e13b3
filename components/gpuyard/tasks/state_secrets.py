"""Secrets in a stack's state. The engine wraps them in one way, and `pulumi stack export` in another."""

import json
from typing import Any

# The key by which Pulumi marks a secret.
_SIGNATURE = "4dabf18193072939515e22adb298388d"


def revealed(value: Any) -> Any:
    if isinstance(value, dict) and _SIGNATURE in value:
        return revealed(json.loads(value["plaintext"]) if "plaintext" in value else value.get("value"))
    if isinstance(value, dict):
        return {key: revealed(item) for key, item in value.items()}
    return [revealed(item) for item in value] if isinstance(value, list) else value
