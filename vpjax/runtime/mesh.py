"""The device mesh that inference and training share, and data-parallel inference on it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from vpjax.runtime import bucketing, compilation
from vpjax.runtime.precision import get_compute_dtype, get_matmul_precision_context, resolve_precision

_DATA_AXIS = "data"
_CPU_PREFETCH_SECONDS = 32
_ACCELERATOR_PREFETCH_BATCHES = 8


class DeviceMesh:
    """A one-axis mesh of devices for data parallelism, and the precision that models run in on it.

    Args:
        precision: `auto`, `float32`, `bfloat16` or `int8`, as for `resolve_precision`.
        devices: The devices, in the order of a batch's rows. At least one must belong to this process.

    Attributes:
        jax_mesh: The mesh.
        device_count: Its size.
        platform: The devices' platform, such as `cpu`.
        precision: The resolved precision, which is never `auto`.
        dtype: The operands' type in floating-point products.
        replicated_sharding: The sharding that copies an array to every device.
    """

    def __init__(self, precision: str, devices: Sequence[Any]) -> None:
        self.jax_mesh = Mesh(np.array(devices), (_DATA_AXIS,), axis_types=(AxisType.Auto,))
        self.device_count = len(devices)
        local_device = self.jax_mesh.local_devices[0]
        self.platform = local_device.platform
        self.precision = resolve_precision(precision, local_device)
        self.dtype = get_compute_dtype("float32" if self.precision == "int8" else self.precision)
        self.replicated_sharding = NamedSharding(self.jax_mesh, PartitionSpec())

    def make_sharding(self, axis: int) -> NamedSharding:
        """Returns the sharding that splits an array along `axis` over the devices."""
        return NamedSharding(self.jax_mesh, PartitionSpec(*[None] * axis, _DATA_AXIS))

    def replicate_variables(self, variables: Any) -> Any:
        """Copies the pytree `variables` to every device."""
        return jax.device_put(variables, self.replicated_sharding)

    def apply_matmul_precision(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """Wraps `function`, so that its matrix products don't round operands of type `dtype`."""

        @functools.wraps(function)
        def call_with_precision(*arguments: Any) -> Any:
            with get_matmul_precision_context(self.dtype, self.jax_mesh):
                return function(*arguments)

        return call_with_precision


class InferenceRuntime(DeviceMesh):
    """A mesh of local devices that runs models on lists of inputs.

    Creating one turns on JAX's persistent compilation cache.

    Args:
        precision: `auto`, `float32`, `bfloat16` or `int8`, as for `resolve_precision`.
        devices: The devices to use. The default is all local ones.
        batch_seconds: The seconds of audio in one accelerator's ASR batch. Other networks' batches are proportional.

    Attributes:
        on_cpu: Whether the devices are CPUs.
        use_int8: Whether models that have an int8 form should use it.
    """

    def __init__(
        self,
        precision: str = "auto",
        devices: Sequence[Any] | None = None,
        batch_seconds: int = bucketing.DEFAULT_BATCH_SECONDS,
    ) -> None:
        compilation.enable_compilation_cache()
        super().__init__(precision, devices or jax.local_devices())
        self.on_cpu = self.platform == "cpu"
        self.use_int8 = self.precision == "int8"
        self._batch_seconds = batch_seconds

    @property
    def prefetch_seconds(self) -> int:
        """How many seconds of audio to gather at a time, so that batches of similar lengths fill up."""
        return self.device_count * (
            _CPU_PREFETCH_SECONDS if self.on_cpu else _ACCELERATOR_PREFETCH_BATCHES * self._batch_seconds
        )

    def jit_sharded_function(self, function: Callable[..., Any]) -> Any:
        """Returns a jitted function of `(variables, batch)` that calls `function(variables, *batch)` on each device.

        Every device receives `variables` whole, and its own rows of each array in `batch`.
        """

        @functools.wraps(function)
        def run_shard(variables: Any, batch: tuple[Any, ...]) -> Any:
            return function(variables, *batch)

        batch_spec = self.make_sharding(axis=0).spec
        sharded_function = jax.shard_map(
            self.apply_matmul_precision(run_shard),
            mesh=self.jax_mesh,
            in_specs=(self.replicated_sharding.spec, batch_spec),
            out_specs=batch_spec,
            check_vma=False,
        )
        return jax.jit(sharded_function)

    def build_batched_function(
        self, function: Callable[..., Any], variables: Any, buckets: bucketing.Buckets, cache_key: object = None
    ) -> Callable[[Sequence[bucketing.BatchItem]], list[Any]]:
        """Wraps a function of padded batches, so that it takes a list of inputs of any lengths.

        An input's padded length and batch size depend only on its own length, so its result does not depend on the
        other inputs.

        Args:
            function: Called as `function(variables, lengths, *sequences, *constants)` on each device's part of a batch.
            variables: A pytree that every device receives whole.
            buckets: The lengths that inputs are padded to.
            cache_key: A value whose `repr` describes everything that `function` closes over. If it is given, traced
                programs are cached on disk.

        Returns:
            A function that returns the padded output of each input, as NumPy arrays.
        """
        batch_sharding = self.make_sharding(axis=0)
        jitted_function = self.jit_sharded_function(function)
        trace_key = (function.__qualname__, cache_key, self.dtype.name, self.platform, self.device_count)

        def compile_program(arrays: bucketing.Batch) -> bucketing.Program:
            batch = jax.device_put(arrays, batch_sharding)
            traced_function = jitted_function
            if cache_key is not None:
                traced_function = compilation.load_or_trace_function(jitted_function, trace_key, variables, batch)
            executable = traced_function.lower(variables, batch).compile()
            return lambda arrays: executable(variables, jax.device_put(arrays, batch_sharding))

        return bucketing.BucketedRunner(compile_program, buckets, self.device_count, self.on_cpu, self._batch_seconds)
