"""The production stack, at any size."""

from support.sites import REMOVE, stack

SMALLEST = 6


def production_of(size):
    """Three servers and one ordinary worker; of the GPU hosts, one in four is for inference."""
    hosts = {name: host for name, host in stack("production")["hosts"].items() if name[:2] == "cp" or name == "app-1"}
    for index in range(size - len(hosts)):
        rack, model, count = ("a", "h100-80gb", 8) if index % 4 else ("b", "l40s", 4)
        hosts[f"gpu-{index + 1:04}"] = {
            "address": f"198.18.{index // 250}.{index % 250 + 1}",
            "kind": "metal",
            "labels": {"rack": rack, "slot": f"u{index}"},
            "gpus": {"model": model, "count": count},
        }
    edits = {"nodePools.default.hosts.names": ["app-1"], "nodePools.training.hosts.replicas": REMOVE}
    return stack("production", edits | {"hosts": hosts, "rke2.podCidr": "10.64.0.0/11"})
