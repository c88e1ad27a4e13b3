"""Single pods on a lab's cluster."""

import json

from gpuyard.lab.workloads import eventually, pod
from gpuyard.site.labels import GPU_RESOURCE


def start_pod(lab, name, placement=None, gpu=GPU_RESOURCE, claim=None):
    """With a pool's `placement`, from the stack's outputs, it asks for one `gpu`, or for the `claim`."""
    manifest = pod(name, placement or {}, gpu if placement else None)
    if claim:
        spec = manifest["spec"]
        spec["resourceClaims"], spec["containers"][0]["resources"] = [claim], {"claims": [{"name": claim["name"]}]}
    lab.run("kubectl", "create", "--filename=-", stdin=json.dumps(manifest))


def node_of(lab, name):
    eventually(lab, f"the pod {name} runs", lambda: lab.get("pod", name)["status"]["phase"] == "Running")
    return lab.get("node", lab.get("pod", name)["spec"]["nodeName"])
