"""Caches imported weights in the networks' own layout, so that later runs memory-map them instead of converting.

A cache file holds the tensors, then a JSON index, then the index's offset as 8 bytes. Unlike in a safetensors file,
each tensor is aligned, so JAX uses it on a CPU without a copy.
"""

import contextlib
import json
import math
from collections.abc import Callable
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import xxhash
from absl import logging
from flax import traverse_util

from vpjax.checkpoints.strict_importer import Variables
from vpjax.runtime import cache
from vpjax.utils import files

_ALIGNMENT_BYTES = 64
_OFFSET_BYTES = 8
_MAX_INDEX_BYTES = 1 << 24  # a damaged offset must not make all the tensors be parsed as JSON


def load_or_convert(name: str, source: Path, source_sha256: str | None, convert: Callable[[], Variables]) -> Variables:
    """Returns the cached result of `convert()`, or calls it and caches the result.

    Args:
        name: The cache file's name. A new result replaces the old one, so superseded weights take no disk space.
        source: The file that `convert` reads. The result is stale once this file or any of the package changes.
        source_sha256: The digest that the config expects of `source`.
        convert: Verifies and imports `source`.
    """
    status = source.stat()
    fingerprint = cache.compute_fingerprint(status.st_size, status.st_mtime_ns, source_sha256)
    path = cache.get_cache_directory("weights") / name
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return _read_cache_file(path, fingerprint)
    logging.info("Converting the weights of %s. Later runs reuse the result, from %s.", name, path.parent)
    variables = convert()
    # A full or read-only disk, or a concurrent process that replaces the file, costs only time.
    with contextlib.suppress(OSError, ValueError):
        path.parent.mkdir(parents=True, exist_ok=True)
        # These are left by a killed process, or belong to a concurrent one that can continue without its file.
        for temporary_path in path.parent.glob(f".{name}.*"):
            temporary_path.unlink()
        _write_cache_file(path, fingerprint, variables)
        return _read_cache_file(path, fingerprint)  # JAX would copy the arrays that are not aligned.
    return variables


def _write_cache_file(path: Path, fingerprint: str, variables: Variables) -> None:
    layouts = {}
    checksum = xxhash.xxh3_64()
    with files.atomic_replace(path) as temporary_path, temporary_path.open("wb") as file:
        for name, array in traverse_util.flatten_dict(variables, sep="/").items():
            layouts[name] = (file.tell(), array.dtype.name, array.shape)
            padding = bytes(-array.nbytes % _ALIGNMENT_BYTES)
            content = array.tobytes() + padding
            checksum.update(content)
            file.write(content)
        index_offset = file.tell()
        index = {"stamp": fingerprint, "checksum": checksum.hexdigest(), "tensors": layouts}
        file.write(json.dumps(index).encode())
        file.write(index_offset.to_bytes(_OFFSET_BYTES))


def _read_cache_file(path: Path, fingerprint: str) -> Variables:
    content = np.asarray(np.memmap(path, np.uint8, "r"))
    index_offset = int.from_bytes(content[-_OFFSET_BYTES:])
    index_bytes = content[index_offset:-_OFFSET_BYTES]
    index = json.loads(index_bytes[:_MAX_INDEX_BYTES].tobytes())
    if index["stamp"] != fingerprint:
        raise ValueError(f"{path} is stale")
    if index["checksum"] != xxhash.xxh3_64_hexdigest(content[:index_offset].data):
        raise ValueError(f"{path} is damaged")
    tensors = {
        name: np.frombuffer(content, jnp.dtype(dtype), math.prod(shape), offset).reshape(shape)
        for name, (offset, dtype, shape) in index["tensors"].items()
    }
    return traverse_util.unflatten_dict(tensors, sep="/")
