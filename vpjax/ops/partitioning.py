"""Keeps an operation data-parallel where XLA's partitioner would gather the whole batch onto every device."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.sharding import PartitionSpec


def is_partitioned_automatically() -> bool:
    """Returns whether the code being traced is on a mesh that XLA partitions, as a training step is.

    It is false without `jax.set_mesh` or `jax.sharding.use_abstract_mesh`, and inside `jax.shard_map`.
    """
    mesh = jax.sharding.get_abstract_mesh()
    return not mesh.empty and mesh.are_all_axes_auto


def run_per_device(function: Callable[..., Array], batched_count: int = 1) -> Callable[..., Array]:
    """Wraps `function`, so that each device of an automatically partitioned mesh applies it to its own rows.

    Without such a mesh, or if its devices can't have equal numbers of rows, `function` is called as it is.

    Args:
        function: Returns `[B, ...]`, and computes each row independently. Its positional arguments are arrays, and
            its keyword arguments are static.
        batched_count: The number of leading arguments that are `[B, ...]`. Every device receives the others whole.
    """

    @functools.wraps(function)
    def call_per_device(*arrays: Any, **options: Any) -> Array:
        mesh = jax.sharding.get_abstract_mesh()
        if not is_partitioned_automatically() or mesh.size == 1 or len(arrays[0]) % mesh.size:
            return function(*arrays, **options)
        row_spec = PartitionSpec(mesh.axis_names)
        input_specs = tuple(row_spec if index < batched_count else PartitionSpec() for index in range(len(arrays)))
        local_function = functools.partial(function, **options)
        return jax.shard_map(local_function, in_specs=input_specs, out_specs=row_spec, check_vma=False)(*arrays)

    return call_per_device
