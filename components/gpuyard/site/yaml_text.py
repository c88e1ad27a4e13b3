"""Reads YAML as Pulumi's parser does, and knows the line of each key."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from gpuyard.site.findings import Finding, Place, SiteError

_TAG = "tag:yaml.org,2002:"
_MOST_VALUES = 1_000_000
# A long text counts as many values, or its aliases could fill the memory.
_BYTES_A_VALUE = 32
_DEEPEST = 64
LARGEST_FILE = 8 * 2**20
_SYNTAX_REMEDY = "Check the indentation (plain spaces, no tabs) and the quotes"
_SYNTAX_REMEDIES = {
    "for the tag": "Quote text that starts with !; a site has no tags",
    "nesting depth": f"Flatten it: nothing may be nested over {_DEEPEST} levels deep",
    "unhashable key": "Quote text that starts with {; a site is not a template",
}
# Numbers that read back as they were written; 0644 becomes 420, and 580.10 becomes 580.1.
_EXACT_NUMBERS = {_TAG + "int": r"0|-?[1-9]\d*", _TAG + "float": r"-?(0|[1-9]\d*)\.(\d*[1-9]|0)"}
_NOT_JSON = {_TAG + name for name in ("binary", "omap", "pairs", "set", "timestamp")}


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
    _index: dict[yaml.Node | None, dict[str | int, tuple[yaml.Node, yaml.Node]]] = field(
        default_factory=dict, repr=False, compare=False
    )

    def line_of(self, place: Place) -> int:
        """The line of a place, or of as much of it as is written."""
        node, line = self.root, self.root.start_mark.line if self.root else 0
        for part in place:
            if node not in self._index:
                self._index[node] = {key: (mark, child) for key, mark, child in _children(node)}
            if part not in (children := self._index[node]):
                break
            mark, node = children[part]
            line = mark.start_mark.line
        return line + 1

    def depth_of(self, place: Place) -> int:
        """How much of a place is written."""
        value = self.data
        for depth, part in enumerate(place):
            if not (
                part in value if isinstance(value, dict) else isinstance(value, list) and part in range(len(value))
            ):
                return depth
            value = value[part]
        return len(place)


def read_yaml(content: bytes, name: str) -> YamlText:
    documents = [each for each in read_documents(content, name) if each.data is not None]
    if documents[1:]:
        where = f"{name}:{documents[1].line_of(())}"
        raise SiteError([Finding((where,), "a second document starts here", "Remove the --- before it")])
    return documents[0] if documents else YamlText(None, None, [])


def read_file(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            content = stream.read(LARGEST_FILE + 1)
    except OSError as error:
        raise SiteError([Finding((str(file),), f"cannot be read: {error.strerror}", "Check the path")]) from None
    if len(content) > LARGEST_FILE:
        raise SiteError(
            [Finding((str(file),), f"it is over {LARGEST_FILE // 2**20} MiB", "Check that it is the right file")]
        )
    return content


def read_documents(content: bytes, name: str) -> list[YamlText]:
    try:
        _measure(content, name)
        loader, documents = _Loader(content), []
        while loader.check_node():
            root = loader.get_node()
            findings = _inspect(root)
            documents.append(YamlText(loader.construct_document(root), root, findings))
        return documents
    except yaml.MarkedYAMLError as error:
        # The parser's own message quotes the line, which may hold a secret.
        where = f"{name}:{error.problem_mark.line + 1}" if error.problem_mark else name
        reason = "not valid YAML: " + re.sub(
            r" '[^']{3,}'", "", ", ".join(filter(None, (error.context, error.problem)))
        )
        remedy = next((text for sign, text in _SYNTAX_REMEDIES.items() if sign in reason), _SYNTAX_REMEDY)
        raise SiteError([Finding((where,), reason, remedy)]) from None
    except (yaml.YAMLError, ValueError, KeyError, RecursionError):
        raise SiteError([Finding((name,), "not readable as YAML text", "Save it as UTF-8")]) from None


def _measure(content: bytes, name: str) -> None:
    """From the parser's events, before anything is built: very deep nesting would overflow the C parser's stack."""
    total, open_nodes = 0, list[tuple[str | None, int, int]]()
    # The values in each anchor, and how deep they go.
    anchors: dict[str | None, tuple[int, int]] = {}
    for event in yaml.parse(content, _Loader):
        size, height = 1, 0
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, total, 0))
            anchors[event.anchor] = (_MOST_VALUES, 0)  # until it ends, an alias of it would be endless
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before, below = open_nodes.pop()
            size, height = 0, below + 1
            anchors[anchor] = (total - before, height)
        elif isinstance(event, yaml.AliasEvent):
            size, height = anchors.get(event.anchor, (1, 0))
        elif isinstance(event, yaml.ScalarEvent):
            size += len(event.value) // _BYTES_A_VALUE
            anchors[event.anchor] = (size, 0)
        total += size
        if open_nodes and height > open_nodes[-1][2]:
            open_nodes[-1] = (*open_nodes[-1][:2], height)
        if total > _MOST_VALUES or len(open_nodes) + height > _DEEPEST:
            too_many = f"it expands to over {_MOST_VALUES:,} values"
            reason = too_many if total > _MOST_VALUES else f"it is nested over {_DEEPEST} levels deep"
            where = f"{name}:{event.start_mark.line + 1 if event.start_mark else 1}"
            remedy = "Split or flatten it, and look for an alias that repeats or contains itself"
            raise SiteError([Finding((where,), reason, remedy)])


def _children(node: yaml.Node | None) -> Iterator[tuple[str | int, yaml.Node, yaml.Node]]:
    if isinstance(node, yaml.MappingNode):
        yield from ((str(key.value), key, value) for key, value in node.value)
    elif isinstance(node, yaml.SequenceNode):
        yield from ((index, item, item) for index, item in enumerate(node.value))


def _inspect(root: yaml.Node | None) -> list[Finding]:
    """Finds what a plain load would misread without a word, and makes every key text."""
    findings = []
    pending: list[tuple[Place, yaml.Node | None]] = [((), root)]
    for place, node in pending:
        first_lines: dict[str | int, int] = {}
        for key, key_node, child in _children(node):
            if key in first_lines:
                reason = f"the key is written twice, first on line {first_lines[key]}"
                findings.append(Finding((*place, key), reason, "Rename or remove one of them"))
            first_lines[key] = key_node.start_mark.line + 1
            if isinstance(key_node, yaml.ScalarNode) and key_node is not child and key_node.tag != _TAG + "merge":
                key_node.tag = _TAG + "str"
            pending.append(((*place, key), child))
        if node and node.tag in _NOT_JSON:
            raise yaml.MarkedYAMLError(problem="there is no use for the tag", problem_mark=node.start_mark)
        if node and (exact := _EXACT_NUMBERS.get(node.tag)) and not re.fullmatch(exact, str(node.value)):
            findings.append(Finding(place, "YAML would change this number", "Put it in quotes", node.value))
            node.tag = _TAG + "str"
    return findings


def as_map(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
