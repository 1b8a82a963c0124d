"""Reads YAML configs, applies their bases and overrides, and validates the result against a dataclass schema."""

import copy
import dataclasses
import functools
import importlib.resources
import os
import reprlib
import typing
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import pydantic

from vpjax.errors import UsageError, format_suggestion
from vpjax.utils import files, path_checks, safe_yaml

STRICT_VALIDATION = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
CASE_INSENSITIVE = pydantic.BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)

_MAX_ERRORS_SHOWN = 10
_MAX_SUGGESTION_DEPTH = 4  # bounds the search in a recursive schema
_UNKNOWN_KEY_ERROR_TYPES = ("unexpected_keyword_argument", "extra_forbidden", "invalid_key")
# For these error types, pydantic's message names a Python class.
_MESSAGES_BY_ERROR_TYPE = {
    "dataclass_type": "Input should be a mapping of keys to values",
    "dict_type": "Input should be a mapping of keys to values",
    "model_type": "Input should be a mapping of keys to values",
    "path_type": "Input should be a path",
    "tuple_type": "Input should be a list, such as [a, b]",
}


def list_bundled_configs(directory: str) -> dict[str, Traversable]:
    """Returns the config files in `directory`, which is relative to `configs/`, by their names without `.yaml`."""
    entries = importlib.resources.files("vpjax.configs").joinpath(directory).iterdir()
    return {entry.name.removesuffix(".yaml"): entry for entry in entries if entry.name.endswith(".yaml")}


def read_config(
    name_or_path: str | os.PathLike[str], directory: str, overrides: Iterable[str] = (), base: str | None = None
) -> dict[str, Any]:
    """Reads a config, merged over its base, and applies overrides. The result is not yet validated.

    A config's `base` key names the bundled config that it changes. A file can't be a base, so bases form no cycle.

    Args:
        name_or_path: The name of a bundled config, or the path of a YAML file.
        directory: The directory of the bundled configs, relative to `configs/`.
        overrides: Changes of the form `a.b=c`, where `c` is YAML.
        base: The base of a file that has no `base` key.
    """
    name = os.fspath(name_or_path)
    bundled_configs = list_bundled_configs(directory)
    values = _read_mapping(name, bundled_configs)
    base_name = values.pop("base", None if name in bundled_configs else base)
    if base_name:
        base_name = str(base_name).lower()
        if base_name not in bundled_configs:
            raise UsageError(
                f"In {name}, the base must be a bundled config ({', '.join(sorted(bundled_configs))}), "
                f"not {reprlib.repr(base_name)}.{format_suggestion(base_name, bundled_configs)}"
            )
        values = _merge_values(read_config(base_name, directory), values)
    return apply_overrides(values, overrides)


