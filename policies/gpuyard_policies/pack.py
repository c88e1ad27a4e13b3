"""The rules as a CrossGuard policy pack."""

from pulumi_policy import (
    EnforcementLevel,
    PolicyPack,
    ReportViolation,
    ResourceValidationArgs,
    ResourceValidationPolicy,
)

from gpuyard_policies.rules import RULES, Resource, Rule


def serve() -> None:
    PolicyPack("gpuyard", [_policy(rule) for rule in RULES], EnforcementLevel.MANDATORY)


def _policy(rule: Rule) -> ResourceValidationPolicy:
    def validate(args: ResourceValidationArgs, report: ReportViolation) -> None:
        resource = Resource(args.resource_type, args.name, args.props, args.provider.name if args.provider else None)
        if reason := rule.check(resource):
            report(f"{reason}. {rule.remedy}.", None)

    return ResourceValidationPolicy(rule.name, rule.description, validate)
