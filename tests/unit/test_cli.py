import json
import subprocess
import sys

import pytest
import yaml

from gpuyard.cli.main import main
from support.sites import REMOVE, ROOT, local


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(ROOT)

    def command(verb, site, *options):
        if isinstance(site, dict):
            (tmp_path / "site.yaml").write_text(yaml.safe_dump(site))
            site = str(tmp_path / "site.yaml")
        return main([verb, site, *options]), *capsys.readouterr()

    return command


def test_check_shows_the_pools_of_a_stack(run):
    code, out, _ = run("check", "local")
    assert code == 0
    assert ["training", "gpu-01,", "gpu-02", "16", "x", "h100-80gb"] in [line.split()[:6] for line in out.splitlines()]


def test_check_gives_each_hosts_pool_as_json(run):
    hosts = json.loads(run("check", "local", "--json")[1])["hosts"]
    assert [hosts[name] for name in ("cp-1", "gpu-02", "gpu-03")] == ["control-plane", "training", "free"]


def test_a_warning_passes_and_an_error_fails(run):
    assert run("check", local({"controlPlane.hosts.names": ["cp-1", "cp-2"]}))[0] == 0
    code, out, _ = run("check", local({"rke2.cni": "weave"}), "--json")
    assert (code, [finding["place"] for finding in json.loads(out)["findings"]]) == (1, ["rke2.cni"])


def test_check_runs_the_policy_rules(run):
    code, out, _ = run("check", local({"nodePools.burst.gpu.taint": False}))
    assert code == 1
    assert "gpu-pools-are-tainted" in out


def test_check_judges_a_change_from_a_previous_site(run):
    code, out, _ = run("check", local({"hosts.gpu-01.state": "absent"}), "--previous", "local", "--json")
    assert (code, json.loads(out)["hosts"]["gpu-01"], json.loads(out)["hosts"]["gpu-03"]) == (0, "free", "training")
    code, out, _ = run("check", local({"rke2.cni": "canal", "nodePools.burst": REMOVE}), "--previous", "local")
    assert (code, "cannot change on a live cluster" in out, "nodePools.burst" in out) == (1, True, True)


def test_an_unknown_stack_gets_a_suggestion(run):
    code, out, _ = run("check", "prodution")
    assert code == 1
    assert "Use production" in out


def test_wrong_usage_is_2():
    with pytest.raises(SystemExit) as stop:
        main(["check"])
    assert stop.value.code == 2


def test_render_masks_secrets_and_gives_yaml_and_json_alike(run):
    site = local({"karpenter.values": {"token": {"secret": "cloud"}, "password": "hunter2"}})
    document = yaml.safe_load(run("render", site)[1])
    assert document == json.loads(run("render", site, "--json")[1])
    assert document["releases"]["karpenter"]["values"] == {"token": "[secret cloud]", "password": "[hidden]"}
    assert document["nodes"]["cp-1"]["config"]["token"] == "[secret rke2/token]"


def test_render_prints_nothing_of_a_faulty_site(run):
    code, out, error = run("render", local({"rke2.cni": "weave"}))
    assert (code, out) == (1, "")
    assert "rke2.cni" in error


def test_offline_commands_load_neither_pulumi_nor_the_kubernetes_client():
    command = [sys.executable, "-X", "importtime", f"{sys.prefix}/bin/gpuyard", "check", "local"]
    imported = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stderr.split()
    assert "pydantic" in imported
    assert not {"pulumi", "kubernetes"} & set(imported)
