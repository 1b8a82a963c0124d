"""The bundled checkpoints, and the format that they share with exports: safetensors with a config and a version.

Never rewrite a bundled file. Exports, pools and jobs refer to it by its SHA-256.
"""

import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy
from flax import traverse_util

from vpjax.errors import WeightsError, check_format_version
from vpjax.utils import files

FORMAT_VERSION = 1
_BUNDLED_DIRECTORY = Path(__file__).parents[1] / "weights" / "checkpoints"
_METADATA_KEY = "vpjax"


def get_bundled_path(name: str) -> Path:
    """Returns the path of the bundled checkpoint `name`."""
    return _BUNDLED_DIRECTORY / f"{name}.safetensors"


def list_bundled_models() -> list[str]:
    """Lists the names of the bundled checkpoints, in order."""
    return sorted(file.stem for file in _BUNDLED_DIRECTORY.glob("*.safetensors"))


def save_checkpoint(path: Path, config: dict[str, Any], variables: dict[str, Any]) -> None:
    """Writes `config`, in JSON's types, and `variables`, nested dictionaries of arrays, to `path` atomically."""
    tensors = {name: array.copy(order="C") for name, array in traverse_util.flatten_dict(variables, sep="/").items()}
    metadata = {_METADATA_KEY: json.dumps({"format": FORMAT_VERSION, "config": config})}
    files.write_atomically(path, safetensors.numpy.save(tensors, metadata))


def load_checkpoint(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """Reads the config and the variables that `save_checkpoint` wrote to `path`, with the arrays as float32."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            header = json.loads(metadata[_METADATA_KEY])
            check_format_version(path, header["format"], FORMAT_VERSION, WeightsError)
            config = dict(header["config"])
            tensors = {name: file.get_tensor(name).astype("float32") for name in file.keys()}  # noqa: SIM118
    except (OSError, KeyError, RecursionError, TypeError, ValueError, safetensors.SafetensorError) as error:
        remedy = "Reinstall vpjax" if path.parent == _BUNDLED_DIRECTORY else "Use a file that vpjax exported"
        raise WeightsError(f"{path} is missing or damaged ({error}). {remedy}.") from None
    return config, traverse_util.unflatten_dict(tensors, sep="/")
