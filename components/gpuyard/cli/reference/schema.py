"""The JSON Schema for editors, in draft 7, which yaml-language-server reads.

Any file may be a part that another extends, so no key is required and every value may be null.
"""

import json
from typing import Any

from gpuyard.cli.reference.shapes import GPU_MODEL, SHORT_FORMS, Key, Shape, keys_of, places
from gpuyard.site import Site
from gpuyard.site.extends import SITE_KEY
from gpuyard.site.fields import Model
from gpuyard.site.gpu_catalog import GPU_MODELS
from gpuyard.site.source import SECRETS_KEY

Schema = dict[str, Any]

_SCALARS: dict[str, Schema] = {
    # Not a fraction: YAML would turn 1.30 into 1.3.
    "text": {"type": ["string", "integer", "boolean", "null"]},
    "number": {"type": ["integer", "string", "null"], "pattern": "^[0-9]*$"},
    "fraction": {"type": ["number", "string", "null"]},
    "flag": {"type": ["boolean", "null"]},
    "any": {},
}


def text() -> str:
    """A key takes one line, so that a diff shows which ones changed."""

    def written(value: object, path: tuple[str, ...]) -> str:
        if not isinstance(value, dict) or len(path) > 3 or path[:1] not in ((), ("definitions",)):
            return json.dumps(value)
        indent = "\n" + " " * len(path)
        lines = (f"{indent} {json.dumps(key)}: {written(item, (*path, key))}" for key, item in value.items())
        return "{" + ",".join(lines) + indent + "}"

    return written(_schema(), ()) + "\n"


def _schema() -> Schema:
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$comment": "Generated from gpuyard's models.",
        "title": "A gpuyard site, part of one, or a stack file",
        "if": {"anyOf": [{"required": [key]} for key in ("config", "encryptionsalt", "secretsprovider")]},
        "then": {"$ref": "#/definitions/StackFile"},
        "else": _reference(Site),
        "definitions": _stack_file() | {model.__name__: _model(model) for model in places()},
    }


def _stack_file() -> Schema:
    # A section that has lost its indentation. `environment` is Pulumi's own key too.
    no_strays = {"not": {"enum": [key.name for key in keys_of(Site) if key.name != "environment"]}}
    site = {"description": "The site, or the path of a file that holds it.", "if": {"type": "string"}}
    secrets = {"description": "What `{secret: NAME}` names.", "type": ["object", "null"]}
    return {
        "StackFile": {"propertyNames": no_strays, "properties": {"config": {"$ref": "#/definitions/Config"}}},
        "Config": {
            "propertyNames": no_strays,
            "patternProperties": {"^gpuyard:(?!site$|secrets$)": False},
            "properties": {SITE_KEY: site | {"else": _reference(Site)}, SECRETS_KEY: secrets},
        },
    }


def _model(model: type[Model]) -> Schema:
    short = SHORT_FORMS.get(model)
    return {
        "type": ["object", *(short.json_types if short else ()), "null"],
        **({"pattern": short.pattern} if short and short.pattern else {}),
        "additionalProperties": False,
        "properties": {key.name: _key(key) for key in keys_of(model)},
    }


def _key(key: Key) -> Schema:
    default = {} if key.default is None else {"default": key.default}
    return {"description": "Required. " * key.required + key.description, **default, **_value(key.shape)}


def _value(shape: Shape) -> Schema:
    match shape.kind:
        case "model":
            return _reference(shape.model)
        case "choice":
            return {"enum": [*shape.choices, None]}
        case "either":
            return {"anyOf": [_value(each) for each in shape.inner]}
        case "list":
            return {"type": ["array", "null"], "items": _value(shape.inner[0])}
        case "map":
            return {"type": ["object", "null"], "additionalProperties": _value(shape.inner[0])}
    bounds = {{"ge": "minimum", "le": "maximum"}[name]: bound for name, bound in shape.bounds.items()}
    # Only suggestions: a site may describe its own.
    examples = {"examples": list(GPU_MODELS)} if shape.name == GPU_MODEL else {}
    return _SCALARS[shape.kind] | bounds | examples


def _reference(model: type[Model]) -> Schema:
    return {"$ref": f"#/definitions/{model.__name__}"}
