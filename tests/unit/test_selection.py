import random

from gpuyard.site import Host, HostSource, NodePool
from gpuyard.site.selection import select_hosts


def catalogue(**labels):
    return {
        name: Host(address=f"192.0.2.{i + 1}", kind="metal", labels=own) for i, (name, own) in enumerate(labels.items())
    }


def pool(replicas=None, **selector):
    return NodePool(hosts=HostSource(selector=selector, replicas=replicas))


def test_a_selector_fills_in_name_order_and_skips_servers_and_named_hosts():
    hosts = catalogue(e={}, d={}, c={}, b={}, a={})
    pools = {"any": pool(2), "named": NodePool(hosts=HostSource(names=["b"]))}
    assert select_hosts(hosts, pools, servers=["a"]).pool_of == {"b": "named", "c": "any", "d": "any"}


def test_a_broad_selector_does_not_starve_a_narrow_one():
    hosts = catalogue(a={"fast": "yes"}, b={})
    assert select_hosts(hosts, {"any": pool(1), "fast": pool(1, fast="yes")}).pool_of == {"a": "fast", "b": "any"}


def test_two_selectors_that_each_take_all_overlap():
    [finding] = select_hosts(catalogue(a={"rack": "1"}), {"x": pool(rack="1"), "y": pool()}).overlaps
    assert finding.reason == "a is in two pools, x and y"


def test_new_reordered_or_relabelled_hosts_never_displace_a_member():
    chance = random.Random(1)
    for _ in range(200):
        names = chance.sample("abcdefghijklmnop", 12)
        pools = {"x": pool(2, rack="1"), "y": pool(3)}
        members = select_hosts(catalogue(**{name: {"rack": "1"} for name in names[:6]}), pools).pool_of
        chance.shuffle(names)
        later = catalogue(**{name: {"rack": chance.choice("12")} for name in names})
        assert len(members) == 5
        assert select_hosts(later, pools, members=members).pool_of == members
