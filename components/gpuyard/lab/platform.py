"""The lab's platform. A machine is one of its hosts, which any change of its inputs replaces, as on a real one."""

import json
import uuid
from pathlib import Path
from typing import Any

import pulumi
from pulumi import dynamic

from gpuyard.lab.cache import run_quietly
from gpuyard.lab.driver_files import saying, write_files
from gpuyard.lab.hardware import write_host
from gpuyard.lab.hosts import HostKit
from gpuyard.resources.machines.platform import Boot, Platform
from gpuyard.site import Host, Machine
from gpuyard.waiting import Failure

_INPUTS = ("name", "image", "size", "host", "driver", "user_data")


class LabPlatform(Platform):
    def create(self, machine: Machine, boot: Boot, opts: pulumi.ResourceOptions) -> pulumi.CustomResource:
        site = self.args.site
        host, pool = site.hosts[machine.name], site.node_pools.get(machine.pool or "")
        inputs = {
            "name": machine.name,
            "image": machine.image,
            "size": str(machine.size),
            "host": host.model_dump_json(by_alias=True, include={"address", "kind", "arch", "gpus"}),
            "driver": pool.gpu.driver.source if pool and pool.gpu else "",
            "user_data": boot.user_data,
        }
        return _Container(_Containers(), machine.vm_name, inputs, opts)


class _Container(dynamic.Resource):
    pass


class _Containers(dynamic.ResourceProvider):
    """It runs in the lab's project. Of the user data it applies the user and the keys, as cloud-init would."""

    def create(self, props: dict[str, Any]) -> dynamic.CreateResult:
        kit, name, host = _kit(), props["name"], Host.model_validate_json(props["host"])
        if kit.machine(name).exists():
            raise Failure(f"there is a machine {name} already")
        data, identity = json.loads(props["user_data"].partition("\n")[2]), str(uuid.uuid4())
        (user,), root = data["users"], kit.machine(name) / "root"
        write_host(kit.machine(name), host, props["driver"] or None)
        files = {
            "etc/ssh/authorized_keys": "\n".join(user["ssh_authorized_keys"]),
            "etc/ssh/ssh_host_ed25519_key": data["ssh_keys"]["ed25519_private"],
            "usr/bin/cloud-init": saying("status: done"),
        }
        write_files(root, files)
        (root / "etc/ssh/ssh_host_ed25519_key").chmod(0o600)
        (kit.machine(name) / "id").write_text(identity)
        run_quietly(kit.boot(name, host.address, user["name"]))
        return dynamic.CreateResult(identity, {key: props[key] for key in _INPUTS})

    def diff(self, _id: str, olds: dict[str, Any], news: dict[str, Any]) -> dynamic.DiffResult:
        changed = [key for key in _INPUTS if olds.get(key) != news.get(key)]
        return dynamic.DiffResult(changes=bool(changed), replaces=changed)

    def read(self, id_: str, props: dict[str, Any]) -> dynamic.ReadResult:
        return dynamic.ReadResult(id_ if _exists(id_, props) else "", props)

    def delete(self, id_: str, props: dict[str, Any]) -> None:
        if _exists(id_, props):
            run_quietly(_kit().remove(props["name"]))


def _exists(identity: str, props: dict[str, Any]) -> bool:
    file = _kit().machine(props["name"]) / "id"
    return file.exists() and file.read_text() == identity


def _kit() -> HostKit:
    return HostKit.load(Path.cwd().parent)
