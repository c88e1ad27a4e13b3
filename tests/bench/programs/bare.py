"""The least that a program with so many Commands can be."""

import pulumi
from pulumi_command import local

for number in range(pulumi.Config().require_int("commands")):
    local.Command(f"command-{number}", create="true")
