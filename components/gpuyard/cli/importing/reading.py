"""Files into plain data. A parser's own message can quote a secret, so errors give only the line."""

import io
import json
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from gpuyard.cli.importing.draft import Draft
from gpuyard.site import Finding, SiteError
from gpuyard.site.yaml_text import as_map

VAULT_HEADER = "$ANSIBLE_VAULT;"

_TAG = "tag:yaml.org,2002:"
_MOST_VALUES = 1_000_000


@dataclass(frozen=True)
class Encrypted:
    """A value with !vault, or with any other tag that says it is not what it seems."""

    text: str


def refusal(where: object, reason: str, remedy: str) -> SiteError:
    return SiteError([Finding((str(where),), reason, remedy)])


def as_list(value: object) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def as_whole(value: object) -> object:
    """Numbers are read as text. What is no whole number stays as it is."""
    return int(value) if isinstance(value, str) and re.fullmatch(r"\d{1,9}", value) else value


def read_text(file: Path) -> str:
    try:
        content = file.read_bytes()
        return io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except IsADirectoryError:
        raise refusal(file, "it is a folder", "Give the inventory or the manifests in it, as one file") from None
    except OSError as error:
        raise refusal(file, f"cannot be read: {error.strerror}", "Check the path") from None
    except UnicodeError:
        raise refusal(file, "not readable as text", "Save it as UTF-8") from None


def toml_tables(text: str, file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        line = re.search(r"at line (\d+), column \d+\)$", str(error))
        remedy = "Check that text is in quotes, that brackets close, and that no table or key is written twice"
        raise refusal(f"{file}:{line[1]}" if line else file, "not valid TOML", remedy) from None


def documents(text: str, file: Path, draft: Draft) -> list[Any]:
    """Of YAML or JSON. Numbers stay text as written, so that 1.10 and 0644 arrive unchanged."""
    with suppress(ValueError, RecursionError):  # JSON may be indented with tabs, which YAML refuses
        return [json.loads(text, parse_int=str, parse_float=str)]
    try:
        converter = _Converter(file, draft)
        found = [converter.value(node) for node in yaml.compose_all(text, yaml.SafeLoader)]
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        remedy = "Check the indentation (plain spaces, no tabs), the quotes and the brackets"
        raise refusal(f"{file}:{mark.line + 1}" if mark else file, "not valid YAML or JSON", remedy) from None
    except RecursionError:
        raise refusal(file, "it is nested without end", "Look for an alias that contains itself") from None
    return [document for document in found if document is not None]


@dataclass
class _Converter:
    file: Path
    draft: Draft
    count: int = field(default=0, init=False)

    def value(self, node: yaml.Node) -> Any:
        self.count += 1
        if self.count > _MOST_VALUES:
            raise refusal(self.file, f"it expands to over {_MOST_VALUES} values", "Look for an alias that repeats")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item) for item in node.value]
        if not node.tag.startswith(_TAG) and node.tag != "!unsafe":
            return Encrypted(node.value)
        return None if node.tag == _TAG + "null" else node.value

    def _mapping(self, node: yaml.MappingNode) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, child in node.value:
            where = f"{self.file.name}:{key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                remedy = "Quote a value that starts with {{; render a Helm chart with `helm template` first"
                raise refusal(self.file.parent / where, "a template or a list stands where a key should", remedy)
            if key.tag == _TAG + "merge":
                for source in as_list(self.value(child)):
                    merged = as_map(source) | merged
                continue
            if key.value in own:
                self.draft.skip(f"{key.value} ({where})", "the key is written twice, and only the last one counts")
            own[key.value] = self.value(child)
        return merged | own
