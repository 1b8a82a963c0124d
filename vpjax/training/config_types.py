"""Types of the training config's path settings, which refuse an unsupported URL before any work starts."""

import os
from pathlib import Path
from typing import Annotated

import pydantic

from vpjax.config.field_types import Bounds
from vpjax.utils import files, object_store
from vpjax.utils.object_store import StoragePath


def _check_not_url(value: object) -> object:
    """Returns `value` unchanged. It runs before conversion to `Path`, which collapses the `//` that marks a URL."""
    if isinstance(value, str | os.PathLike):
        files.parse_local_path(value)
    return value


def _check_storage_path(value: object) -> object:
    """Returns `value` unchanged, unless it is a URL other than `gs://`."""
    if isinstance(value, str | os.PathLike):
        files.parse_storage_path(value)
    return value


def _parse_storage_path(value: object, validate_path: pydantic.ValidatorFunctionWrapHandler) -> StoragePath:
    if isinstance(value, str | os.PathLike) and object_store.is_url(value):
        return object_store.parse_url(value)
    return files.parse_local_path(validate_path(_check_not_url(value)))


LocalPathOrUrl = Annotated[Path, pydantic.WrapValidator(_parse_storage_path), pydantic.PlainSerializer(os.fspath)]
LocalPath = Annotated[Path, pydantic.BeforeValidator(_check_not_url), pydantic.AfterValidator(files.parse_local_path)]
LocalNameOrPath = Annotated[str, pydantic.BeforeValidator(_check_not_url)]
ModelNameOrPath = Annotated[str, pydantic.BeforeValidator(_check_storage_path)]
SpeakerModels = Annotated[tuple[ModelNameOrPath, ...], Bounds(min_length=1)]
