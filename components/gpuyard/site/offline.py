"""How a site reaches the outside, if it does: a proxy and image registries."""

import re
from contextlib import suppress
from ipaddress import ip_network
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from gpuyard.site.fields import Model, SecretRef, Text, matching, url
from gpuyard.site.findings import Invalid

EVERY_OTHER = "*"
_HOST = r"(\w[-\w.]*|\[[\da-fA-F:]+\])"
_PORT = r"(:[1-9]\d{0,4})?"


def _without_login(text: str) -> str:
    if "@" in text:
        raise Invalid("a login in a URL would be stored in plain state", "Give it as user and password")
    return text


def _proxy_url(text: str) -> str:
    """With its port: curl would assume 1080, and RKE2 80."""
    with suppress(ValueError):
        if re.fullmatch(rf"https?://{_HOST}{_PORT}/?", text, re.ASCII):
            parts = urlsplit(text)
            return text.rstrip("/") + ("" if parts.port else ":443" if parts.scheme == "https" else ":80")
    raise Invalid("not the URL of an HTTP proxy", "Write one such as http://proxy.example.com:3128")


def _with_a_port(text: str) -> str:
    """RKE2 would pass over the mirror."""
    if not re.fullmatch(_HOST + _PORT, urlsplit(text).netloc, re.ASCII):
        raise Invalid("not a host and a port", "Write one such as https://registry.example.com:5000")
    return text


def _bypassed(text: str) -> str:
    """In the forms that Go, curl and apt all read."""
    text = re.sub(r"^\*\.", ".", text.strip().lower())
    with suppress(ValueError):
        network = ip_network("" if "%" in text else text, strict=False)
        return str(network if "/" in text else network.network_address)
    if not re.fullmatch(rf"\.?\w[-\w.]*{_PORT}", text, re.ASCII):
        raise Invalid("not a name, a domain, an address or a range", "List each by itself: [.example.com, 10.0.0.0/8]")
    return text


def _registry_name(text: str) -> str:
    named = re.fullmatch(_HOST + _PORT, text, re.ASCII) and (re.search("[.:]", text) or text == "localhost")
    if text != EVERY_OTHER and not named:
        raise Invalid("not a registry's name", 'Write it as images do, such as docker.io or example.com:5000; or "*"')
    return text


class Login(Model):
    user: Annotated[Text, matching(r"[^\x00-\x20:]+", "not a login name", "Leave out spaces and colons")] | None = (
        Field(None, description="The login name, if it asks for one.")
    )
    password: SecretRef | None = Field(None, description="Its password.")

    @model_validator(mode="after")
    def _both_or_neither(self) -> Self:
        if (self.user is None) != (self.password is None):
            raise Invalid("a login is a user and a password", "Give both, or neither")
        return self


class Proxy(Login):
    url: Annotated[Text, AfterValidator(_without_login), AfterValidator(_proxy_url)] = Field(
        description="For images, RKE2's own requests, and what gpuyard downloads on a host."
    )
    bypass: tuple[Annotated[Text, AfterValidator(_bypassed)], ...] = Field(
        (), description="Names, domains and ranges that are reached directly. The cluster's own are added."
    )


_MirrorUrl = Annotated[Text, AfterValidator(_without_login), url("https", "http"), AfterValidator(_with_a_port)]


class Registry(Login):
    mirrors: tuple[_MirrorUrl, ...] = Field(
        (), description="Tried in this order. A mirror's login goes under the mirror's own name."
    )
    rewrite: dict[Text, Text] = Field({}, description="How the mirrors name an image, by regular expression.")


Registries = dict[Annotated[Text, AfterValidator(_registry_name)], Registry]
