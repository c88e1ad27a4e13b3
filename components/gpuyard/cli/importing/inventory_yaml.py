"""Ansible's YAML form of an inventory, and what `ansible-inventory --list` prints."""

from pathlib import Path
from typing import Any

from gpuyard.cli.importing.inventory import Inventory
from gpuyard.cli.importing.reading import as_list, refusal
from gpuyard.site.yaml_text import as_map

_PARTS = {"hosts", "vars", "children"}


def parse_yaml(documents: list[Any], file: Path) -> Inventory:
    top = dict(as_map(documents[0])) if len(documents) == 1 else {}
    listed = as_map(as_map(top.pop("_meta", None)).get("hostvars"))
    if not any(_PARTS & as_map(group).keys() for group in top.values()):
        reason = "it is not an Ansible inventory, a TOML host catalogue or Kubernetes manifests"
        raise refusal(
            file, reason, "Give one of these; for a dynamic inventory, what `ansible-inventory --list` prints"
        )
    inventory = Inventory()
    for name, group in top.items():
        _add_group(inventory, name, group, f"{file}: {name}")
    for name, values in inventory.hosts.items():
        values.update(as_map(listed.get(name)))
    return inventory


def _add_group(inventory: Inventory, name: str, given: object, where: str) -> None:
    parts = _entries(given, where)
    if not parts.keys() <= _PARTS:
        remedy = "Indent its hosts under hosts:, its variables under vars:, and its groups under children:"
        raise refusal(where, "a group holds only hosts, vars and children", remedy)
    inventory.group(name).values.update(_entries(parts.get("vars"), f"{where}.vars"))
    for pattern, values in _members(parts.get("hosts"), f"{where}.hosts").items():
        inventory.add_hosts(pattern, name, _entries(values, f"{where}.hosts.{pattern}"), f"{where}.hosts")
    for child, group in _members(parts.get("children"), f"{where}.children").items():
        inventory.add_child(name, child, f"{where}.children.{child}")
        _add_group(inventory, child, group, f"{where}.children.{child}")


def _members(given: object, where: str) -> dict[str, Any]:
    names = as_list(given)
    return dict.fromkeys(names) if all(isinstance(name, str) for name in names) else _entries(given, where)


def _entries(given: object, where: str) -> dict[str, Any]:
    if given is not None and not isinstance(given, dict):
        raise refusal(where, "expected keys and values", "Write each as `key: value`, without a dash")
    return given or {}
