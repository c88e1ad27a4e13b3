"""The Pulumi program: builds the site in the stack's config."""

import pulumi

from gpuyard import build_site, read_stack_config

site, secrets = read_stack_config()
for name, value in build_site(site, secrets).items():
    pulumi.export(name, value)
