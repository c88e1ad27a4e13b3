"""How to reach the platforms that have a Pulumi SDK, and where on them machines go."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, StrictBool, model_validator

from gpuyard.site.fields import HostAddress, Model, Network, Quantity, SecretRef, Text, gibibytes, matching, url
from gpuyard.site.findings import Invalid

AntiAffinity = Literal["soft", "hard", "none"]
# Where a volume type's name has this, each machine's availability zone takes its place.
ZONE = "{zone}"

_APART = "How the servers are kept on different hypervisors. `hard` needs one to spare, for a server's replacement."
_INSECURE = "Does not verify its certificate. Prefer listing its authority in `caFiles`."

_Named = Annotated[Text, matching(r"\S(.*\S)?", "not a name", "Write it on one line, with no space at either end")]


def _either(model: Model, one: str, other: str, *with_other: str) -> None:
    given = [key for key in (one, other, *with_other) if getattr(model, model.spellings()[key]) is not None]
    if one in given and len(given) > 1:
        raise Invalid(f"it has both {one} and {given[1]}", "Keep one of them")
    if one not in given and other not in given:
        raise Invalid(f"it has neither {one} nor {other}", "Give one of them")


def _whole_gibibytes(quantity: str) -> str:
    if not (quantity.endswith("i") and gibibytes(quantity) >= 1 and gibibytes(quantity).is_integer()):
        raise Invalid("not a size for a volume", "Give whole gibibytes, as in 100Gi")
    return quantity


def _keystone(address: str) -> str:
    if address.endswith("/v2.0"):
        raise Invalid("this is Keystone's old API", "Use the URL that ends in /v3")
    return address.removesuffix("/v3") + "/v3"


def _api_of(address: str) -> str:
    """People paste their portal's address, which has the same host."""
    return re.sub(r"(?<!/)/(api|tenant|provider|login)(/.*)?$", "", address) + "/api"


_KeystoneUrl = Annotated[Text, url("https", "http"), AfterValidator(_keystone)]
_DirectorUrl = Annotated[Text, url("https"), AfterValidator(_api_of)]


class Vsphere(Model):
    server: HostAddress = Field(description="The vCenter.")
    user: _Named = Field(description="The login name.")
    password: SecretRef | None = Field(None, description="Its password; by default $VSPHERE_PASSWORD.")
    insecure: StrictBool = Field(False, description=_INSECURE)
    datacenter: _Named = Field(description="The datacenter.")
    cluster: _Named = Field(description="The compute cluster.")
    resource_pool: _Named | None = Field(None, description="A resource pool, by its path within the cluster.")
    datastore: _Named | None = Field(None, description="The datastore for the disks.")
    datastore_cluster: _Named | None = Field(None, description="In its place: Storage DRS chooses among these.")
    folder: _Named | None = Field(None, description="An existing folder for the VMs, by its path in the datacenter.")
    anti_affinity: AntiAffinity = Field("soft", description=_APART)

    @model_validator(mode="after")
    def _one_storage(self) -> Self:
        _either(self, "datastore", "datastoreCluster")
        return self

    @property
    def home(self) -> str:
        """Where a machine's ID means something. It cannot change while there are machines."""
        return self.server.lower()


class ApplicationCredential(Model):
    id: _Named = Field(description="Its ID.")
    secret: SecretRef = Field(description="Its secret.")


class BootVolume(Model):
    type: _Named | None = Field(None, description=f"The volume type, in which `{ZONE}` is the machine's zone.")
    size: Annotated[Quantity, AfterValidator(_whole_gibibytes)] | None = Field(
        None, description="For the groups whose `size` names a flavour."
    )


class OpenStack(Model):
    auth_url: _KeystoneUrl = Field(description="Keystone's URL.")
    region: _Named = Field("RegionOne", description="The region.")
    project: _Named = Field(description="The project's name or ID. A login that leads to another is refused.")
    application_credential: ApplicationCredential | None = Field(None, description="In place of a user's password.")
    user: _Named | None = Field(None, description="The login name.")
    password: SecretRef | None = Field(None, description="Its password; by default $OS_PASSWORD.")
    domain: _Named = Field("Default", description="The name of the user's domain.")
    project_domain: _Named | None = Field(None, description="The name of the project's domain, if it is another.")
    interface: Literal["public", "internal", "admin"] = Field("public", description="Which endpoints to use.")
    insecure: StrictBool = Field(False, description=_INSECURE)
    availability_zones: tuple[_Named, ...] = Field((), description="Each group is spread over them.")
    boot_volume: BootVolume | None = Field(None, description="Machines boot from a volume, which goes with them.")
    anti_affinity: AntiAffinity = Field("soft", description=_APART)
    client_networks: tuple[Network, ...] = Field(
        (), description="Who may reach SSH, the API, node ports and ingress, besides the nodes. By default anyone."
    )
    node_networks: tuple[Network, ...] = Field(
        (), description="Where nodes outside this cloud are. A host that is in none of them gets rules of its own."
    )
    security_groups: tuple[_Named, ...] = Field((), description="Groups of your own for every machine, by name.")

    @model_validator(mode="after")
    def _whole(self) -> Self:
        _either(self, "applicationCredential", "user", "password")
        if self.boot_volume and ZONE in (self.boot_volume.type or "") and not self.availability_zones:
            raise Invalid(f"bootVolume.type has {ZONE}, and no zone is named", "List the availabilityZones")
        return self

    @property
    def home(self) -> str:
        return f"{self.auth_url} {self.region} {self.project}"


class CloudDirector(Model):
    url: _DirectorUrl = Field(description="Its address.")
    org: _Named = Field(description="The organization.")
    vdc: _Named = Field(description="The virtual data center.")
    api_token: SecretRef | None = Field(None, description="In place of a user's password.")
    user: _Named | None = Field(None, description="The login name.")
    password: SecretRef | None = Field(None, description="Its password; by default $VCD_PASSWORD.")
    insecure: StrictBool = Field(False, description=_INSECURE)
    catalog: _Named = Field(description="The catalog that has the templates.")
    catalog_org: _Named | None = Field(None, description="The organization that shares the catalog, if another.")
    storage_profile: _Named | None = Field(None, description="By default the data center's.")
    disk_bus: Literal["paravirtual", "parallel", "sas", "sata", "nvme", "ide"] = Field(
        "paravirtual", description="The controller of the templates' disk, which is found by it."
    )
    anti_affinity: AntiAffinity = Field("soft", description=_APART)

    @model_validator(mode="after")
    def _one_login(self) -> Self:
        _either(self, "apiToken", "user", "password")
        return self

    @property
    def home(self) -> str:
        return f"{urlsplit(self.url).hostname} {self.org} {self.vdc}"
