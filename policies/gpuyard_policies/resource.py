"""A resource as the rules see it, whether it comes from the engine, a site or a team's manifests."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

from gpuyard.render.nodes import WantedNode
from gpuyard.render.operator import RELEASE_NAME
from gpuyard.render.releases import MANAGED
from gpuyard.render.resource_types import NODE_POOL_TYPE, POOL_TYPE
from gpuyard.site.findings import Place
from gpuyard.site.labels import POOL_LABEL, SERVICE_LABEL


class NotKnownYet(Exception):
    """A rule has needed a value that only `up` will know."""


class Unknown:
    """Stands for such a value. It may be passed over, but any use of it raises."""

    def __init__(self, path: Place) -> None:
        self.path = path

    def _refuse(self, *_: object) -> NoReturn:
        raise NotKnownYet(self.path)

    __bool__ = __eq__ = __hash__ = __str__ = __format__ = __iter__ = __contains__ = __float__ = _refuse


@dataclass(frozen=True)
class Resource:
    type: str
    name: str
    props: dict[str, Any]
    provider_name: str | None = None
    # For a Command that makes a host a node.
    node: WantedNode | None = None
    # Where a Secret's data is surely in plain text; the engine hands over encrypted values as plain ones.
    from_file: bool = False

    @property
    def kind(self) -> str:
        return self.type.rpartition(":")[2].removesuffix("Patch") if self.type.startswith("kubernetes:") else ""

    @property
    def namespace(self) -> str:
        return str(at(self.props, "metadata", "namespace") or "default")

    @property
    def place(self) -> Place:
        """What a waiver names: a place in the site, or KIND/NAME."""
        if self.node:
            return ("hosts", self.node.name)
        if self.type == POOL_TYPE:
            return ("nodePools", self.name)
        if self.type == NODE_POOL_TYPE and (
            pool := known(self.props, "spec", "template", "metadata", "labels", POOL_LABEL)
        ):
            return ("nodePools", pool)
        if service := known(self.props, "metadata", "labels", SERVICE_LABEL):
            return ("inferenceServices", service)
        if str(known(self.props, "description")).startswith(MANAGED) and self.name == RELEASE_NAME:
            return ("gpuOperator",)
        name = known(self.props, "metadata", "name") or self.name
        return (
            "/".join(filter(None, (self.type.rpartition(":")[2], known(self.props, "metadata", "namespace"), name))),
        )


def at(value: Any, *keys: str) -> Any:
    """None where there is no such value, or where something on the way has another shape."""
    for key in keys:
        value = entries(value).get(key)
    return value


def known(value: Any, *keys: str) -> str | None:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, str) else None


def entries(value: Any) -> dict[str, Any]:
    return value if value and isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    return value if value and isinstance(value, list) else []


def text(value: Any) -> str:
    """The engine makes every number a float."""
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)


def walk(value: Any, path: Place = ()) -> Iterator[tuple[Place, Any]]:
    yield path, value
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield from walk(child, (*path, key))
