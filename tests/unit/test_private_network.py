"""Registries, CAs and the proxy: what nodes get, and what a change of them does."""

import json
import ssl

import pytest
import yaml

from gpuyard.change.disruption.reasons import restart_reasons
from gpuyard.change.plan import plan_change
from gpuyard.host.proxy import route_of
from gpuyard.host.steps import decide
from gpuyard.render.node_files import node_files
from gpuyard.render.private_network import CA_FILE, REGISTRIES_FILE
from gpuyard.tasks.nodes import JoinNode
from support.certificates import certificate
from support.checking import check, printed, written
from support.hosts import NODES, files_of, live
from support.sites import findings, local, rendered

CA, KEY = certificate("Company CA")
OTHER_CA = certificate("Other CA")[0]
LOGIN = {"user": "pull", "password": {"secret": "registry"}}
MIRRORED = {"registries": {"*": {"mirrors": ["https://hub.example.com:5000"]}, "hub.example.com:5000": LOGIN}}
PROXY = {"proxy": {"url": "http://proxy.example.com", "bypass": ["*.Example.com"]}}


def node(edits, name="gpu-01"):
    return rendered(local(edits)).nodes[name]


def with_ca(tmp_path, *contents):
    return {"caFiles": [str(written(tmp_path / f"{n}.pem", content)) for n, content in enumerate(contents)]}


def rolled(before, after):
    new = rendered(local(after))
    return {name for wave in plan_change(new.site, rendered(local(before)).nodes, new.nodes).roll for name in wave}


def test_registries_get_mirrors_logins_and_the_ca(tmp_path):
    hub = {"mirrors": ["https://hub.example.com:5000/v2/hub"], "rewrite": {"^a/(.*)": "b/$1"}} | LOGIN
    wanted = node({"registries": MIRRORED["registries"] | {"docker.io": hub}} | with_ca(tmp_path, CA))
    files, auth = node_files(wanted, lambda _: 'y: "#\n'), {"auth": {"username": "pull", "password": 'y: "#'}}
    assert yaml.safe_load(files[REGISTRIES_FILE]) == {
        "mirrors": {
            "*": {"endpoint": ["https://hub.example.com:5000"]},
            "docker.io": {"endpoint": hub["mirrors"], "rewrite": hub["rewrite"]},
        },
        "configs": {
            "hub.example.com:5000": auth | {"tls": {"ca_file": CA_FILE}},
            "docker.io": auth,
            "registry-1.docker.io": auth,
        },
    }
    assert files[CA_FILE].endswith(CA)
    assert str(tmp_path) not in JoinNode(node=wanted).encode()


def test_a_registry_that_is_only_listed_is_its_own_endpoint():
    text = files_of(node({"registries": {"own.example.com": {}, "*": {}}}))[REGISTRIES_FILE]
    assert yaml.safe_load(text) == {
        "mirrors": {"own.example.com": {"endpoint": ["https://own.example.com"]}, "*": {}},
        "configs": {"own.example.com": {"tls": {}}},
    }


def test_the_proxy_is_bypassed_for_the_cluster():
    files = node_files(node(PROXY | {"proxy.user": "a@b", "proxy.password": {"secret": "p"}}), lambda _: "$x /\n")
    variables = dict(line.split("=") for line in files["/etc/default/rke2-agent"].splitlines()[1:])
    assert variables["HTTP_PROXY"] == variables["HTTPS_PROXY"] == "http://a%40b:%24x%20%2F@proxy.example.com:80"
    ranges = {"127.0.0.0/8", "::1", "10.42.0.0/16", "10.43.0.0/16", "192.0.2.0/24"}
    assert set(variables["NO_PROXY"].split(",")) == ranges | {"localhost", ".svc", ".cluster.local", ".example.com"}


def test_a_mirror_in_a_bypassed_range_is_named_for_tools_that_know_no_ranges():
    def direct(address):
        return route_of(node(PROXY | {"mirrors.rke2.url": f"http://{address}:81"}), {})["direct"].split(",")

    assert "192.0.2.99" in direct("192.0.2.99")
    assert "198.51.100.9" not in direct("198.51.100.9")


@pytest.mark.parametrize(
    ("address", "more", "restarted"),
    [
        ("192.0.2.200", {}, set()),
        ("203.0.113.1", {}, {"cp-1", "cp-2", "cp-3"}),
        ("203.0.113.1", {"proxy.bypass": ["203.0.113.0/25"]}, set()),
        ("10.7.0.1", {"hosts.app-1.address": "10.1.0.1"}, set()),
    ],
)
def test_a_new_host_restarts_at_most_the_servers(address, more, restarted):
    joins = {"hosts.app-2": {"address": address, "kind": "vm"}, "nodePools.default.hosts.names": ["app-1", "app-2"]}
    assert rolled(PROXY | more, PROXY | more | joins) == restarted


@pytest.mark.parametrize(
    "reason", ["registries: *, hub.example.com:5000", "the proxy http://proxy.example.com:80", "other caFiles"]
)
def test_a_change_is_a_roll_with_its_reason_and_otherwise_drift(reason, tmp_path):
    edits = {"r": MIRRORED, "t": PROXY, "o": with_ca(tmp_path, CA)}[reason[0]]
    assert rolled({}, edits) == rolled(edits, {}) == set(NODES)
    assert list(restart_reasons(NODES["gpu-01"], node(edits))) == [reason]
    for old, new in ((NODES["gpu-01"], node(edits)), (node(edits), NODES["gpu-01"])):
        at_rest = decide(new, live(old), files_of(new), was_member=True)
        assert (at_rest.drift[0].code, at_rest.write, at_rest.start) == ("config-drift", {}, False)
        in_a_wave = decide(new.model_copy(update={"revision": 1}), live(old), files_of(new), was_member=True)
        assert (in_a_wave.drain, in_a_wave.start) == (True, True)


