"""The site's keys as people write them, read from the models.

pydantic's own schema describes the values after the validators have run, and so lacks every short form.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import JsonValue
from pydantic.alias_generators import to_camel
from pydantic.fields import FieldInfo

from gpuyard.site import ClassSharing, GpuTaint, Site, Taint, Vip, fields
from gpuyard.site.fields import Model
from gpuyard.site.gpus import Cards, ModelName
from gpuyard.site.machines import Ranges
from gpuyard.site.pools import BARE_GPU_TAINT

Kind = Literal["text", "number", "fraction", "flag", "any", "choice", "list", "map", "model", "either"]


@dataclass(frozen=True)
class Shape:
    kind: Kind
    # A list's items, a map's values, or the alternatives.
    inner: Sequence["Shape"] = ()
    choices: Sequence[str] = ()
    model: type[Model] = Model
    # What a text holds.
    name: str = "text"
    # A number's `ge` and `le`.
    bounds: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Key:
    name: str
    shape: Shape
    description: str
    required: bool = False
    default: object = None


@dataclass(frozen=True)
class ShortForm:
    """What may be written in place of a model's keys."""

    words: str
    json_types: tuple[str, ...]
    pattern: str = ""


SHORT_FORMS: dict[type[Model], ShortForm] = {
    Taint: ShortForm("`key=value:Effect`", ("string",), r"^[^=:]+(=[^:]*)?:(NoSchedule|PreferNoSchedule|NoExecute)$"),
    ClassSharing: ShortForm("a strategy alone", ("string",), "^(timeSlicing|mps)$"),
    GpuTaint: ShortForm(
        f"`true`, `false` or `{BARE_GPU_TAINT}`", ("boolean", "string"), r"^nvidia\.com/gpu(=.+)?:NoSchedule$"
    ),
    Vip: ShortForm("`true` or `false`", ("boolean",)),
}
GPU_MODEL = "GPU model"

_NAMED_TEXTS = {
    "address": (fields.HostAddress, fields.SharedAddress),
    "CIDR": (fields.Network,),
    "cron schedule": (fields.CronSchedule,),
    "duration": (fields.Duration,),
    "duration or `Never`": (fields.DurationOrNever,),
    GPU_MODEL: (ModelName,),
    "IP address": (fields.IpAddress,),
    "name": (fields.Name, fields.ObjectName),
    "path": (fields.FilePath,),
    "quantity": (fields.Quantity,),
}
_PLAIN: dict[object, Shape] = {bool: Shape("flag"), float: Shape("fraction"), date: Shape("text", name="date")}
# It is read before the models are.
_EXTENDS = Key(
    "extends",
    Shape("either", (Shape("text", name="path"), Shape("list", (Shape("text", name="path"),)))),
    "Files that this one is laid over, from its own folder: maps merge, lists replace, and null removes.",
)


@cache
def keys_of(model: type[Model]) -> list[Key]:
    keys = [
        Key(info.alias or to_camel(name), _shape(info.annotation, info.metadata), info.description or "", *_need(info))
        for name, info in model.model_fields.items()
    ]
    return [_EXTENDS, *keys] if model is Site else keys


@cache
def places() -> dict[type[Model], tuple[str, ...]]:
    """Each model, at the shortest place that holds it."""
    found: dict[type[Model], tuple[str, ...]] = {Site: ()}
    pending: list[type[Model]] = [Site]
    for parent in pending:
        for key in keys_of(parent):
            for model, below in _models_in(key.shape):
                if model not in found:
                    found[model] = (*found[parent], key.name, *below)
                    pending.append(model)
    return found


def _models_in(shape: Shape) -> Iterator[tuple[type[Model], tuple[str, ...]]]:
    if shape.kind == "model":
        yield shape.model, ()
    for inner in shape.inner:
        for model, below in _models_in(inner):
            yield model, ("NAME", *below) if shape.kind == "map" else below


def _need(info: FieldInfo) -> tuple[bool, object]:
    """An empty default says nothing."""
    return info.is_required(), info.default if isinstance(info.default, str | int) and info.default != "" else None


def _shape(annotation: Any, notes: Sequence[object] = ()) -> Shape:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is JsonValue:
        return Shape("any")
    if origin is Annotated:
        return _shape(arguments[0], [*arguments[1:], *notes])
    if origin in (Union, UnionType):
        # `false` in place of a model is one of its short forms.
        options = [_shape(each, notes) for each in arguments if each not in (NoneType, Literal[False])]
        return Shape("either", options) if options[1:] else options[0]
    if origin is Literal:
        return Shape("choice", choices=arguments)
    if origin is dict:
        return Shape("map", [_shape(arguments[1])])
    if origin is tuple:
        several = Shape("list", [_shape(arguments[0])])
        return Shape("either", [*several.inner, several]) if _is(Cards, notes) or _is(Ranges, notes) else several
    if annotation is str:
        names = (name for name, aliases in _NAMED_TEXTS.items() if any(_is(alias, notes) for alias in aliases))
        return Shape("text", name=next(names, "text"))
    if annotation is int:
        limits = [limit for note in notes for limit in (note.metadata if isinstance(note, FieldInfo) else [note])]
        bounds = {name: getattr(limit, name) for limit in limits for name in ("ge", "le") if hasattr(limit, name)}
        return Shape("number", bounds=bounds)
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return Shape("model", model=annotation)
    return _PLAIN[annotation]


def _is(alias: object, notes: Sequence[object]) -> bool:
    """An alias is known by its own validator."""
    return any(note is get_args(alias)[-1] for note in notes)