def apply_overrides(values: dict[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    """Returns a config's `values` after `overrides`, each of the form `a.b=c`."""
    for override in overrides:
        values = _merge_values(values, _parse_override(override))
    return values


def find_config_directory(name_or_path: str, directories: Sequence[str]) -> str:
    """Returns which of the bundled `directories` holds a config or, for a file, its base. By default, the first."""
    directories_by_name = {name: directory for directory in directories for name in list_bundled_configs(directory)}
    if name_or_path in directories_by_name:
        return directories_by_name[name_or_path]
    bundled_configs = {
        name: file for directory in directories for name, file in list_bundled_configs(directory).items()
    }
    base_name = str(_read_mapping(name_or_path, bundled_configs).get("base")).lower()
    return directories_by_name.get(base_name, directories[0])


def validate_config[Schema](schema: type[Schema], values: Any, origin: object) -> Schema:
    """Converts a config's values to an instance of a dataclass.

    Args:
        schema: The dataclass.
        values: A mapping of its fields, in JSON's types.
        origin: The config's name or path, for error messages.

    Raises:
        UsageError: A key is unknown or missing, or a value is invalid. The message names each such key.
    """
    # Inside a tuple, so that STRICT applies to standard-library dataclasses too.
    adapter = pydantic.TypeAdapter(tuple[schema], config=STRICT_VALIDATION)  # type: ignore[valid-type]
    try:
        [config] = adapter.validate_python([values])
    except pydantic.ValidationError as error:
        valid_keys = list(_iter_dotted_keys(schema))
        causes = [_describe_error(details, values, valid_keys) for details in error.errors()[:_MAX_ERRORS_SHOWN]]
        raise UsageError(f"Config {origin}: " + "; ".join(causes)) from None
    if isinstance(values, dict):
        for key, value in values.items():
            if isinstance(getattr(config, key, None), Path):
                files.parse_local_path(value)  # refuses a URL
    return config


def to_json_dict(config: Any) -> Any:
    """Converts the dataclass instance `config` to JSON's types."""
    return pydantic.TypeAdapter(type(config)).dump_python(config, mode="json")


def diff_configs(old: Any, new: Any, key: str = "") -> dict[str, tuple[Any, Any]]:
    """Compares two configs in JSON's types, which lie at the dotted `key` of larger ones.

    Returns:
        The old and the new value for each dotted key at which they differ. A missing value is None.
    """
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return {} if old == new else {key: (old, new)}
    changes: dict[str, tuple[Any, Any]] = {}
    for name in old | new:
        changes |= diff_configs(old.get(name), new.get(name), f"{key}.{name}".lstrip("."))
    return changes


def _read_mapping(name: str, bundled_configs: dict[str, Traversable]) -> dict[str, Any]:
    if name in bundled_configs:
        content = bundled_configs[name].read_bytes()
    elif path_checks.is_file(path := files.parse_local_path(name)):
        content = safe_yaml.read_limited(path)
    else:
        raise UsageError(
            f"{name} is neither a file nor a bundled config ({', '.join(sorted(bundled_configs))})."
            + format_suggestion(name, bundled_configs)
        )
    values = _parse_yaml(content, name) or {}
    if not isinstance(values, dict):
        raise UsageError(f"{name} must hold lines like `key: value`.")
    return values


def _parse_override(override: str) -> dict[str, Any]:
    origin = f"The override {override[:80]!r}"
    dotted_key, separator, text = override.partition("=")
    if not separator:
        raise UsageError(f"{origin} must look like a.b=c.")
    keys = dotted_key.strip().split(".")
    if len(keys) > safe_yaml.MAX_DEPTH:
        raise UsageError(f"{origin} is nested more than {safe_yaml.MAX_DEPTH} levels deep.")
    change = _parse_yaml(text, origin)
    for key in reversed(keys):
        change = {key: change}
    return change


def _parse_yaml(text: str | bytes, origin: str) -> Any:
    """`!weights NAME` stands for the contents of `configs/weights/NAME.yaml`."""

    def include_weights(name: str) -> dict[str, Any]:
        return copy.deepcopy(_read_weights_config(name))

    return safe_yaml.load_document(text, origin, {"!weights": include_weights})


@functools.cache
def _read_weights_config(name: str) -> dict[str, Any]:
    names = sorted(list_bundled_configs("weights"))
    if name not in names:  # a file could include itself
        raise UsageError(f"`!weights` takes one of {', '.join(names)}, not {name!r}.{format_suggestion(name, names)}")
    return read_config(name, "weights")


def _merge_values(base: Any, changes: Any) -> Any:
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {key: _merge_values(base.get(key), value) for key, value in changes.items()}
    return changes


def _iter_dotted_keys(annotation: Any, prefix: str = "") -> Iterator[str]:
    """Yields the key of every field of the dataclasses in a type annotation, at any depth."""
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        type_hints = typing.get_type_hints(annotation)
        for field in dataclasses.fields(annotation):
            yield prefix + field.name
            if prefix.count(".") < _MAX_SUGGESTION_DEPTH:
                yield from _iter_dotted_keys(type_hints[field.name], f"{prefix}{field.name}.")
    for argument in typing.get_args(annotation):
        yield from _iter_dotted_keys(argument, prefix)


def _describe_error(details: Any, values: Any, valid_keys: Sequence[str]) -> str:
    """Describes one of pydantic's errors as `dotted.key: cause`."""
    location = details["loc"][1:]  # the first element indexes the tuple that `validate_config` adds
    dotted_key = ".".join(_find_keys(location, values))
    if details["type"] in _UNKNOWN_KEY_ERROR_TYPES:
        return f"{dotted_key}: unknown key.{_suggest_key(dotted_key, valid_keys)}".removesuffix(".")
    if details["type"] == "missing":
        return f"{'.'.join([*_find_keys(location[:-1], values), str(location[-1])])}: a value is required"
    cause = _MESSAGES_BY_ERROR_TYPE.get(details["type"], details["msg"])
    if details["type"] == "value_error":  # the schema's own message
        cause = cause.removeprefix("Value error, ")
    elif details["type"] not in ("too_long", "too_short"):  # these state the actual length
        cause += f", not {reprlib.repr(details['input'])}"
    return f"{dotted_key}: {cause}".removeprefix(": ")


def _find_keys(location: Sequence[str | int], values: Any) -> list[str]:
    """Returns the keys and list indices in an error's location, without the class names of a union's members."""
    keys = []
    for key in location:
        is_index = isinstance(values, list | tuple) and isinstance(key, int) and key < len(values)
        if is_index or (isinstance(values, dict) and key in values):
            keys.append(str(key))
            values = values[key]
    return keys


def _suggest_key(dotted_key: str, valid_keys: Sequence[str]) -> str:
    """Suggests the same key in another section, if just one has it, or else a similar key of the same section."""
    section, separator, name = dotted_key.rpartition(".")
    sibling_names = [key.rpartition(".")[2] for key in valid_keys if key.rpartition(".")[0] == section]
    namesakes = [key for key in valid_keys if key.rpartition(".")[2] == name]
    if not section and name != "base":
        sibling_names.append("base")
    if len(namesakes) == 1:
        return format_suggestion(namesakes[0], namesakes)
    return format_suggestion(name, sibling_names, prefix=section + separator)