@pytest.mark.parametrize(
    "contents",
    [
        [OTHER_CA, CA, CA],
        ["\ufeffsubject=Company CA\r\n" + (CA + OTHER_CA).replace("\n", "\r\n")],
        [CA.encode("utf-16"), ssl.PEM_cert_to_DER_cert(OTHER_CA)],
        [CA.strip() + OTHER_CA.replace("\n", " \n  ")],
    ],
    ids=["reordered", "windows", "utf-16 and der", "pasted"],
)
def test_the_same_cas_saved_otherwise_change_nothing(contents, tmp_path):
    assert node(with_ca(tmp_path / "a", *contents)) == node(with_ca(tmp_path / "b", CA + OTHER_CA))


@pytest.mark.parametrize(
    ("content", "reason"),
    [(CA + KEY, "private key"), ("<html>", "no certificate"), ("", "no certificate"), (CA + OTHER_CA[:200], "damaged")],
    ids=["key", "page", "empty", "cut short"],
)
def test_a_file_that_is_not_just_certificates_is_refused(content, reason, tmp_path):
    [error] = findings(local(with_ca(tmp_path, content)))
    assert (error.dotted, error.severity, reason in error.reason) == ("caFiles[0]", "error", True)


def test_an_expired_ca_and_a_missing_one_are_warnings_of_check(tmp_path):
    written(tmp_path / "old.pem", certificate("Old CA", days=-1)[0])
    outcome = check(written(tmp_path / "site.yaml", local({"caFiles": ["old.pem", "gone.pem"]})))
    outcome.assert_accepted()
    said = {each["place"]: each["reason"] for each in outcome.report["findings"]}
    assert said["caFiles[0]"].startswith("CN=Old CA expired")
    assert "does not exist" in said["caFiles[1]"]


def test_render_finds_a_ca_beside_the_file_that_names_it_and_shows_no_password(tmp_path):
    written(tmp_path / "company/ca.pem", CA)
    written(tmp_path / "company/defaults.yaml", {"caFiles": ["ca.pem"]} | MIRRORED)
    site = written(tmp_path / "site.yaml", local({"extends": ["company/defaults.yaml"]}))
    files = json.loads(printed("render", "--json", site)[1])["nodes"]["cp-1"]["files"]
    assert files[CA_FILE] == CA.splitlines()
    assert '"password": "SECRET-registry"' in files[REGISTRIES_FILE][0]


def test_the_operators_driver_gets_the_proxy_unless_it_has_one():
    def variables(edits):
        values = next(each.values for each in rendered(local(PROXY | edits)).releases if each.name == "gpu-operator")
        return {each["name"]: each["value"] for each in values["driver"].get("env", ())}

    own = "gpuOperator.values.driver.env"
    given = variables({own: [{"name": "A", "value": "1"}]})
    assert (given["A"], given["https_proxy"]) == ("1", "http://proxy.example.com:80")
    assert ".example.com" in given["no_proxy"].split(",")
    assert variables({own: [{"name": "http_proxy", "value": "x"}]}) == {"http_proxy": "x"}
    assert variables({"proxy.user": "a", "proxy.password": {"secret": "p"}}) == {}


@pytest.mark.parametrize(
    ("edits", "place", "said"),
    [
        ({"proxy.url": "proxy.example.com:3128"}, "proxy.url", "http://proxy.example.com:3128"),
        ({"proxy.url": "http://proxy.example.com:99999"}, "proxy.url", "not the URL"),
        ({"proxy.url": "http://a:b@proxy.example.com"}, "proxy.url", "[hidden]: a login in a URL"),
        (PROXY | {"proxy.bypass": ["a.example,b.example"]}, "proxy.bypass[0]", "each by itself"),
        (PROXY | {"proxy.user": "a"}, "proxy", "both, or neither"),
        (PROXY | {"proxy.user": "a", "proxy.password": {"secret": "p"}}, "proxy.user", "secretEnv"),
        ({"registries": {"https://a.example": {}}}, "registries.https://a.example", "as images do"),
        ({"registries": {"*": LOGIN}}, "registries.*.user", "mirror's own name"),
        ({"registries": {"a.io": LOGIN | {"password": "x"}}}, "registries.a.io.password", "name of a secret"),
        ({"registries": {"a.io": {"mirrors": ["https://b.io/hub"]}}}, "registries.a.io.mirrors[0]", "write /v2/hub"),
        ({"registries": {"a.io": LOGIN | {"mirrors": ["https://b.io"]}}}, "registries.a.io.mirrors[0]", "not sent"),
        ({"registries": {"a.io": {"mirrors": ["https://b.io:v2"]}}}, "registries.a.io.mirrors[0]", "host and a port"),
        (
            {"registries": {"*": {"mirrors": ["https://b.io:443"]}, "b.io": LOGIN}},
            "registries.*.mirrors[0]",
            "move it under b.io:443",
        ),
        (MIRRORED | {"rke2.config.private-registry": "/x"}, "rke2.config.private-registry", "would read this file"),
    ],
)
def test_a_mistake_is_named(edits, place, said):
    [finding] = findings(local(edits))
    assert finding.dotted == place
    assert said in str(finding)
