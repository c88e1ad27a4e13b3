"""The base model and the scalar types that the rest of the site is made of."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    JsonValue,
    model_validator,
)
from pydantic.alias_generators import to_camel
from pydantic_core import core_schema

from gpuyard.site.findings import Invalid, Place

DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
DNS_NAME = rf"{DNS_LABEL}(\.{DNS_LABEL})*"


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=to_camel,
        populate_by_name=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _skip_blank_keys(cls, given: Any) -> Any:
        """A key with nothing after it counts as left out."""
        if isinstance(given, dict):
            return {key: value for key, value in given.items() if value not in (None, "") or key not in cls.spellings()}
        return given

    @classmethod
    @cache
    def spellings(cls) -> dict[str, str]:
        """Each accepted spelling of a key, and its field."""
        return {key: name for name, field in cls.model_fields.items() for key in (name, field.alias or to_camel(name))}


def matching(pattern: str, reason: str, remedy: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise Invalid(reason, remedy)
        return text

    return AfterValidator(check)


def _as_text(value: object) -> object:
    if isinstance(value, float):
        raise Invalid("YAML reads this as a number and may change it (1.30 becomes 1.3)", "Put it in quotes")
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int) else "" if value is None else value


def _not_a_flag(value: object) -> object:
    if isinstance(value, bool):
        raise Invalid("expected a whole number", "Write one, such as 2")
    return value


def _ip_address(text: str) -> str:
    try:
        address = ipaddress.ip_address(text.strip())
    except ValueError:
        raise Invalid("not an IP address", "Write one such as 192.0.2.11; a DNS name goes under ssh.address") from None
    if address.is_loopback or address.is_unspecified or address.is_multicast or "%" in text:
        raise Invalid("other nodes cannot reach this address", "Use the host's address on the cluster's network")
    return str(address)


def _host_address(text: str) -> str:
    try:
        return str(ipaddress.ip_address("" if "%" in text else text))
    except ValueError:
        if re.fullmatch(r"\w[-\w.]*", text, re.ASCII) and not re.fullmatch(r"[\d.]+", text):
            return text
    raise Invalid("not an IP address or a host name", "Write it without a scheme, a user or a port")


def _shared_address(text: str) -> str:
    """An address that other nodes connect to."""
    if text.lower() == "localhost":
        return _ip_address("127.0.0.1")
    address = _host_address(text)
    return _ip_address(address) if re.fullmatch(r"[\d.]+|.*:.*", address) else address


def _certificate_name(text: str) -> str:
    return f"*.{_host_address(text[2:])}" if text.startswith("*.") else _host_address(text)


def _network(text: str) -> str:
    try:
        interface = ipaddress.ip_interface(text if "/" in text else "")
    except ValueError:
        raise Invalid("not an address range", "Write one such as 10.42.0.0/16") from None
    if interface.ip != interface.network.network_address:
        raise Invalid("the range does not start on its own boundary", f"Write {interface.network}")
    if interface.is_loopback or interface.is_multicast or interface.is_link_local:
        raise Invalid("these addresses are not routed", "Write a range such as 10.42.0.0/16")
    return str(interface.network)


def url(*schemes: str) -> AfterValidator:
    def check(text: str) -> str:
        try:
            parts = urlsplit(text)
        except ValueError:
            parts = urlsplit("")
        if parts.scheme not in schemes or not parts.hostname:
            raise Invalid("not a URL of a folder", "Start it with " + " or ".join(f"{s}://" for s in schemes))
        if re.search(r"[\s?#]", text):
            raise Invalid("file names are added to this URL", "Leave out spaces, and anything from ? or # on")
        if "@" in parts.netloc:
            raise Invalid("a login in a URL would be stored in plain state", "Use a URL that needs none, or a path")
        return text.rstrip("/")

    return AfterValidator(check)


Text = Annotated[str, BeforeValidator(_as_text)]
Whole = Annotated[int, BeforeValidator(_not_a_flag)]
Port = Annotated[Whole, Field(ge=1, le=65535)]
Name = Annotated[
    Text, matching(DNS_LABEL, "not a valid name", "Use up to 63 lower-case letters, digits and inner hyphens")
]
ObjectName = Annotated[
    Text,
    matching(
        rf"(?=.{{1,63}}$){DNS_NAME}",
        "not a valid Kubernetes name",
        "Use up to 63 lower-case letters, digits, inner hyphens and dots",
    ),
]
IpAddress = Annotated[Text, AfterValidator(_ip_address)]
HostAddress = Annotated[Text, AfterValidator(_host_address)]
SharedAddress = Annotated[Text, AfterValidator(_shared_address)]
CertificateName = Annotated[Text, AfterValidator(_certificate_name)]
Network = Annotated[Text, AfterValidator(_network)]
FilePath = Annotated[Text, matching(r'[^\x00-\x1f"\\$]+', "not a usable path", 'Leave out ", \\, $ and line breaks')]
Duration = Annotated[Text, matching(r"(\d+[smh])+", "not a duration", "Use s, m and h, as in 90s, 10m or 1h30m")]
DurationOrNever = Annotated[
    Text, matching(r"(\d+[smh])+|Never", "not a duration", "Use s, m and h, as in 10m or 720h (30 days), or Never")
]
CronSchedule = Annotated[
    Text,
    matching(
        r"@(annually|yearly|monthly|weekly|daily|midnight|hourly)|\S+( +\S+){4}",
        "not a cron schedule",
        'Write five fields, as in "0 9 * * mon-fri", or @daily',
    ),
]
Quantity = Annotated[
    Text, matching(r"\d+(\.\d+)?([KMGTPE]i|[mkMGTPE])?", "not a quantity", 'Write one such as "8", 500m or 256Gi')
]


Passthrough = dict[str, JsonValue]


def read_with(reader: Callable[[object], object], forms: object = None) -> GetPydanticSchema:
    """For a key of two forms: pydantic's own union would report each fault once for each form."""
    return GetPydanticSchema(
        lambda source, handler: core_schema.no_info_plain_validator_function(
            reader, json_schema_input_schema=handler.generate_schema(forms or source)
        )
    )


