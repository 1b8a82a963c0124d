"""Pads inputs of any length to a few sizes and runs them in batches, so that few programs are compiled."""

import bisect
import collections
import dataclasses
import functools
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from vpjax.utils.iterators import parallel_map

DEFAULT_BATCH_SECONDS = 256  # of audio in an ASR batch, which a card with 16 GB holds beside the default system
_MAX_PENDING_BATCHES = 2
_COMPILATION_SLOTS = threading.Semaphore(8)  # for the whole process, since a compilation can take gigabytes
_MAX_OCTAVES = 48
_LENGTH_STEPS = 8  # Padded lengths are multiples of the minimum length divided by this.

type Batch = tuple[np.ndarray, ...]  # `(lengths, *sequences, *constants)`, each with a leading batch axis
type Program = Callable[[Batch], Any]  # returns a pytree of arrays with that axis, and need not wait for the device
type _Signature = tuple[int, tuple[tuple[tuple[int, ...], np.dtype], ...]]


@dataclasses.dataclass(frozen=True, repr=False)
class BatchItem:
    """One input of a batched function.

    Attributes:
        sequences: Arrays `[T, ...]` that share the length `T`, and are zero-padded along it.
        constants: Arrays whose shapes are the same for every input.
    """

    sequences: tuple[np.ndarray, ...]
    constants: tuple[np.ndarray, ...] = ()

    @property
    def length(self) -> int:
        """The length `T` of the sequences."""
        return len(self.sequences[0])


