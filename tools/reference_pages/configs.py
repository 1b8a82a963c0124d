"""Formats the config reference from the schemas' types and docstrings, and the values in `configs/`."""

import dataclasses
import json
import types
import typing
from collections.abc import Iterator
from typing import Any

import griffe
import pydantic

from reference_pages.tables import format_table
from vpjax.config import loader, system
from vpjax.evaluation.protocol import load_protocol
from vpjax.training import tasks
from vpjax.training.task import TrainConfig

_BOUND_SYMBOLS = {"exclusiveMinimum": ">", "minimum": "≥", "exclusiveMaximum": "<", "maximum": "≤"}
_BOUND_SYMBOLS |= {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}
_TYPE_NAMES = {"array": "list", "object": "mapping"}
_EXAMPLE_CONFIGS_BY_TASK = {"speaker": "xvector"}  # for other tasks, the first in alphabetical order


@dataclasses.dataclass(frozen=True)
class _Key:
    """One key of a config, with its Markdown description. `path` holds the names of its sections, then its name."""

    path: tuple[str, ...]
    annotation: Any
    description: str
    default: Any


def format_blocks() -> Iterator[str]:
    """Yields the page as Markdown blocks."""
    yield "# Configs"
    yield (
        "A config is a bundled name or a YAML file. A file's `base` key names the bundled config that it changes, and "
        "`--set=a.b=c` changes one value. `vpjax configs NAME` prints every value of a config. "
        "`!weights NAME` stands for the public weights in [configs/weights](../../configs/weights)."
    )
    yield from _format_systems()
    yield from _format_training_tasks()
    yield from _format_protocols()


def _format_systems() -> Iterator[str]:
    configs = {name: system.load_config(name) for name in sorted(loader.list_bundled_configs("."))}
    yield "## Systems"
    yield "For `--config` of `vpjax anonymize` and `vpjax evaluate`."
    for base_name in ("cascade", "mcadams", "pool"):
        config = configs[base_name]
        yield f"### system: {config.system}"
        yield _get_summary(type(config))
        yield _format_config_links([name for name in configs if configs[name].system == config.system], "configs")
        yield _format_key_table(list(_iter_keys(type(config))), {base_name: config})


def _format_training_tasks() -> Iterator[str]:
    configs = {name: tasks.load_config(name) for name in sorted(loader.list_bundled_configs("models"))}
    common_keys = list(_iter_keys(TrainConfig))
    common_paths = {key.path for key in common_keys}
    yield "## Training"
    yield "For `--config` of `vpjax train`. Every task takes these keys. A bundled config may set other values."
    yield _format_key_table(common_keys, {})
    for task_name in tasks.TASKS:
        names = [name for name, config in configs.items() if config.task == task_name]
        base_name = _EXAMPLE_CONFIGS_BY_TASK.get(task_name, names[0])
        keys = [key for key in _iter_keys(type(configs[base_name])) if key.path not in common_paths]
        yield f"### task: {task_name}"
        yield _format_config_links(names, "configs/models")
        yield _format_key_table(keys, {base_name: configs[base_name]})


def _format_protocols() -> Iterator[str]:
    protocols = {name: load_protocol(name) for name in sorted(loader.list_bundled_configs("protocols"))}
    yield "## Evaluation protocols"
    yield "For `--protocol` of `vpjax evaluate`, where `--set=protocol.a.b=c` changes one value."
    yield _format_config_links(list(protocols), "configs/protocols")
    yield _format_key_table(list(_iter_keys(type(protocols["2024"]))), protocols)


def _format_config_links(names: list[str], directory: str) -> str:
    return "Bundled: " + ", ".join(f"[`{name}`](../../{directory}/{name}.yaml)" for name in names) + "."


def _format_key_table(keys: list[_Key], configs: dict[str, Any]) -> str:
    """Has a column of values for each of `configs`, by name, or else one of the schema's defaults."""
    rows = []
    for key in keys:
        values = [_get_value(config, key.path) for config in configs.values()] or [key.default]
        rows.append([f"`{'.'.join(key.path)}`", key.description, _describe_type(key.annotation)])
        rows[-1] += map(_format_value, values)
    value_headers = [f"in `{name}`" for name in configs] or ["default"]
    return format_table(["key", "meaning", "type", *value_headers], rows)


def _iter_keys(schema: type, section_path: tuple[str, ...] = ()) -> Iterator[_Key]:
    annotations = typing.get_type_hints(schema, include_extras=True)
    descriptions = _read_attribute_descriptions(schema)
    for field in dataclasses.fields(schema):
        path = (*section_path, field.name)
        annotation = annotations[field.name]
        yield _Key(path, annotation, descriptions.get(field.name, ""), field.default)
        for member in filter(_is_section, _split_union(annotation)):
            yield from _iter_keys(member, path)


def _split_union(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    return typing.get_args(annotation) if is_union else (annotation,)


def _is_section(annotation: Any) -> bool:
    return dataclasses.is_dataclass(annotation) and annotation is not system.HubWeights


def _get_summary(schema: type) -> str:
    return str(schema.__doc__).partition("\n")[0]


def _read_attribute_descriptions(schema: type) -> dict[str, str]:
    """Returns the entries of the `Attributes` sections in the docstrings of `schema` and its bases, by name."""
    descriptions = {}
    for base in reversed(schema.__mro__):
        for section in griffe.Docstring(base.__doc__ or "").parse("google", warnings=False):
            if isinstance(section, griffe.DocstringSectionAttributes):
                descriptions |= {attribute.name: attribute.description for attribute in section.value}
    return descriptions


def _describe_type(annotation: Any) -> str:
    descriptions = []
    for member in _split_union(annotation):
        if member is system.HubWeights:
            descriptions.append("public weights")
        elif _is_section(member):
            descriptions.append("section")
        else:
            descriptions.append(_describe_json_schema(pydantic.TypeAdapter(member).json_schema()))
    return " or ".join(descriptions)


def _describe_json_schema(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_describe_json_schema, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    type_name = "path" if schema.get("format") == "path" else _TYPE_NAMES.get(schema["type"], schema["type"])
    bounds = [f"{symbol} {schema[name]:g}" for name, symbol in _BOUND_SYMBOLS.items() if name in schema]
    return f"{type_name} {', '.join(bounds)}".strip()


def _get_value(config: Any, path: tuple[str, ...]) -> Any:
    """Returns the value at `path`, or `dataclasses.MISSING` inside a section that is null."""
    value = config
    for name in path:
        value = getattr(value, name, dataclasses.MISSING)
    return value


def _format_value(value: Any) -> str:
    if isinstance(value, system.HubWeights):
        return f"`{value.repo}`"
    if value is dataclasses.MISSING or dataclasses.is_dataclass(value):
        return ""
    return "`" + json.dumps(value, ensure_ascii=False, default=str).replace('"', "") + "`"
