"""Computes a costly array for each example once, and keeps it on disk for later runs and other hosts."""

import collections
import hashlib
import json
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np
import tqdm

from vpjax.errors import UsageError
from vpjax.runtime.feature_store import Features, FeatureStore, UtteranceKey
from vpjax.training.cache_directory import VersionedDirectory
from vpjax.training.dataset import Example
from vpjax.utils.iterators import prefetch_batches
from vpjax.utils.object_store import StoragePath

_FORMAT_VERSION = 1  # part of each directory's name: after a change, superseded features would not be found and deleted
_CHUNK_SECONDS = 600  # of audio
_POLL_SECONDS = 2
_TIMEOUT_SECONDS = 1800  # without a new chunk from any other host

_Partition = tuple[str, float]  # a split's name and a speed


class FeatureCache:
    """Stores one array of shape [length, width] for each example, in one `FeatureStore` for each split and speed."""

    def __init__(self, name: str, key_fields: object, dtype: str, cache_dir: StoragePath | None) -> None:
        """Describes the cache. `populate_caches` fills it.

        Args:
            name: The kind of feature, which starts each directory's name.
            key_fields: Everything that the values depend on besides the audio and the package, as JSON types.
            dtype: The dtype on disk.
            cache_dir: The root directory. The default is `features` beside each split.
        """
        self._name = name
        self._key_fields = key_fields
        self._dtype = np.dtype(dtype)
        self._cache_dir = cache_dir
        self._stores: dict[_Partition, FeatureStore] = {}
        self._locked_directories: list[VersionedDirectory] = []

    def __contains__(self, example: Example) -> bool:
        return example.record in self._open_store(example)

    def get_length(self, example: Example) -> int:
        """Returns the number of frames in the array of `example`."""
        return self._open_store(example).get_shape(example.record, self._name)[0]

    def read_frames(self, example: Example, start: int = 0, count: int | None = None) -> np.ndarray:
        """Returns up to `count` frames of `example` from frame `start`, by default all, as [frames, width]."""
        return self._open_store(example).read_frames(example.record, self._name, start, count)

    def load_new_chunks(self) -> None:
        """Finds the arrays that other processes have stored since the last call."""
        for store in self._stores.values():
            store.load_new_chunks()

    def write_chunk(self, examples: Sequence[Example], arrays: Sequence[np.ndarray]) -> None:
        """Stores `arrays`, one of shape [length, width] for each of `examples`, which share a split and a speed."""
        features_by_record: dict[UtteranceKey, Features] = {
            example.record: {self._name: np.asarray(array, self._dtype)}
            for example, array in zip(examples, arrays, strict=True)
        }
        self._open_store(examples[0]).write_chunk(features_by_record)

    def _open_store(self, example: Example) -> FeatureStore:
        partition = _get_partition(example)
        if partition not in self._stores:
            key_fields = [_FORMAT_VERSION, example.split.index["fingerprint"], example.speed, self._key_fields]
            cache_key = hashlib.sha256(json.dumps(key_fields, sort_keys=True).encode()).hexdigest()[:16]
            root = self._cache_dir or example.split.directory.parent / "features"
            directory = VersionedDirectory(root / f"{self._name}-{cache_key}")
            self._locked_directories.append(directory)
            self._stores[partition] = FeatureStore(directory.path)
        return self._stores[partition]


def populate_caches(
    caches: Sequence[FeatureCache],
    examples: Sequence[Example],
    compute_features: Callable[[list[Any]], Sequence[Iterable[np.ndarray]]],
    progress: bool,
    load_input: Callable[[Example], Any] = Example.read_waveform,
) -> None:
    """Computes the arrays that the caches lack. The hosts divide the work, and each waits until all of it is done.

    Args:
        caches: The caches that one computation fills.
        examples: The examples that must be in every cache afterwards.
        compute_features: Maps a list of inputs to arrays of shape [length, width], indexed by input, then by cache.
        progress: Whether to show a progress bar.
        load_input: Returns an example's input, by default its waveform. It runs in a background thread.
    """
    local_partitions = collections.defaultdict(list)
    for example in dict.fromkeys(_find_missing_examples(caches, examples)):
        if example.record % jax.process_count() == jax.process_index():
            local_partitions[_get_partition(example)].append(example)
    total_seconds = sum(example.seconds for partition in local_partitions.values() for example in partition)

    show_progress = progress and total_seconds > 0
    with tqdm.tqdm(total=round(total_seconds), desc="Caching features", unit=" s", disable=not show_progress) as bar:
        for partition in local_partitions.values():
            partition.sort(key=lambda example: example.seconds)
            loaded_examples = ((example, load_input(example)) for example in partition)
            for chunk in prefetch_batches(loaded_examples, lambda pair: pair[0].seconds, _CHUNK_SECONDS):
                chunk_examples, inputs = zip(*chunk, strict=True)
                arrays_by_cache = zip(*compute_features(list(inputs)), strict=True)
                for cache, arrays in zip(caches, arrays_by_cache, strict=True):
                    cache.write_chunk(chunk_examples, arrays)
                bar.update(int(sum(example.seconds for example in chunk_examples)))
    _wait_for_other_hosts(caches, examples)


def _get_partition(example: Example) -> _Partition:
    return example.split.name, example.speed


def _find_missing_examples(caches: Sequence[FeatureCache], examples: Sequence[Example]) -> list[Example]:
    for cache in caches:
        cache.load_new_chunks()
    return [example for example in examples if not all(example in cache for cache in caches)]


def _wait_for_other_hosts(caches: Sequence[FeatureCache], examples: Sequence[Example]) -> None:
    previous_missing_count = None
    deadline = 0.0
    while missing_count := len(_find_missing_examples(caches, examples)):
        if missing_count != previous_missing_count:
            previous_missing_count = missing_count
            deadline = time.monotonic() + _TIMEOUT_SECONDS
        elif time.monotonic() > deadline:
            raise UsageError(
                f"The other hosts' features for {missing_count} utterance(s) did not appear within "
                f"{_TIMEOUT_SECONDS} s. Put data.cache_dir on a shared disk or in a bucket."
            )
        time.sleep(_POLL_SECONDS)
