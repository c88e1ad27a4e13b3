"""The whole program on a platform's mock, and what it has made there."""

import copy
import functools

import pulumi
import pytest

from support.first_boot import KINDS
from support.mocked_stack import is_secret
from support.platforms import site_on, stack_on

on_each = pytest.mark.parametrize("platform", KINDS)

SERVERS = ["cp-1", "cp-2", "cp-3"]
MACHINES = [*SERVERS, "default-1", "default-2", "default-3", "infra-1", "infra-2"]
CP, INFRA = "controlPlane.machines", "nodePools.infra.machines"


def up(platform, edits=None):
    return stack_on(platform).up(site_on(platform, edits)) if edits else copy.deepcopy(plain(platform))


@functools.cache
def plain(platform):
    return stack_on(platform).up(site_on(platform))


def vms(platform, edits=None):
    return {name: each.inputs for name, each in up(platform, edits).all(KINDS[platform]).items()}


def refusal(mocked, document):
    with pytest.raises(pulumi.RunError) as caught:
        mocked.up(document)
    return str(caught.value)


def in_clear(value):
    """All of it that is no secret."""
    if isinstance(value, dict):
        return None if is_secret(value) else {key: in_clear(item) for key, item in value.items()}
    return list(map(in_clear, value)) if isinstance(value, list) else value
