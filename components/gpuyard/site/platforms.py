"""How to reach the platforms that have a Pulumi SDK, and where on them machines go."""

from pydantic import Field

from gpuyard.site.fields import HostAddress, Model, SecretRef, Text


class Vsphere(Model):
    server: HostAddress = Field(description="The vCenter.")
    user: Text = Field(description="The login name.")
    password: SecretRef = Field(description="Its password.")
    datacenter: Text = Field(description="The datacenter.")
    cluster: Text = Field(description="The compute cluster.")
    datastore: Text = Field(description="The datastore for the disks.")

    @property
    def home(self) -> str:
        """Where a machine's ID means something. It cannot change while there are machines."""
        return self.server


class OpenStack(Model):
    auth_url: Text = Field(description="Keystone's URL.")

    @property
    def home(self) -> str:
        return self.auth_url


class CloudDirector(Model):
    url: Text = Field(description="The API's URL.")

    @property
    def home(self) -> str:
        return self.url
