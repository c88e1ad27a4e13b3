"""Every key of the example vocabulary, in one site that goes through the whole program under Pulumi's mocks."""

import json
import re
from datetime import date, timedelta

import yaml

from gpuyard.cli.review import review_site
from support.certificates import certificate
from support.mocked_stack import revealed
from support.platforms import stack_on
from support.sites import SHARED, needs_shared, stack

pytestmark = needs_shared

VCENTER = stack("vsphere")["machineProviders"]["vcenter"]
[KEY] = VCENTER["authorizedKeys"]
CARDS = {"gpus": {"model": "a100-80gb", "count": 2}}
# What the vocabulary leaves out of a site, in the file that it extends.
DEFAULTS = {
    "name": "ams1",
    "environment": "production",
    "ssh": {"user": "ops"},
    "rke2": {"version": "v1.35.7+rke2r1"},
    "machineProviders": {"vcenter": {"authorizedKeys": [KEY]}},
    "hosts": {f"cp-{n}": {"address": f"192.0.2.1{n}", "kind": "vm"} for n in (1, 2)}
    | {f"gpu-0{n}": CARDS for n in (2, 3, 4)}
    | {f"gpu-0{n}": CARDS | {"address": f"192.0.2.2{n}", "kind": "metal"} for n in (5, 6, 8)},
    "nodePools": {
        "training": {
            "hosts": {"names": ["gpu-02", "gpu-03", "gpu-04"]},
            "gpu": {"driver": {"source": "packages", "version": "580"}},
        },
        "claims": {
            "hosts": {"names": ["gpu-05"]},
            "gpu": {"mig": "all-1g.10gb", "driver": {"source": "preinstalled"}},
        },
        "notebooks": {"hosts": {"names": ["gpu-06"]}, "gpu": {"driver": {"source": "preinstalled"}}},
        "whole": {"hosts": {"names": ["gpu-08"]}, "gpu": {"allocation": "dra", "driver": {"source": "preinstalled"}}},
        "retired": {"hosts": {"names": ["gpu-07"]}},
    },
    "karpenter": {"cloudInit": {"preinstalled": True}},
    "monitoring": {},
    "inferenceServices": {
        "embeddings": {"image": "registry.example.com/embeddings:1.0", "pool": "claims", "autoscaling": {"max": 2}}
    },
}
# Defaults, which are not stored; and what shows by its effect.
UNSEEN = ("ssh.hostKeyCheck", "nodePools.training.rollout.drainTimeout", "extends", "caFiles", "waivers")
UNSEEN += ("hosts.gpu-02", "hosts.gpu-03", "hosts.gpu-07", "nodePools.retired")
UNSEEN += ("nodePools.infra.machines.addresses", "nodePools.infra.machines.nodes")


def leaves(value, place=""):
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{place}.{key}".lstrip("."))
    else:
        yield place, value


def test_it_passes_the_check_and_each_text_in_it_reaches_a_resource(tmp_path, monkeypatch):
    written = (SHARED / "sites/other-keys.yaml").read_text().replace("ssh-ed25519 BASE64", " ".join(KEY.split()[:2]))
    written = written.replace("2027-06-30", expires := str(date.today() + timedelta(30)))
    secrets = {name: f"secret-of-{name}" for name in re.findall(r"{secret: ([a-z]\w+)}", written)}
    vocabulary = yaml.safe_load(written)["config"]["gpuyard:site"]
    files = {
        "site.yaml": yaml.safe_dump(vocabulary),
        "defaults/company.yaml": yaml.safe_dump(DEFAULTS),
        "company-ca.pem": certificate("ca.example.com")[0],
        "hooks/nic-tuning.sh": "true\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    review = review_site("site.yaml")
    assert review.rendering, "\n".join(review.lines())

    mocked = stack_on("vsphere")
    mocked.secrets = secrets
    mocked.up(review.source.document)
    declared = json.dumps([[each.name, revealed(each.raw)] for each in mocked.state.values()])
    texts = {
        place: secrets[value] if place.endswith(".secret") else value
        for place, value in leaves(vocabulary)
        if isinstance(value, str)
    }
    assert [place for place, text in texts.items() if text not in declared and not place.startswith(UNSEEN)] == []
    assert files["company-ca.pem"].splitlines()[1] in declared
    assert "gpu-04" in mocked.all("Command")
    # Held, lost and absent, these do not join.
    assert not {"gpu-02", "gpu-03", "gpu-07", "infra-1"} & mocked.all("Command").keys()
    assert sorted(mocked.all("VirtualMachine")) == ["infra-2", "infra-3"]
    assert review.rendering.nodes["infra-3"].address == "192.0.2.42"
    assert review.waived == [f"hosts.edge-1: control-plane-on-vms, until {expires}"]
