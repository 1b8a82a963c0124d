"""The on-disk storage of per-utterance features, for both training and evaluation."""

import collections
import hashlib
import json
import math
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from vpjax.errors import UsageError
from vpjax.utils import files
from vpjax.utils.object_store import StoragePath

Features = dict[str, np.ndarray]
UtteranceKey = int | str

_INDEX_READ_THREADS = 16  # in a bucket, each read is a request


class _Location(NamedTuple):
    """An array in a chunk file."""

    path: StoragePath
    byte_offset: int
    dtype: np.dtype
    shape: tuple[int, ...]


class FeatureStore:
    """Stores named arrays for each utterance. Every utterance has the same names.

    Arrays are stored in immutable chunks: a `.bin` file of raw values, then a `.json` index that marks the chunk as
    complete. So several hosts can write to one shared directory without locks, and threads can read parts of arrays.

    Args:
        directory: An existing directory, or a `gs://` URL. Its path must identify the computation, so that an
            utterance's key determines its arrays.
    """

    def __init__(self, directory: StoragePath) -> None:
        self._directory = directory
        self._locations_by_name: dict[str, dict[UtteranceKey, _Location]] = collections.defaultdict(dict)
        self._loaded_index_paths: set[StoragePath] = set()
        self.load_new_chunks()

    def __contains__(self, key: UtteranceKey) -> bool:
        return any(key in locations for locations in self._locations_by_name.values())

    def load_new_chunks(self) -> None:
        """Reads the index of each chunk that another process has written since the last call."""
        index_paths = sorted(set(self._directory.glob("[!.]*.json")) - self._loaded_index_paths)
        with ThreadPoolExecutor(_INDEX_READ_THREADS) as executor:
            for index_path, index in zip(index_paths, executor.map(files.read_file, index_paths), strict=True):
                try:
                    self._add_index(index_path, json.loads(index))
                except (ValueError, TypeError):
                    raise self._make_damage_error(index_path) from None

    def write_chunk(self, features_by_key: Mapping[UtteranceKey, Features]) -> None:
        """Stores `features_by_key`, the arrays of several utterances, as one chunk."""
        index_rows = []
        content = bytearray()
        for key, features in features_by_key.items():
            for name, array in features.items():
                index_rows.append([key, name, len(content), array.dtype.name, array.shape])
                content += array.tobytes()
        index = json.dumps(index_rows).encode()
        index_path = self._directory / f"{hashlib.sha256(index).hexdigest()[:16]}.json"
        files.write_atomically(index_path.with_suffix(".bin"), bytes(content))
        files.write_atomically(index_path, index)
        self._add_index(index_path, index_rows)

    def get_shape(self, key: UtteranceKey, name: str) -> tuple[int, ...]:
        """Returns the shape of the array `name` of the utterance `key`."""
        return self._locations_by_name[name][key].shape

    def read_features(self, key: UtteranceKey) -> Features:
        """Reads every array of the utterance `key`."""
        return {name: self._read_array(*locations[key]) for name, locations in self._locations_by_name.items()}

    def read_frames(self, key: UtteranceKey, name: str, start: int = 0, count: int | None = None) -> np.ndarray:
        """Reads up to `count` frames from frame `start`, by default all, of the array `name` [frames, ...] of `key`."""
        path, byte_offset, dtype, shape = self._locations_by_name[name][key]
        available_count = shape[0] - start
        count = available_count if count is None else min(count, available_count)
        frame_shape = shape[1:]
        byte_offset += start * math.prod(frame_shape) * dtype.itemsize
        return self._read_array(path, byte_offset, dtype, (count, *frame_shape))

    def _read_array(self, path: StoragePath, byte_offset: int, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        values = np.empty(shape, dtype)
        try:
            byte_count = files.read_into(path, byte_offset, values.reshape(-1).view(np.uint8).data)
        except FileNotFoundError:
            raise self._make_damage_error(path) from None
        if byte_count != values.nbytes:
            raise self._make_damage_error(path)
        return values

    def _add_index(self, index_path: StoragePath, index_rows: list[list]) -> None:
        chunk_path = index_path.with_suffix(".bin")
        for key, name, byte_offset, dtype, shape in index_rows:
            self._locations_by_name[name][key] = _Location(chunk_path, byte_offset, np.dtype(dtype), tuple(shape))
        self._loaded_index_paths.add(index_path)

    def _make_damage_error(self, path: StoragePath) -> UsageError:
        return UsageError(f"{path} is damaged. Delete {self._directory}, and it is computed again.")
