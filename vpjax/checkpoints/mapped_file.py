"""Memory-maps a public safetensors file of which each input needs only a small part."""

import json
import math
import mmap
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike

from vpjax.checkpoints.hub import ModelFiles

_HEADER_SIZE_BYTES = 8
_DTYPES: dict[str, DTypeLike] = {"BF16": jnp.bfloat16, "F32": jnp.float32, "I64": np.int64}


class MappedFile:
    """The tensors of a verified safetensors file, as read-only views. The `safetensors` library would copy them.

    Args:
        path: The file.

    Attributes:
        path: The file.
        tensors: Its arrays, by name.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        data_offset = _HEADER_SIZE_BYTES + int.from_bytes(self._mapping[:_HEADER_SIZE_BYTES], "little")
        header = json.loads(self._mapping[_HEADER_SIZE_BYTES:data_offset])
        header.pop("__metadata__", None)
        self.tensors: dict[str, np.ndarray] = {}
        for name, layout in header.items():
            offset = data_offset + layout["data_offsets"][0]
            values = np.frombuffer(self._mapping, _DTYPES[layout["dtype"]], math.prod(layout["shape"]), offset)
            self.tensors[name] = values.reshape(layout["shape"])

    def release_pages(self) -> None:
        """Removes the pages that have been read from the process's resident memory. The arrays stay valid."""
        if hasattr(mmap, "MADV_DONTNEED"):  # Windows lacks it
            self._mapping.madvise(mmap.MADV_DONTNEED)


class MappableModelFiles(ModelFiles):
    """The files of a public model whose weights need no conversion."""

    def map_file(self, file_name: str) -> MappedFile:
        """Maps the model's file `file_name`. Its SHA-256 is verified again only if its size or time has changed."""
        self.load_variables(file_name, lambda _: {}, "verified")  # The empty cache entry records the verification.
        return MappedFile(self._find_file(file_name))
