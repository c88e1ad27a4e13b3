"""What the platforms that have a Pulumi SDK do alike."""

import hashlib
import os
import re
from base64 import b64encode
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

import pulumi

from gpuyard.resources.machines.options import laid_over, read_options
from gpuyard.resources.machines.platform import Boot, Platform, PlatformArgs
from gpuyard.resources.run import refuse
from gpuyard.site.fields import SecretRef
from gpuyard.site.findings import Finding, Place, one_line
from gpuyard.site.machine_plan import place_of
from gpuyard.site.machines import Machine

T = TypeVar("T")

# For a required input of a settled machine, which the engine takes from the state.
AS_IT_IS = "unchanged"
BOOT_DIGEST = "gpuyard-boot"
# What the SDK, the engine and the plugin put before the platform's own words.
_PREAMBLE = re.compile(
    r"invoke of \S+ failed:|invocation of \S+ returned an error:|invoking \S+:|1 error occurred:\s+\*"
)
_UNTRUSTED = "List its authority in caFiles and use `gpuyard up`; for `pulumi` alone, add that to this machine's trust"


class SdkPlatform(Platform):
    vm_arguments: ClassVar[type]
    provider: pulumi.ProviderResource

    def __init__(self, args: PlatformArgs, opts: pulumi.ResourceOptions) -> None:
        super().__init__(args, opts)
        self.place: Place = ("machineProviders", args.name, args.provider.platform)
        self.network_place: Place = ("machineProviders", args.name, "network")
        self._found: dict[tuple[object, str], Any] = {}
        faults: list[Finding] = []
        self.options: dict[str | None, dict[str, Any]] = {
            group.pool: read_options(group.source.options, self.vm_arguments, (*group.place, "options"), faults)
            for group in args.site.machine_groups
            if group.source.provider == args.name
        }
        refuse(faults)

    def secret(self, named: SecretRef) -> pulumi.Output[str]:
        return pulumi.Output.secret(self.args.secrets[named.secret])

    def password(self, named: SecretRef | None, variable: str) -> pulumi.Output[str]:
        if named is None and not os.environ.get(variable):
            remedy = "Write {secret: NAME}, and run `pulumi config set --secret --path gpuyard:secrets.NAME`"
            refuse([Finding((*self.place, "password"), f"it is not given, and neither is ${variable}", remedy)])
        return self.secret(named) if named else pulumi.Output.secret(os.environ[variable])

    def through_provider(self, opts: pulumi.ResourceOptions, **more: Any) -> pulumi.ResourceOptions:
        return opts.merge(pulumi.ResourceOptions(provider=self.provider, **more))

    def for_vm(
        self, opts: pulumi.ResourceOptions, boot: Boot, secret_outputs: list[str], has_digest: str
    ) -> pulumi.ResourceOptions:
        opts = self.through_provider(opts, additional_secret_outputs=secret_outputs)
        return opts if boot.settled else opts.merge(pulumi.ResourceOptions(replace_on_changes=[has_digest]))

    def arguments(self, machine: Machine, derived: Mapping[str, Any]) -> dict[str, Any]:
        """Of a VM that has not settled, and so is as its group asks."""
        return laid_over(derived, self.resolved(self.options[machine.pool]))

    def look_up(self, place: Place, value: object, find: Callable[..., T], remedy: str = "", **by: object) -> T:
        """Asks the platform once in a run. `place` and `value` are what the user wrote."""
        key = (find, repr(by))
        if key not in self._found:
            try:
                self._found[key] = find(**by, opts=pulumi.InvokeOptions(provider=self.provider))
            except Exception as error:  # the SDK raises nothing narrower
                said = one_line(" ".join(_PREAMBLE.sub("", str(error)).split())).rstrip(".")
                remedy = remedy or "Check the name, and that the login may see it"
                if "x509:" in said:
                    place, value, remedy = self.place, None, _UNTRUSTED
                refuse([Finding(place, f"looking it up failed: {said}", remedy, value)])
        found: T = self._found[key]
        return found


def in_group(machine: Machine, *keys: str) -> Place:
    return (*place_of(machine.pool), *keys)


def base64(text: str) -> str:
    return b64encode(text.encode()).decode()


def digest(boot: Boot) -> pulumi.Output[str]:
    """Cloud-init runs once, so a VM that has not settled is made anew when this changes, and never edited."""
    machine = boot.machine.model_dump_json(exclude_defaults=True)
    return boot.user_data.apply(lambda data: hashlib.sha256(f"{machine}{data}".encode()).hexdigest())
