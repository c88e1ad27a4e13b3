"""A fault in a site, in the one form that every check reports: place, value, reason, remedy."""

import difflib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Place = tuple[str | int, ...]

_SENSITIVE_KEY = re.compile(r"passw|token|secret|credential|private|api.?key|access.?key|kubeconfig$", re.IGNORECASE)
# A login or a query in a URL, a pasted key, or NAME=VALUE with a telling name.
_SENSITIVE_TEXT = re.compile(rf"\S:\S*@|\?\w+=|-----BEGIN|({_SENSITIVE_KEY.pattern})\w*=", re.IGNORECASE)
_LONGEST_VALUE = 80


@dataclass(frozen=True)
class Finding:
    place: Place
    reason: str
    remedy: str
    value: object = None
    severity: Literal["error", "warning"] = "error"

    @property
    def dotted(self) -> str:
        return dotted(self.place)

    @property
    def shown_value(self) -> str | None:
        """The value as it may appear in a log or a pull request."""
        items = self.value if isinstance(self.value, list | tuple) else [self.value]
        # A map can hide a secret at any depth, and its place already says where it is.
        if self.value is None or any(isinstance(item, dict | list) for item in items):
            return None
        text = json.dumps(self.value, default=str, ensure_ascii=not str(self.value).isprintable())
        if _SENSITIVE_TEXT.search(text) or any(_SENSITIVE_KEY.search(str(part)) for part in self.place):
            return "[hidden]"
        return text if len(text) <= _LONGEST_VALUE else text[:_LONGEST_VALUE] + "..."

    def __str__(self) -> str:
        value = "" if self.shown_value is None else f" = {self.shown_value}"
        return f"{self.dotted}{value}: {self.reason}. {self.remedy}."


class SiteError(Exception):
    """Every finding that stops a site, together."""

    def __init__(self, findings: Iterable[Finding]) -> None:
        self.findings = tuple(findings)
        super().__init__("\n".join(map(str, self.findings)))


class Invalid(ValueError):
    """Raised by a field's validator; loading adds the place and the value."""

    def __init__(self, reason: str, remedy: str) -> None:
        self.reason, self.remedy = reason, remedy
        super().__init__(f"{reason}. {remedy}")


def dotted(place: Place) -> str:
    text = ""
    for part in place:
        text += f"[{part}]" if isinstance(part, int) else "." + (part if part.isprintable() else json.dumps(part))
    return text.removeprefix(".") or "site"


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def some_of(names: Sequence[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


def bare(word: str) -> str:
    """Alike for camelCase and snake_case."""
    return re.sub(r"[-_ ]", "", word.lower())


def closest(word: str, choices: Iterable[str]) -> str | None:
    by_bare = {bare(choice): choice for choice in choices}
    matches = difflib.get_close_matches(bare(word), by_bare, n=1, cutoff=0.7)
    return by_bare[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str], otherwise: str | None = None) -> str:
    """A remedy for a word that is not among the choices."""
    choices = list(choices)
    if match := closest(word, choices):
        return f"Use {match}, if that is what you meant"
    return otherwise or "Use one of: " + ", ".join(choices)


def one_line(text: str) -> str:
    """For text that may hold anyone's names or labels."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
