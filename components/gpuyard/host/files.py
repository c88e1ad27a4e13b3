"""Files on a host, and RKE2's config as RKE2 itself reads it."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from gpuyard.host.shell import Shell
from gpuyard.render.node_files import CONFIG_FILE
from gpuyard.render.nodes import DATA_DIR
from gpuyard.waiting import Failure

BACKUP = "/etc/rancher/rke2/before-gpuyard"


def write_file(shell: Shell, path: str, text: str) -> None:
    content = text.encode()
    shell.run("put_file.sh", payload=io.BytesIO(content), target=path, size=str(len(content)))


def back_up(shell: Shell, path: str, text: str) -> str:
    """Returns where the copy is."""
    write_file(shell, copy := BACKUP + path.removeprefix("/etc/rancher/rke2"), text)
    return copy


def upload_file(shell: Shell, path: str, source: Path, seconds: int) -> None:
    with source.open("rb") as payload:
        shell.run("put_file.sh", payload=payload, seconds=seconds, target=path, size=str(source.stat().st_size))


def read_file(shell: Shell, path: str) -> str:
    """Empty if there is none."""
    return _read(shell, path, "").get(path, "")


def read_config_files(shell: Shell) -> dict[str, str]:
    """In the order in which they count."""
    return _read(shell, CONFIG_FILE, f"{CONFIG_FILE}.d")


def effective_config(files: Mapping[str, str]) -> dict[str, Any]:
    """Every value is text, or a list of texts. The last file wins, and `key+` appends."""
    config: dict[str, Any] = {}
    for path, text in files.items():
        try:
            entries = (yaml.load(text, yaml.BaseLoader) or {}).items()
        except (yaml.YAMLError, AttributeError):
            raise Failure(f"{path} is not a YAML map, so RKE2 cannot start with it either. Mend it.") from None
        for written, value in entries:
            key = written.removesuffix("+")
            config[key] = value if key == written else [*as_list(config.get(key, [])), *as_list(value)]
    return config


def data_dir_of(config: Mapping[str, Any]) -> str:
    return str(config.get("data-dir") or DATA_DIR)


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _read(shell: Shell, path: str, folder: str) -> dict[str, str]:
    lines = (line.partition(" ") for line in shell.run("read_files.sh", files=path, folder=folder).splitlines())
    return {name: base64.b64decode(content).decode(errors="replace") for content, _, name in lines}