@dataclasses.dataclass(frozen=True)
class Buckets:
    """The lengths that inputs are padded to, in the unit of their first axis: samples, frames or tokens.

    Attributes:
        min_length: The minimum padded length.
        accelerator_batch_length: The total padded length of a batch on one GPU or TPU core, at the default batch
            size. A CPU runs one input at a time.
        lengths_per_octave: The number of padded lengths per doubling on a CPU. An accelerator uses one, as it takes far
            longer to compile a shape than to compute on padding.
    """

    min_length: int
    accelerator_batch_length: int
    lengths_per_octave: int = 1

    def get_padded_length(self, length: int, is_cpu: bool) -> int:
        """Returns the smallest bucket length that is at least `length`, on a CPU or else on an accelerator."""
        lengths_per_octave = self.lengths_per_octave if is_cpu else 1
        candidates = _list_padded_lengths(self.min_length, lengths_per_octave)
        return candidates[bisect.bisect_left(candidates, length)]

    def get_device_batch_size(
        self, padded_length: int, is_cpu: bool, batch_seconds: int = DEFAULT_BATCH_SECONDS
    ) -> int:
        """Returns the number of inputs of `padded_length` that one CPU or accelerator processes at a time.

        An accelerator's batch is proportional to `batch_seconds`. A function that takes one input at the default
        does so at every setting.
        """
        default_size = 1 if is_cpu else self.accelerator_batch_length // padded_length
        return max(1, default_size * batch_seconds // DEFAULT_BATCH_SECONDS) if default_size > 1 else 1


class BucketedRunner:
    """Groups inputs by padded length, runs each group in batches, and returns the outputs in the inputs' order.

    At most two batches of one call are on the devices at a time.

    Args:
        compile_program: Returns the program for batches with the shapes and types of the one that it is given.
        buckets: The padded lengths.
        device_count: The number of devices that share each batch.
        is_cpu: Whether the devices are CPUs.
        batch_seconds: Scales the batches of an accelerator, as for `Buckets.get_device_batch_size`.
    """

    def __init__(
        self,
        compile_program: Callable[[Batch], Program],
        buckets: Buckets,
        device_count: int,
        is_cpu: bool,
        batch_seconds: int = DEFAULT_BATCH_SECONDS,
    ) -> None:
        self._compile_program = compile_program
        self._buckets = buckets
        self._device_count = device_count
        self._is_cpu = is_cpu
        self._batch_seconds = batch_seconds
        self._programs: dict[_Signature, Program] = {}
        self._compilation_lock = threading.Lock()

    def __call__(self, items: Sequence[BatchItem]) -> list[Any]:
        """Returns a pytree of NumPy arrays, still padded, for each of `items`."""
        indices_by_length = collections.defaultdict(list)
        for index, item in enumerate(items):
            indices_by_length[self._buckets.get_padded_length(item.length, self._is_cpu)].append(index)
        if not self._is_cpu:  # The host's cores are free to compile all new lengths in parallel.
            self.compile_programs([items[indices[0]] for indices in indices_by_length.values()])

        results: list[Any] = [None] * len(items)

        def store_results(indices: list[int], output: Any) -> None:
            leaves, structure = jax.tree.flatten(jax.device_get(output))
            for index, rows in zip(indices, zip(*leaves, strict=True), strict=False):
                results[index] = jax.tree.unflatten(structure, rows)

        pending: collections.deque[tuple[list[int], Any]] = collections.deque()
        for padded_length, bucket_indices in indices_by_length.items():
            [program] = self.compile_programs([items[bucket_indices[0]]])
            batch_size = self._get_batch_size(padded_length)
            for start in range(0, len(bucket_indices), batch_size):
                indices = bucket_indices[start : start + batch_size]
                batch = _pad_batch([items[index] for index in indices], batch_size, padded_length)
                pending.append((indices, program(batch)))
                if len(pending) >= _MAX_PENDING_BATCHES:
                    store_results(*pending.popleft())
        while pending:
            store_results(*pending.popleft())
        return results

    def compile_programs(self, items: Sequence[BatchItem]) -> list[Program]:
        """Returns the program for inputs like each of `items`. The missing ones are compiled in parallel."""
        signatures = list(map(self._get_signature, items))
        with self._compilation_lock:
            missing = {
                signature: item
                for signature, item in zip(signatures, items, strict=True)
                if signature not in self._programs
            }
            map_items = parallel_map if len(missing) > 1 else map
            self._programs.update(zip(missing, map_items(self._compile_for_item, missing.values()), strict=True))
        return [self._programs[signature] for signature in signatures]

    def _compile_for_item(self, item: BatchItem) -> Program:
        padded_length = self._buckets.get_padded_length(item.length, self._is_cpu)
        with _COMPILATION_SLOTS:
            return self._compile_program(_pad_batch([item], self._get_batch_size(padded_length), padded_length))

    def _get_batch_size(self, padded_length: int) -> int:
        return self._device_count * self._buckets.get_device_batch_size(
            padded_length, self._is_cpu, self._batch_seconds
        )

    def _get_signature(self, item: BatchItem) -> _Signature:
        """Returns the padded length of `item`, and the other dimensions and the type of each of its arrays."""
        sequences = [(array.shape[1:], array.dtype) for array in item.sequences]
        constants = [(array.shape, array.dtype) for array in item.constants]
        return self._buckets.get_padded_length(item.length, self._is_cpu), (*sequences, *constants)


@functools.cache
def _list_padded_lengths(min_length: int, lengths_per_octave: int) -> list[int]:
    step = min_length // _LENGTH_STEPS
    exponents = (index / lengths_per_octave for index in range(_MAX_OCTAVES * lengths_per_octave))
    return [step * math.ceil(_LENGTH_STEPS * 2**exponent) for exponent in exponents]


def _pad_batch(items: Sequence[BatchItem], batch_size: int, padded_length: int) -> Batch:
    """Returns `(lengths, *sequences, *constants)`, in which the entries past `items` are zeros of length 0."""

    def stack_padded(arrays: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        stacked = np.zeros((batch_size, *shape), arrays[0].dtype)
        for index, array in enumerate(arrays):
            stacked[index, : len(array)] = array
        return stacked

    lengths = np.zeros(batch_size, np.int32)
    lengths[: len(items)] = [item.length for item in items]
    batch: list[np.ndarray] = [lengths]
    for arrays in zip(*(item.sequences for item in items), strict=True):
        batch.append(stack_padded(arrays, (padded_length, *arrays[0].shape[1:])))
    for arrays in zip(*(item.constants for item in items), strict=True):
        batch.append(stack_padded(arrays, arrays[0].shape))
    return tuple(batch)