def seconds(duration: str) -> int:
    return sum(int(count) * {"s": 1, "m": 60, "h": 3600}[unit] for count, unit in re.findall(r"(\d+)(\w)", duration))


def gibibytes(quantity: str) -> float:
    return amount(quantity) / 2**30


def amount(quantity: str) -> float:
    number, unit = quantity.rstrip("mkKMGTPEi"), quantity.lstrip("0123456789.")
    power = -1 if unit == "m" else " KMGTPE".index(unit[:1].upper())
    return float(float(number) * (1024 if unit.endswith("i") else 1000) ** power)


class SecretRef(Model):
    secret: Text = Field(description="A key of `gpuyard:secrets`.")

    @model_validator(mode="before")
    @classmethod
    def _never_the_value(cls, given: Any) -> Any:
        if not isinstance(given, SecretRef) and secret_name(given) is None:
            raise Invalid(
                "a site holds only the name of a secret",
                "Write {secret: NAME}, and run `pulumi config set --secret --path gpuyard:secrets.NAME`",
            )
        return given


def secret_name(value: object) -> str | None:
    """The name in `{secret: NAME}`, or None for any other value."""
    if isinstance(value, dict) and len(value) == 1 and isinstance(name := value.get("secret"), str):
        return name
    return None


def secrets_in(value: object, place: Place = ()) -> Iterator[tuple[Place, str]]:
    """Every secret that a model or a passthrough names."""
    if isinstance(value, BaseModel):
        value = value.model_dump(by_alias=True, exclude_none=True)
    if (name := secret_name(value)) is not None:
        yield place, name
    elif isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(item, str):  # as nearly all are
                yield from secrets_in(item, (*place, key))
