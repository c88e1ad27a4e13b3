import pytest
import yaml

from gpuyard.cli.kubeconfig import merge_into
from gpuyard.kube.kubeconfig import for_site
from gpuyard.waiting import Failure


def kubeconfig(name, address, authority="CA", key="KEY"):
    admin = {
        "clusters": [
            {
                "name": "default",
                "cluster": {"server": "https://127.0.0.1:6443", "certificate-authority-data": authority},
            }
        ],
        "users": [{"name": "default", "user": {"client-key-data": key}}],
    }
    return yaml.safe_load(for_site(yaml.safe_dump(admin), name, f"https://{address}:6443"))


def test_a_new_file_is_private_and_selects_the_site(tmp_path):
    file = tmp_path / ".kube" / "config"
    merge_into(file, kubeconfig("fra1", "192.0.2.10"), force=False)
    assert yaml.safe_load(file.read_text()) == kubeconfig("fra1", "192.0.2.10")
    assert file.stat().st_mode & 0o777 == 0o600


def test_merging_keeps_other_contexts_the_current_one_a_chosen_namespace_and_a_link(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text(yaml.safe_dump(kubeconfig("home", "192.0.2.1", "OTHER")))
    link.symlink_to(real)
    merge_into(link, kubeconfig("fra1", "192.0.2.10"), force=False)
    real.write_text(real.read_text().replace("cluster: fra1\n", "cluster: fra1\n    namespace: ml\n"))
    merge_into(link, kubeconfig("fra1", "192.0.2.10", key="RENEWED"), force=False)
    result = yaml.safe_load(real.read_text())
    assert [(user["name"], user["user"]["client-key-data"]) for user in result["users"]] == [
        ("home", "KEY"),
        ("fra1", "RENEWED"),
    ]
    assert (result["current-context"], result["contexts"][1]["context"]["namespace"]) == ("home", "ml")
    assert link.is_symlink()


@pytest.mark.parametrize(
    "content", [yaml.safe_dump(kubeconfig("fra1", "192.0.2.1", "OTHER")), "clusters: [", "my: notes", "just text"]
)
def test_what_would_be_lost_is_left_as_it_is(tmp_path, content):
    file = tmp_path / "config"
    file.write_text(content)
    with pytest.raises(Failure, match="--output"):
        merge_into(file, kubeconfig("fra1", "192.0.2.10"), force=False)
    assert file.read_text() == content
