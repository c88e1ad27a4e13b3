"""Turns plain data into a Site, keeping what is valid so that one run can report every fault."""

import re
from dataclasses import dataclass
from typing import Any, get_args, get_origin

from pydantic import ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from gpuyard.site.fields import Model
from gpuyard.site.findings import Finding, Invalid, Place, closest, suggest
from gpuyard.site.model import Site

MOST_HOSTS = 5000

_STAND_INS: dict[Place, str] = {
    ("name",): "site",
    ("rke2", "version"): "v1.35.7+rke2r1",
    ("hosts", "*", "kind"): "vm",
}
_SHAPES = {
    "dict_type": ("expected keys and values", "Write it as {key: value}"),
    "tuple_type": ("expected a list", "Write it as [first, second]"),
    "string_type": ("expected text", "Write one value, in quotes"),
    "int_parsing": ("expected a whole number", "Write one, such as 2"),
    "int_type": ("expected a whole number", "Write one, such as 2"),
    "int_from_float": ("expected a whole number", "Write one, such as 2"),
    "too_short": ("it is empty", "Give at least one entry"),
}


@dataclass(frozen=True)
class Parsed:
    site: Site | None
    findings: list[Finding]
    # What `site` lacks of what the user wrote. A check must not complain that these are missing.
    gaps: list[Place]


def parse_site(document: object) -> Parsed:
    hosts = document.get("hosts") if isinstance(document, dict) else None
    if isinstance(hosts, dict) and len(hosts) > MOST_HOSTS:
        reason = f"there are {len(hosts)}, and a Kubernetes cluster has at most {MOST_HOSTS} nodes"
        return Parsed(None, [Finding(("hosts",), reason, "Split the site")], [])
    remainder: Any = _unshared(document)
    _fill_blanks_that_matter(remainder)
    findings: list[Finding] = []
    gaps: list[Place] = []
    while True:
        try:
            return Parsed(Site.model_validate(remainder, by_name=False), findings, gaps)
        except ValidationError as invalid:
            errors = invalid.errors(include_url=False)
        # Later rounds only see the holes that earlier ones made.
        findings = findings or _explain(errors, remainder)
        gaps += [_meant(error) for error in errors if error["type"] == "extra_forbidden"]
        faulty = {_written_place(remainder, e["loc"]) for e in errors if not _filled(remainder, e["loc"])}
        if () in faulty:
            return Parsed(None, findings, gaps)
        gaps += faulty
        for place in sorted(faulty, key=lambda place: [(isinstance(p, str), p) for p in place], reverse=True):
            _remove(remainder, place)


def _stand_in(location: Place) -> str | None:
    """A valid value for a required key, so that one bad value does not hide the faults of all that is around it."""
    key = ("hosts", "*", *location[2:]) if location[:1] == ("hosts",) else location
    return _STAND_INS.get(key)


def _filled(document: Any, location: Place) -> bool:
    if (value := _stand_in(location)) is None:
        return False
    for part in location[:-1]:
        document = document[part]
    document[location[-1]] = value
    return True


def _unshared(value: object) -> Any:
    """A copy in which YAML's aliases are separate objects, so that removing from one leaves the others."""
    if isinstance(value, dict):
        return {key: _unshared(item) for key, item in value.items()}
    return [_unshared(item) for item in value] if isinstance(value, list) else value


def _fill_blanks_that_matter(document: Any) -> None:
    """Skipping a bare `gpu:` would drop the taint, and skipping a bare `replicas:` would take every host."""
    pools = document.get("nodePools") if isinstance(document, dict) else None
    for pool in pools.values() if isinstance(pools, dict) else ():
        if isinstance(pool, dict) and pool.get("gpu", {}) in (None, ""):
            pool["gpu"] = {}
        if (
            isinstance(pool, dict)
            and isinstance(hosts := pool.get("hosts"), dict)
            and hosts.get("replicas", 0) in (None, "")
        ):
            hosts["replicas"] = "(blank)"


def _explain(errors: list[ErrorDetails], document: object) -> list[Finding]:
    misspelt = {_meant(error) for error in errors if error["type"] == "extra_forbidden"}
    # pydantic also calls a list too short when its only entries were invalid.
    parents = {error["loc"][:depth] for error in errors for depth in range(len(error["loc"]))}
    return [
        _finding(error, document)
        for error in errors
        if not (error["type"] == "missing" and error["loc"] in misspelt)
        and not (error["type"] == "too_short" and error["loc"] in parents)
    ]


def _finding(error: ErrorDetails, document: object) -> Finding:
    location, value, kind = error["loc"], error["input"], error["type"]
    place = _written_place(document, location)
    if kind == "missing":
        key = str(location[-1])
        model = _model_at(location[:-1])
        about = model.model_fields[model.spellings()[key]].description or ""
        return Finding(
            place if place[-1:] == (key,) else (*place, key), "it is required", f"Add it. {about.rstrip('.')}"
        )
    if kind == "extra_forbidden":
        known = _keys_at(location[:-1]) + (["extends"] if len(location) == 1 else [])
        return Finding(place, "unknown key", suggest(str(location[-1]), known))
    if isinstance(cause := error.get("ctx", {}).get("error"), Invalid):
        return Finding(place, cause.reason, cause.remedy, value)
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        return Finding(place, "not one of the choices", suggest(str(value), choices), value)
    if kind == "model_type" or (kind == "tuple_type" and location[-1] == "gpus"):
        keys = ", ".join(f"{key}: ..." for key in _keys_at(location)[: 2 if "gpus" in location[-2:] else 4])
        return Finding(place, "expected keys and values", f"Write it as {{{keys}}}", value)
    bound = error["msg"].replace("Input", "it").replace("Tuple", "it").removesuffix(".")
    reason, remedy = _SHAPES.get(kind, (bound, "Correct it"))
    return Finding(place, reason, remedy, value)


def _meant(error: ErrorDetails) -> Place:
    *parent, key = error["loc"]
    return (*parent, closest(str(key), _keys_at(tuple(parent))) or key)


def _keys_at(location: Place) -> list[str]:
    return [field.alias or to_camel(name) for name, field in _model_at(location).model_fields.items()]


def _model_at(location: Place) -> type[Model]:
    model: type[Model] = Site
    while location:
        annotation = model.model_fields[model.spellings()[str(location[0])]].annotation
        model, containers = _model_inside(annotation) or (model, len(location))
        location = location[1 + containers :]
    return model


def _model_inside(annotation: object) -> tuple[type[Model], int] | None:
    """The model that an annotation holds, and how many maps and lists lie around it."""
    if get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, Model):
        return annotation, 0
    for argument in get_args(annotation):
        if found := _model_inside(argument):
            return found[0], found[1] + (get_origin(annotation) in (dict, tuple))
    return None


def _written_place(document: Any, location: Place) -> Place:
    """The part of an error's location that the user really wrote; short forms expand to more."""
    place: list[str | int] = []
    for part in location:
        if isinstance(document, dict) and isinstance(part, int):
            continue
        if not ((isinstance(document, dict) and part in document) or isinstance(document, list)):
            break
        place.append(part)
        document = document[part]  # type: ignore[index]
    return tuple(place)


def _remove(document: Any, place: Place) -> None:
    for part in place[:-1]:
        document = document[part]
    del document[place[-1]]
