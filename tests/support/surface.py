"""All that users can name, and all that a stack's state stores, as facts for support.pins."""

import argparse
import dataclasses
import inspect
import json
import re
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

import gpuyard
from gpuyard.site import Machine, Size
from support.pins import REQUIRED
from support.sites import ROOT

# With these the components call each other, as docs/components.md says.
_INTERNAL = re.compile(r"[\w.]+: (argument|place of) (run|fleet|self)")
# A platform's code is handed these, and uses their methods too.
_WITH_METHODS = (Machine, Size, gpuyard.Boot, gpuyard.Platform)
# Users only pass it on, or depend on its command.
_OPAQUE = {gpuyard.Node: {"attribute command": ""}}


def exported(module):
    facts = {}
    for name in module.__all__:
        owner, thing = f"{module.__name__}.{name}", getattr(module, name)
        facts |= {owner: ""} | _of(owner, _OPAQUE.get(thing) or _members(thing))
        for key, method in _own(thing) if thing in _WITH_METHODS else ():
            if inspect.isfunction(method):
                abstract = getattr(method, "__isabstractmethod__", False)
                facts |= {f"{owner}: method {key}": REQUIRED if abstract else ""}
                facts |= _of(f"{owner}.{key}", _arguments(method))
    return {name: value for name, value in facts.items() if not _INTERNAL.fullmatch(name)}


def stored(*models):
    """A default counts too: the state leaves out a value that equals it."""
    facts = {}
    for model in models_in(*models):
        facts |= _of(f"stored {getattr(model, 'kind', model.__name__)}", _fields(model))
    return facts


def models_in(*models):
    found = list(models)
    for model in found:
        inner = (each for field in model.model_fields.values() for each in _parts(field.annotation) if _is_model(each))
        found += [each for each in dict.fromkeys(inner) if each not in found]
    return found


def commands(parser):
    facts, places = {f"command {parser.prog}": ""}, [each for each in parser._actions if not each.option_strings]
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for each in action.choices.values():
                facts |= commands(each)
        elif not isinstance(action, argparse._HelpAction):
            for name in action.option_strings or [f"argument {places.index(action) + 1}"]:
                takes = "a flag" if action.nargs == 0 else "takes a value"
                members = {name: REQUIRED if action.required else takes}
                members |= {f"{name} may be {choice}": "" for choice in action.choices or ()}
                facts |= _of(f"command {parser.prog}", members)
    return facts


def reason_codes():
    patterns = ("components/gpuyard/[dhkt]*/**/*.py", "components/gpuyard/host/scripts/*.sh")
    source = "\n".join(file.read_text() for pattern in patterns for file in ROOT.glob(pattern))
    forms = r'Fault\(\s*"([-a-z0-9]+)"|"\[([a-z0-9]+-[-a-z]+)] |(?:attempt|install_packages) ([a-z]+-[-a-z]+) '
    return {"".join(groups) for groups in re.findall(forms, source)}


def _of(owner, members):
    return {f"{owner}: {name}": value for name, value in members.items()}


def _members(thing):
    if not inspect.isclass(thing):
        return _arguments(thing)
    members = _fields(thing) if _is_model(thing) else _arguments(thing)
    if not (_is_model(thing) or dataclasses.is_dataclass(thing)):
        members |= {f"attribute {name}": "" for its in _lineage(thing) for name in inspect.get_annotations(its)}
    if thing in _WITH_METHODS or not _is_model(thing):
        members |= {f"attribute {name}": "" for name, value in _own(thing) if isinstance(value, property)}
    return members


def _lineage(kind):
    return [each for each in kind.__mro__ if each.__module__.startswith("gpuyard")]


def _own(kind):
    return [(name, value) for each in _lineage(kind) for name, value in vars(each).items() if name[0] != "_"]


def _arguments(function):
    fields = dataclasses.fields(function) if dataclasses.is_dataclass(function) else ()
    made = {each.name: each.default_factory() for each in fields if each.default_factory is not dataclasses.MISSING}
    members = {}
    for place, each in enumerate(inspect.signature(function).parameters.values(), 1):
        default = made.get(each.name, each.default)
        members[f"argument {each.name}"] = REQUIRED if default is each.empty else _shown(default)
        if each.kind != each.KEYWORD_ONLY:
            members[f"place of {each.name}"] = str(place)
    return members


def _fields(model):
    """With each key's spelling in YAML, where that is another."""
    members = {}
    for name, field in model.model_fields.items():
        key = name if field.alias in (None, name) else f"{name} ({field.alias})"
        members[key] = REQUIRED if field.is_required() else _shown(field.get_default(call_default_factory=True))
        parts = list(_parts(field.annotation))
        choices = (value for each in parts if get_origin(each) is Literal for value in get_args(each))
        members |= {f"{name} may be {choice}": "" for choice in choices}
        members |= {f"{name} may hold {each.__name__}": "" for each in parts if _is_model(each)}
    return members


def _parts(annotation):
    yield annotation
    for each in get_args(annotation):
        yield from _parts(each)


def _is_model(thing):
    return inspect.isclass(thing) and issubclass(thing, BaseModel)


def _shown(default):
    """A model's own defaults are pinned with it, and it may gain more."""
    given = default.model_dump(exclude_defaults=True) if isinstance(default, BaseModel) else default
    return json.dumps(to_jsonable_python(given), sort_keys=True).replace('"', "'")
