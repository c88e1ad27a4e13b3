"""Reads a group's `options` by the types of an SDK, which itself passes on anything."""

import inspect
import sys
from collections.abc import Mapping, Sequence
from typing import Any, ForwardRef, Union, get_args, get_origin

from pydantic.alias_generators import to_camel

from gpuyard.site.fields import secret_name
from gpuyard.site.findings import Finding, Place, bare, suggest

_SCALARS = {
    str: ("text", "Put it in quotes"),
    int: ("a whole number", "Write one, such as 2"),
    bool: ("true or false", "Write it without quotes"),
}


def read_options(given: object, arguments: type, place: Place, faults: list[Finding], nested: bool = False) -> Any:
    """`given` in Python's spelling. `arguments` is one of the SDK's Args classes."""
    if not isinstance(given, dict):
        faults.append(Finding(place, "expected keys and values", "Write it as {key: value}", given))
        return None
    parameters = inspect.signature(arguments).parameters
    names, read = {bare(name): name for name in parameters}, {}
    for key, value in given.items():
        if (name := names.get(bare(key))) is None:
            remedy = suggest(key, map(to_camel, parameters), f"Remove it; the SDK's {arguments.__name__} has the keys")
            faults.append(Finding((*place, key), "the platform has no such argument", remedy))
        elif name in read:
            faults.append(Finding((*place, key), "it is given twice", f"Keep only {to_camel(name)}"))
        elif value is not None:
            read[name] = _read(value, parameters[name].annotation, arguments, (*place, key), faults)
    for name, parameter in parameters.items() if nested else ():
        if parameter.default is parameter.empty and name not in read:
            faults.append(Finding((*place, to_camel(name)), "it is required", "Add it"))
    return read


def laid_over(derived: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Lists and maps add up. Anything else that is derived is a default: the checks refuse the other keys."""
    arguments = {**derived, **options}
    for name in derived.keys() & options.keys():
        if isinstance(ours := derived[name], list | dict):
            arguments[name] = [*ours, *options[name]] if isinstance(ours, list) else options[name] | ours
    return arguments


def _read(value: object, annotation: object, owner: type, place: Place, faults: list[Finding]) -> Any:
    kind = _plain(annotation, owner)
    if get_origin(kind) is Sequence:
        if isinstance(value, list):
            return [_read(item, get_args(kind)[0], owner, (*place, at), faults) for at, item in enumerate(value)]
        faults.append(Finding(place, "expected a list", "Write it as [first, second]", value))
    elif get_origin(kind) is Mapping:
        if isinstance(value, dict) and secret_name(value) is None:
            return {key: _read(item, get_args(kind)[1], owner, (*place, key), faults) for key, item in value.items()}
        faults.append(Finding(place, "expected keys and values", "Write it as {key: value}", value))
    elif kind not in _SCALARS:
        return read_options(value, kind, place, faults, nested=True)
    elif type(value) is not kind and not (kind is str and secret_name(value)):
        expected, remedy = _SCALARS[kind]
        faults.append(Finding(place, f"expected {expected}", remedy, value))
    return value


def _plain(annotation: object, owner: type) -> Any:
    """The T of `Input[Optional[T]]`."""
    while get_origin(annotation) is Union:
        annotation = get_args(annotation)[0]
    if isinstance(annotation, ForwardRef):
        return getattr(sys.modules[owner.__module__], annotation.__forward_arg__)
    return annotation
