"""The product's program, with one toleration taken out of the values on their way to Helm."""

import pulumi

from gpuyard import build_site, read_stack_config


def drop_toleration(resource):
    if resource.type_ != "kubernetes:helm.sh/v3:Release" or resource.name != "gpu-operator":
        return None
    tolerations = resource.props["values"]["daemonsets"]["tolerations"]
    tolerations[:] = [each for each in tolerations if each["key"] != "team"]
    return pulumi.ResourceTransformationResult(resource.props, resource.opts)


pulumi.runtime.register_stack_transformation(drop_toleration)
for name, value in build_site(*read_stack_config()).items():
    pulumi.export(name, value)
