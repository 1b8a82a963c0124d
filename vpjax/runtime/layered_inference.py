"""Runs a network that is mostly a stack of equal layers, and compiles only one of those layers for each input shape."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from vpjax import ops
from vpjax.runtime import compilation
from vpjax.runtime.bucketing import BatchItem, BucketedRunner, Buckets
from vpjax.runtime.mesh import InferenceRuntime

# LLVM's default is 256 bits even on CPUs with AVX-512. Other CPUs use their widest vectors.
_CPU_COMPILER_OPTIONS = {"xla_cpu_prefer_vector_width": 512}


@dataclasses.dataclass(frozen=True)
class LayeredNetwork:
    """A network in three parts. A hidden state is `[B, T, C]`, and `frame_counts` holds its `[B]` valid frames.

    Attributes:
        embed: Maps `(variables, lengths, *sequences)` to hidden state 0 and `frame_counts`.
        apply_layer: Maps `(one layer's variables, hidden state, frame_counts)` to the next hidden state.
        compute_outputs: Maps `(variables, hidden states, frame_counts)` to a pytree of arrays with a batch axis.
        state_indices: The hidden states that `compute_outputs` receives. No later layer runs.
        layer_paths: The path of each layer's variables within each collection, such as `encoder/block_0`.
    """

    embed: Callable[..., tuple[jax.Array, jax.Array]]
    apply_layer: Callable[[Any, jax.Array, jax.Array], Any]
    compute_outputs: Callable[[Any, list[jax.Array], jax.Array], Any]
    state_indices: Sequence[int]
    layer_paths: Sequence[str]


def build_layered_function(
    runtime: InferenceRuntime, network: LayeredNetwork, variables: Any, buckets: Buckets, cache_key: object
) -> Callable[[Sequence[BatchItem]], list[Any]]:
    """Like `InferenceRuntime.build_batched_function`, but a new padded length takes far less time to compile and load.

    An accelerator runs one program, which scans the layers. On a CPU, the host launches one program for each layer.

    Args:
        runtime: The devices.
        network: The functions to run.
        variables: The whole network's Flax variables, on the devices.
        buckets: The lengths that inputs are padded to.
        cache_key: A value whose `repr` describes everything that the functions close over.
    """
    outer_variables, layer_variables = _split_variables(variables, network.layer_paths)
    layer_variables = layer_variables[: max(network.state_indices)]
    if not runtime.on_cpu:
        function = _compose_parts(network)
        cache_key = (cache_key, tuple(network.state_indices))
        return runtime.build_batched_function(function, (outer_variables, layer_variables), buckets, cache_key)

    embed, apply_layer, compute_outputs = (
        _CpuProgram(runtime, part, cache_key) for part in (network.embed, network.apply_layer, network.compute_outputs)
    )

    def launch_batch(arrays: tuple[np.ndarray, ...]) -> Any:
        x, frame_counts = embed(outer_variables, *jax.device_put(arrays, runtime.make_sharding(axis=0)))
        states = {0: x}
        for index, variables in enumerate(layer_variables, start=1):
            x = apply_layer(variables, x, frame_counts)
            if index in network.state_indices:
                states[index] = x
        return compute_outputs(outer_variables, [states[index] for index in network.state_indices], frame_counts)

    # Each part is compiled at its first call, since its input is the result of the part before it.
    return BucketedRunner(lambda _: launch_batch, buckets, runtime.device_count, is_cpu=True)


class _CpuProgram:
    """Runs `function(variables, *batch)` on each device's part of a batch, with one cached trace for each shape."""

    def __init__(self, runtime: InferenceRuntime, function: Callable[..., Any], cache_key: object) -> None:
        self._function = runtime.jit_sharded_function(function)
        self._trace_key = (function.__qualname__, cache_key, runtime.dtype.name, runtime.device_count)
        self._programs_by_shapes: dict[tuple[tuple[int, ...], ...], Callable[..., Any]] = {}

    def __call__(self, variables: Any, *batch: Any) -> Any:
        shapes = tuple(array.shape for array in jax.tree.leaves(batch))
        if shapes not in self._programs_by_shapes:
            program = compilation.load_or_trace_function(self._function, self._trace_key, variables, batch)
            self._programs_by_shapes[shapes] = jax.jit(program, compiler_options=_CPU_COMPILER_OPTIONS)
        return self._programs_by_shapes[shapes](variables, batch)


def _compose_parts(network: LayeredNetwork) -> Callable[..., Any]:
    """Returns the whole `network` as one function of the result of `_split_variables`, and of a batch."""

    @functools.wraps(network.compute_outputs)
    def run_network(variables: tuple[Any, list[Any]], *batch: jax.Array) -> Any:
        outer_variables, layer_variables = variables
        x, frame_counts = network.embed(outer_variables, *batch)

        def apply_layer(variables: Any, x: jax.Array) -> tuple[jax.Array, None]:
            return network.apply_layer(variables, x, frame_counts), None

        states = [x, *(state for state, _ in ops.apply_layers(apply_layer, layer_variables, x))]
        return network.compute_outputs(outer_variables, [states[i] for i in network.state_indices], frame_counts)

    return run_network


def _split_variables(variables: Any, layer_paths: Sequence[str]) -> tuple[Any, list[Any]]:
    """Returns the variables outside `layer_paths`, and the variables below each path as those of a top-level module."""
    outer_variables = traverse_util.flatten_dict(variables)
    layer_variables = []
    for layer_path in layer_paths:
        prefix = tuple(layer_path.split("/"))
        end = 1 + len(prefix)  # The collection's name comes first.
        keys = [key for key in outer_variables if key[1:end] == prefix]
        layer = {(key[0], *key[end:]): outer_variables.pop(key) for key in keys}
        layer_variables.append(traverse_util.unflatten_dict(layer))
    return traverse_util.unflatten_dict(outer_variables), layer_variables
