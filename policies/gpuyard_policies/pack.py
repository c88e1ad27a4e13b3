"""The rules as a CrossGuard policy pack."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pulumi.runtime.config import get_config_env
from pulumi_policy import (
    EnforcementLevel,
    Policy,
    PolicyPack,
    ReportViolation,
    ResourceValidationArgs,
    ResourceValidationPolicy,
    StackValidationArgs,
    StackValidationPolicy,
)
from pulumi_policy.proxy import UnknownValueError
from pydantic import ValidationError

from gpuyard.render.validation import check_document
from gpuyard.site import SiteError
from gpuyard.site.extends import SITE_KEY
from gpuyard.site.findings import Place, dotted
from gpuyard.site.source import project_folder, site_from_config
from gpuyard.site.waivers import Strictness
from gpuyard.startup import collect_less
from gpuyard.tasks.nodes import JoinNode
from gpuyard.tasks.protocol import REQUEST, TASK, request_in
from gpuyard_policies.resource import Resource, Unknown, known
from gpuyard_policies.rule import Rule, World
from gpuyard_policies.rules import RULES, violations

_POLICY_KEY = "gpuyard:policy"
_LEVELS = {"error": EnforcementLevel.MANDATORY, "warning": EnforcementLevel.ADVISORY, None: EnforcementLevel.DISABLED}


def serve() -> None:
    collect_less()
    judge = _Judge(_world(get_config_env()))
    PolicyPack("gpuyard", [judge.policy(rule) for rule in RULES], EnforcementLevel.MANDATORY)


def _world(config: Mapping[str, str]) -> World:
    """The engine fixes each rule's level before it runs the program, so the pack reads the stack's config itself."""
    if SITE_KEY not in config:
        try:
            return World(Strictness.model_validate(json.loads(config.get(_POLICY_KEY, "{}"))))
        except ValidationError as invalid:
            sys.exit("\n".join(f"{dotted((_POLICY_KEY, *each['loc']))}: {each['msg']}" for each in invalid.errors()))
        except ValueError:
            sys.exit(f"{_POLICY_KEY} must be a map, with environment and waivers")
    try:
        source = site_from_config(config[SITE_KEY], project_folder(Path.cwd()), os.environ.get("PULUMI_STACK", ""))
    except SiteError:
        return World()  # the program says what is wrong with it
    if rendering := check_document(source.document, None)[0]:
        return World(Strictness(environment=rendering.site.environment, waivers=rendering.site.waivers), rendering)
    return World()


class _Judge:
    """It keeps each resource's inputs: a stack policy is shown only outputs, which a preview mostly lacks."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._resources: dict[str, Resource] = {}
        self._said: set[object] = set()

    def policy(self, rule: Rule) -> Policy:
        def one(args: ResourceValidationArgs, report: ReportViolation) -> None:
            self._apply(rule, {args.urn: self._resource(args)}, self._world, report)

        def all_together(args: StackValidationArgs, report: ReportViolation) -> None:
            self._apply(rule, self._resources, replace(self._world, resources=list(self._resources.values())), report)

        level = _LEVELS[rule.severity(self._world.strictness.environment)]
        if rule.of_the_stack:
            return StackValidationPolicy(rule.name, rule.description, all_together, level)
        return ResourceValidationPolicy(rule.name, rule.description, one, level)

    def _apply(self, rule: Rule, resources: Mapping[str, Resource], world: World, report: ReportViolation) -> None:
        for urn, resource in resources.items():
            for found in violations(rule, resource, world):
                # What is wrong with the cluster shows in each of its nodes, and is said once.
                if not found.waiver and (key := (rule.name, found.target, found.reason)) not in self._said:
                    self._said.add(key)
                    report(str(found), urn)

    def _resource(self, args: ResourceValidationArgs) -> Resource:
        if args.urn not in self._resources:
            props = _plain(args.props, ())
            joins = known(props, "environment", TASK) == JoinNode.kind and known(props, "environment", REQUEST)
            request = request_in(props["environment"]) if joins else None
            node = JoinNode.model_validate_json(request).node if request else None
            provider = args.provider.name if args.provider else None
            self._resources[args.urn] = Resource(args.resource_type, args.name, props, provider, node)
        return self._resources[args.urn]


def _plain(value: Any, path: Place) -> Any:
    def child(key: str | int) -> Any:
        try:
            return _plain(value[key], (*path, key))
        except UnknownValueError:
            return Unknown((*path, key))

    if isinstance(value, Mapping):
        return {key: child(key) for key in value}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [child(index) for index in range(len(value))]
    return value
