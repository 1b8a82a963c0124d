"""The devices of all hosts as one mesh, over which each batch, and optionally the training state, is sharded."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils

from vpjax.errors import UsageError
from vpjax.runtime.mesh import DeviceMesh
from vpjax.training.optimization import Tree, Update
from vpjax.training.out_of_memory import explain_out_of_memory
from vpjax.training.row_stacking import stack_rows

STOP_SIGNAL_KEY = "stop_signal"
_MIN_SHARDED_ELEMENTS = 1 << 12
_BATCH_SETTINGS = "batch_size (batch_seconds, for an ASR model)"


@dataclasses.dataclass(frozen=True)
class Batch[Item]:
    """A batch that is not loaded yet. It is the same on every host, and each host loads only its rows.

    Attributes:
        items: One item for each row, such as an example or a crop.
        load_row: Returns an item's arrays by name. For None, it returns a padding row with the same shapes.
        padded_size: The row count to pad to, so that a short batch needs no new compilation.
        audio_seconds: The duration of the audio in all rows, without padding, for the throughput metric.
    """

    items: Sequence[Item]
    load_row: Callable[[Item | None], dict[str, Any]]
    padded_size: int | None = None
    audio_seconds: float | None = None


def split_into_batches[Item](
    items: Sequence[Item], load_row: Callable[[Item | None], dict[str, Any]], batch_size: int
) -> list[Batch[Item]]:
    """Returns `items` in order, in batches that are padded to `batch_size` and loaded by `load_row`."""
    starts = range(0, len(items), batch_size)
    return [Batch(items[start : start + batch_size], load_row, batch_size) for start in starts]


class TrainingMesh(DeviceMesh):
    """Runs data-parallel computations on every device of every host."""

    def __init__(
        self, precision: str, shard_state: bool = False, devices: Sequence[Any] | None = None, thread_count: int = 1
    ) -> None:
        """Takes the config's `precision` and `shard_state`, and the `devices` to use, by default all.

        `thread_count` is the number of threads that load rows.
        """
        ordered_devices = sorted(devices or jax.devices(), key=lambda device: device.process_index)
        super().__init__(precision, ordered_devices)
        self.thread_count = thread_count
        self._shard_state = shard_state
        self._is_local_device = np.array([device.process_index == jax.process_index() for device in ordered_devices])
        self._jit_replicated = functools.cache(
            lambda function: self._jit_function(function, out_shardings=self.replicated_sharding)
        )

    def connect_devices(self) -> None:
        """Runs a collective over all devices. Call it on every host, just after they have synchronized.

        On CPUs, the first collective over a set of devices fails unless all hosts reach it within 30 s. They may
        reach the first step much further apart, as when only one of them has it in its compilation cache.
        """
        if jax.process_count() > 1:
            local_rows = np.zeros(self._is_local_device.sum(), np.float32)
            self.is_finite(jax.make_array_from_process_local_data(self.make_sharding(axis=0), local_rows))

    def load_local_batch(self, batch: Batch, microbatch_count: int = 1, thread_count: int | None = None) -> Tree:
        """Loads this host's rows of a batch.

        Args:
            batch: The global batch.
            microbatch_count: The number of gradient accumulation steps. An item's microbatch doesn't depend on the
                devices.
            thread_count: The number of threads that load the rows. The default is the mesh's.

        Returns:
            NumPy arrays of shape [microbatch_count, local rows, ...]. `is_valid` is false in the padding rows.
        """
        item_count = len(batch.items)
        microbatch_size = math.ceil((batch.padded_size or item_count) / microbatch_count)
        rows_per_device = math.ceil(microbatch_size / self.device_count)
        local_rows = np.flatnonzero(self._is_local_device.repeat(rows_per_device))
        item_indices = np.arange(microbatch_count)[:, None] * microbatch_size + local_rows
        is_valid = (local_rows < microbatch_size) & (item_indices < item_count)
        items = [
            batch.items[index] if is_item else None
            for index, is_item in zip(item_indices.ravel().tolist(), is_valid.flat, strict=True)
        ]
        rows = stack_rows(batch.load_row, items, thread_count or self.thread_count)
        arrays = {name: array.reshape(*is_valid.shape, *array.shape[1:]) for name, array in rows.items()}
        return arrays | {"is_valid": is_valid}

    def get_abstract_state(self, create_state: Callable[[], Tree]) -> Tree:
        """Returns the shape, dtype and sharding of each array that `create_state` would return."""

        def add_sharding(leaf: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
            divisible_axes = [axis for axis, size in enumerate(leaf.shape) if size % self.device_count == 0]
            sharding = self.replicated_sharding
            if self._shard_state and divisible_axes and leaf.size >= _MIN_SHARDED_ELEMENTS:
                sharding = self.make_sharding(axis=max(divisible_axes, key=lambda axis: leaf.shape[axis]))
            return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding)

        return jax.tree.map(add_sharding, jax.eval_shape(create_state))

    def create_state(self, create_state: Callable[[], Tree], abstract_state: Tree) -> Tree:
        """Runs `create_state` on the devices, with the output shardings of `abstract_state`."""
        jitted_function = self._jit_function(create_state, out_shardings=_get_shardings(abstract_state))
        remedy = "Use more devices" if self._shard_state else "Use several devices with shard_state=true"
        with explain_out_of_memory("The training state", f"{remedy}, or a smaller network."):
            return jax.block_until_ready(jitted_function())

    def jit_train_step(self, update: Update, abstract_state: Tree, seed: int) -> Any:
        """Returns the jitted form of `make_train_step`'s function, which takes `(state, global_batch, step)`."""

        def train_step(state: Tree, batch: Tree, step: jax.Array) -> tuple[Tree, Tree]:
            key = jax.random.fold_in(jax.random.key(seed), step)
            state, metrics = update(state, batch, key, step)
            return state, metrics | {STOP_SIGNAL_KEY: batch[STOP_SIGNAL_KEY].max()}

        output_shardings = (_get_shardings(abstract_state), self.replicated_sharding)
        return self._jit_function(train_step, donate_argnums=0, out_shardings=output_shardings)

    def make_train_step(
        self, update: Update, abstract_state: Tree, seed: int
    ) -> Callable[[Tree, Tree, int, int], tuple[Tree, Tree]]:
        """Compiles an update for the mesh.

        Args:
            update: The task's update.
            abstract_state: The result of `get_abstract_state`.
            seed: Determines each step's PRNG key, together with the step number.

        Returns:
            A function from `(state, local_batch, step, stop_signal)` to the new state and the metrics. It donates
            `state`. The metric `stop_signal` is the maximum of all hosts' arguments, so they all stop at one step.
        """
        jitted_step = self.jit_train_step(update, abstract_state, seed)
        completed_shapes = set()

        def run_step(state: Tree, local_batch: Tree, step: int, stop_signal: int) -> tuple[Tree, Tree]:
            local_batch = local_batch | {STOP_SIGNAL_KEY: np.full(local_batch["is_valid"].shape, stop_signal, np.int32)}
            shapes = tuple(array.shape for array in local_batch.values())
            with self._explain_oversized_step(*local_batch["is_valid"].shape):
                batch = jax.make_array_from_process_local_data(self.make_sharding(axis=1), local_batch)
                results = jitted_step(state, batch, step)
                if shapes not in completed_shapes:  # a failed allocation may be reported only with the results
                    jax.block_until_ready(results)
                    completed_shapes.add(shapes)
            return results

        return run_step

    def predict_items(self, function: Callable[..., Any], variables: Tree, batches: Iterable[Batch]) -> Iterator[Any]:
        """Yields each item's row of `function(variables, batch, key)` for `batches`, as NumPy arrays on every host."""
        for batch_index, batch in enumerate(batches):
            local_batch = jax.tree.map(lambda array: array[0], self.load_local_batch(batch))
            arrays = jax.make_array_from_process_local_data(self.make_sharding(axis=0), local_batch)
            key = np.array([0, batch_index], np.uint32)
            with explain_out_of_memory("A validation batch", f"Lower {_BATCH_SETTINGS}."):
                outputs = jax.device_get(self._jit_replicated(function)(variables, arrays, key))
            leaves, structure = jax.tree.flatten(outputs)
            for row_index in range(len(batch.items)):
                yield jax.tree.unflatten(structure, [leaf[row_index] for leaf in leaves])

    def gather_to_host(self, tree: Tree) -> Tree:
        """Returns the arrays of `tree`, which may be sharded, as complete NumPy arrays on every host."""
        return jax.device_get(self._jit_replicated(_return_unchanged)(tree))

    def is_finite(self, tree: Tree) -> bool:
        """Returns whether every element of every array in `tree` is finite."""
        return bool(self._jit_replicated(_are_all_finite)(tree))

    def _explain_oversized_step(self, microbatch_count: int, local_row_count: int) -> AbstractContextManager[None]:
        rows_per_device = local_row_count // self._is_local_device.sum()
        remedy = (
            f"Raise optimizer.accumulation from {microbatch_count}, which keeps the batch, or lower {_BATCH_SETTINGS}."
        )
        if self.device_count > 1 and not self._shard_state:
            remedy += " shard_state=true also saves memory."
        return explain_out_of_memory(f"A step with {rows_per_device} row(s) on each device", remedy)

    def _jit_function(self, function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        @functools.wraps(function)
        def call_on_mesh(*arguments: Any) -> Any:
            with jax.sharding.use_abstract_mesh(self.jax_mesh.abstract_mesh):  # for `vpjax.ops.partitioning`
                return function(*arguments)

        return jax.jit(self.apply_matmul_precision(call_on_mesh), **options)


def check_hosts_agree(subject: str, value: object) -> None:
    """Raises `UsageError`, naming `subject`, unless `repr(value)` is the same on every host.

    Hosts that differ would deadlock, or mix their batches.
    """
    if jax.process_count() == 1:
        return
    digest = np.frombuffer(hashlib.sha256(repr(value).encode()).digest(), np.uint8)
    digests = multihost_utils.process_allgather(digest)
    differs_from_first = (digests != digests[0]).any(axis=1)
    if differs_from_first.any():
        raise UsageError(f"Hosts 0 and {differs_from_first.argmax()} differ in their {subject}.")


def _get_shardings(abstract_state: Tree) -> Tree:
    return jax.tree.map(lambda leaf: leaf.sharding, abstract_state)


def _return_unchanged(tree: Tree) -> Tree:
    return tree


def _are_all_finite(tree: Tree) -> jax.Array:
    return jnp.stack([jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree)]).all()
