"""Counts a training step's floating-point operations, and knows the peak rate of common accelerators.

XLA's own cost analysis counts the body of a loop once, so the count comes from the jaxpr.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend import core

from vpjax.training.optimization import Tree, Update
from vpjax.training.sharding import STOP_SIGNAL_KEY, TrainingMesh

_A100_PEAKS = {"bfloat16": 312, "float32": 19.5}
_HOPPER_SXM_PEAKS = {"bfloat16": 989.4, "float32": 66.9}
# TFLOP/s of one JAX device without sparsity, by `device_kind`. Training's float32 doesn't use TF32 tensor cores.
_PEAK_TERAFLOPS: dict[str, dict[str, float]] = {
    "NVIDIA A100-SXM4-40GB": _A100_PEAKS,
    "NVIDIA A100-SXM4-80GB": _A100_PEAKS,
    "NVIDIA A100-PCIE-40GB": _A100_PEAKS,
    "NVIDIA A100 80GB PCIe": _A100_PEAKS,
    "NVIDIA H100 PCIe": {"bfloat16": 756, "float32": 51.2},
    "NVIDIA H100 80GB HBM3": _HOPPER_SXM_PEAKS,
    "NVIDIA H200": _HOPPER_SXM_PEAKS,
    "NVIDIA B200": {"bfloat16": 2250, "float32": 75},
    "TPU v4": {"bfloat16": 275},
    "TPU v5 lite": {"bfloat16": 197},
    "TPU v5e": {"bfloat16": 197},
    "TPU v5": {"bfloat16": 459},
    "TPU v5p": {"bfloat16": 459},
    "TPU v6 lite": {"bfloat16": 920},
    "TPU v6e": {"bfloat16": 920},
}
# cuDNN's fused attention does this many matrix products, each of [queries, keys, head size] for every head.
_ATTENTION_PRODUCT_COUNTS = {"dot_product_attention_fwd_wrapper": 2, "dot_product_attention_bwd_wrapper": 4}


class StepFlopCounter:
    """Counts the operations of a training step, once for each shape of batch.

    Attributes:
        peak_flop_rate: The FLOP/s of the whole mesh in its dtype, or None for unknown hardware.
    """

    def __init__(self, update: Update, abstract_state: Tree, mesh: TrainingMesh) -> None:
        """Takes the task's `update`, the `abstract_state` that it is called with, and the `mesh` that it runs on."""
        device_kinds = [device.device_kind for device in mesh.jax_mesh.devices.flat]
        self.peak_flop_rate = get_peak_flop_rate(device_kinds, mesh.dtype)
        self._train_step = mesh.jit_train_step(update, abstract_state, seed=0)
        self._abstract_state = abstract_state
        self._mesh = mesh
        self._counts: dict[tuple, float] = {}

    def count(self, local_batch: Tree) -> float:
        """Returns all hosts' operations in the step on `local_batch`, or NaN if the count or the peak is unknown."""
        if not self.peak_flop_rate:
            return math.nan
        shapes = tuple(array.shape for array in local_batch.values())
        if shapes not in self._counts:
            stop_signals = np.zeros(local_batch["is_valid"].shape, np.int32)
            batch = jax.tree.map(self._get_global_shape, local_batch | {STOP_SIGNAL_KEY: stop_signals})
            platform = "cuda" if self._mesh.platform == "gpu" else self._mesh.platform  # only NVIDIA's peaks are known
            self._counts[shapes] = count_flops(self._train_step, self._abstract_state, batch, 1, platform=platform)
        return self._counts[shapes]

    def _get_global_shape(self, array: np.ndarray) -> jax.ShapeDtypeStruct:
        microbatch_count, local_row_count, *row_shape = array.shape
        row_count = local_row_count // len(self._mesh.jax_mesh.local_devices) * self._mesh.device_count
        shape = (microbatch_count, row_count, *row_shape)
        dtype = jax.dtypes.canonicalize_dtype(array.dtype)
        return jax.ShapeDtypeStruct(shape, dtype, sharding=self._mesh.make_sharding(axis=1))


def get_peak_flop_rate(device_kinds: list[str], dtype: np.dtype) -> float | None:
    """Returns the total peak FLOP/s in `dtype` of devices of `device_kinds`, or None if any is unknown."""
    peaks = [_PEAK_TERAFLOPS.get(kind, {}).get(dtype.name, 0) for kind in device_kinds]
    return 1e12 * sum(peaks) if all(peaks) else None


def count_flops(function: Callable[..., Any], *arguments: Any, platform: str) -> float:
    """Returns the operations in the matrix products and convolutions of one call, over all devices.

    Args:
        function: The function to trace. It is not run.
        arguments: Its arguments, as arrays or `jax.ShapeDtypeStruct`s.
        platform: Selects the branch of each `lax.platform_dependent`, such as `cuda` or `tpu`.

    Returns:
        The count, with 2 for each multiply-add, or NaN if it depends on the values of the arguments.
    """
    return _count_jaxpr(jax.make_jaxpr(function)(*arguments).jaxpr, platform)


def _count_jaxpr(jaxpr: Any, platform: str) -> float:
    return sum(_count_equation(equation, platform) for equation in jaxpr.eqns)


def _count_equation(equation: Any, platform: str) -> float:
    name = equation.primitive.name
    params = equation.params
    if name == "dot_general":
        (contracted_axes, _), _ = params["dimension_numbers"]
        contracted_size = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted_axes)
        return 2 * equation.outvars[0].aval.size * contracted_size
    if name == "conv_general_dilated":
        kernel = equation.invars[1].aval
        products_per_output = kernel.size / kernel.shape[params["dimension_numbers"].rhs_spec[0]]
        # A transposed convolution inserts zeros into its input, which need no operations.
        return 2 * equation.outvars[0].aval.size * products_per_output / math.prod(params["lhs_dilation"])
    if name in _ATTENTION_PRODUCT_COUNTS:
        query, key = (variable.aval for variable in equation.invars[:2])  # [batch, time, heads, head size]
        return 2 * _ATTENTION_PRODUCT_COUNTS[name] * query.size * key.shape[1]

    counts = [_count_jaxpr(jaxpr, platform) for jaxpr in core.jaxprs_in_params(params)]
    if name == "scan":
        return params["length"] * sum(counts)
    if name == "shard_map":
        return math.prod(params["mesh"].shape[axis] for axis in params["newly_manual_axes"]) * sum(counts)
    if name == "cond":
        for platforms, count in zip(params.get("branches_platforms", ()), counts, strict=False):
            if platforms is None or platform in platforms:
                return count
        return counts[0] if len(set(counts)) == 1 else math.nan
    if name in ("while", "pallas_call") and any(counts):
        return math.nan
    return sum(counts)
