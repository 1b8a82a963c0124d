"""Exported models, found by a bundled name or by path: one file with the arrays and the config that runs them."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Protocol

from vpjax.checkpoints import bundled, speechbrain
from vpjax.checkpoints.strict_importer import Variables
from vpjax.config import loader
from vpjax.errors import UsageError, format_suggestion
from vpjax.runtime import cache
from vpjax.utils import files, object_store, path_checks
from vpjax.utils.object_store import StoragePath

FILE_NAME = "model.safetensors"
_MAX_DOWNLOAD_CACHE_BYTES = 16 << 30


class ModelMetadata(Protocol):
    """A dataclass that describes a model. Its fields and `KIND` are stored, so they are part of the format."""

    KIND: ClassVar[str]


def locate_export(name_or_path: str | os.PathLike[str]) -> Path:
    """Returns the local path of an export. One in a bucket is downloaded to the cache, unless it is there.

    Args:
        name_or_path: A bundled model's name, an export, or a training run's directory. A bundled name takes precedence,
            so write `./xvector` for a directory of that name. A path may be a `gs://` URL.
    """
    bundled_names = bundled.list_bundled_models()
    if isinstance(name_or_path, str) and name_or_path in bundled_names:
        return bundled.get_bundled_path(name_or_path)
    path = files.parse_storage_path(name_or_path)
    object_store.check_access(path)
    if path_checks.is_dir(path):
        path /= FILE_NAME
    if not path_checks.is_file(path):
        suggestion = format_suggestion(str(path), bundled_names)
        raise UsageError(f"{path} is neither a file nor a shipped model ({', '.join(bundled_names)}).{suggestion}")
    return _download_export(path) if object_store.is_url(path) else path


def _download_export(url: StoragePath) -> Path:
    metadata = object_store.read_metadata(url) or {}
    version = f"{url}#{metadata.get('generation')}"  # the generation changes whenever the object is replaced
    directory = cache.get_cache_directory("exports")
    path = directory / f"{hashlib.sha256(version.encode()).hexdigest()[:32]}.safetensors"
    if not path_checks.exists(path):
        directory.mkdir(parents=True, exist_ok=True)
        cache.evict_least_recently_used(directory, "*.safetensors", _MAX_DOWNLOAD_CACHE_BYTES)
        with files.atomic_replace(path) as staging_path:
            object_store.download_file(url, staging_path)
    return path


def compute_model_sha256(name_or_path: str | os.PathLike[str]) -> str:
    """Computes the SHA-256 of the export or SpeechBrain checkpoint `name_or_path`, which identifies that model."""
    return files.compute_sha256(speechbrain.locate_checkpoint(name_or_path) or locate_export(name_or_path))


def compute_model_sha256s(models: Iterable[str]) -> dict[str, str]:
    """Computes the SHA-256 of each of `models`, by its name or path."""
    return {model: compute_model_sha256(model) for model in models}


def read_model_kind(name_or_path: str | os.PathLike[str]) -> str | None:
    """Reads the `KIND` of the export `name_or_path`. The default system's own checkpoints have none."""
    header, _ = bundled.load_checkpoint(locate_export(name_or_path))
    return header.get("kind")


def save_export(path: StoragePath, model: ModelMetadata, variables: Variables, origin: dict[str, Any]) -> None:
    """Writes an export.

    Args:
        path: The file to write, atomically.
        model: The model's description.
        variables: Its arrays, in nested dictionaries.
        origin: How it was made, in JSON's types.
    """
    bundled.save_checkpoint(
        path, {"kind": model.KIND, "model": loader.to_json_dict(model), "origin": origin}, variables
    )


def load_export[Model: ModelMetadata](
    name_or_path: str | os.PathLike[str], schema: type[Model]
) -> tuple[Model, Variables]:
    """Reads the export `name_or_path`, which must be of the kind `schema`.

    Returns:
        The model's description, and its float32 arrays in nested dictionaries.
    """
    path = locate_export(name_or_path)
    header, variables = bundled.load_checkpoint(path)
    if header.get("kind") != schema.KIND:
        raise UsageError(f"{name_or_path} is not a {schema.KIND}, but a {header.get('kind', 'part of the cascade')}.")
    return loader.validate_config(schema, header.get("model"), path), variables
