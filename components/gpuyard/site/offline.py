"""How a site reaches the outside, if it does: a proxy and image registries."""

from typing import Annotated

from pydantic import Field

from gpuyard.site.fields import Model, SecretRef, Text, url

_ProxyUrl = Annotated[Text, url("http", "https")]


class Proxy(Model):
    url: _ProxyUrl = Field(description="The HTTP proxy for the nodes' downloads.")
    bypass: tuple[Text, ...] = Field((), description="More that is reached directly.")


class Registry(Model):
    mirrors: tuple[Annotated[Text, url("https", "http")], ...] = Field((), description="Tried in this order.")
    user: Text | None = Field(None, description="The login name at this registry.")
    password: SecretRef | None = Field(None, description="Its password.")


Registries = dict[Text, Registry]
