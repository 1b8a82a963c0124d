"""Reads the tensors that `torch.save` wrote, without PyTorch, and without running anything that the file names."""

import collections
import math
import pickle
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from vpjax.errors import WeightsError

MAX_BYTES = 1 << 32
_MAX_PICKLE_BYTES = 1 << 24
_DTYPES_BY_STORAGE_CLASS = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2", "LongStorage": "<i8"}


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    """Reads the state dict at `path`: a flat dictionary of tensors, saved by PyTorch 1.6 or later."""
    try:
        with zipfile.ZipFile(path) as archive:
            entries = archive.infolist()
            [pickle_entry] = (entry for entry in entries if entry.filename.endswith("/data.pkl"))
            if pickle_entry.file_size > _MAX_PICKLE_BYTES:
                raise ValueError(f"its data.pkl is larger than {_MAX_PICKLE_BYTES >> 20} MiB")
            if sum(entry.file_size for entry in entries) > MAX_BYTES:
                raise ValueError(f"it unpacks to more than {MAX_BYTES >> 30} GiB")
            tensors = dict(_TensorUnpickler(archive, pickle_entry.filename).load())
        if not all(isinstance(name, str) and isinstance(value, np.ndarray) for name, value in tensors.items()):
            raise ValueError("it holds more than named tensors")
    except Exception as error:  # a damaged pickle can raise anything
        raise WeightsError(
            f"{path} can't be read ({error}). Use a state dict that `torch.save` wrote in PyTorch 1.6 or later."
        ) from None
    return tensors


class _TensorUnpickler(pickle.Unpickler):
    """Resolves only the few globals that a state dict needs, and none to PyTorch's own code."""

    def __init__(self, archive: zipfile.ZipFile, pickle_name: str) -> None:
        super().__init__(archive.open(pickle_name))
        self._archive = archive
        self._directory = pickle_name.removesuffix("data.pkl")
        self._storages_by_key: dict[str, bytes] = {}

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch" and name in _DTYPES_BY_STORAGE_CLASS:
            return _DTYPES_BY_STORAGE_CLASS[name]
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            # A new function each time, since a pickle can set attributes on it.
            return lambda *arguments: _create_view(*arguments[:4])
        raise ValueError(f"it asks to run {module}.{name}")

    def persistent_load(self, reference: Any) -> np.ndarray:
        _, dtype, key, *_ = reference
        if dtype not in _DTYPES_BY_STORAGE_CLASS.values():
            raise ValueError("it has an unknown type of tensor")
        if key not in self._storages_by_key:
            self._storages_by_key[key] = self._archive.read(f"{self._directory}data/{key}")
        return np.frombuffer(self._storages_by_key[key], dtype)


def _create_view(storage: np.ndarray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    """Views `storage` as a tensor. The bounds are checked in Python's integers, since NumPy's check can overflow."""
    if not all(type(number) is int and 0 <= number < MAX_BYTES for number in (offset, *shape, *strides)):
        raise ValueError("a tensor has an impossible shape")
    last_index = offset + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if math.prod(shape) > storage.size or last_index >= storage.size:
        raise ValueError("a tensor is larger than its storage")
    byte_strides = [stride * storage.itemsize for stride in strides]
    return np.ndarray(shape, storage.dtype, storage, offset * storage.itemsize, byte_strides)
