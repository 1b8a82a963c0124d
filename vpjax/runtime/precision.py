"""Resolves the `precision` setting for the hardware that a job runs on."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Literal, cast, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from vpjax.errors import UsageError

ResolvedPrecision = Literal["float32", "bfloat16", "int8"]

_MIN_BFLOAT16_COMPUTE_CAPABILITY = 8.0  # NVIDIA Ampere


def resolve_precision(precision: str, device: Any = None) -> ResolvedPrecision:
    """Returns the precision that a setting selects on this machine.

    `auto` is `bfloat16` where the hardware multiplies that faster than float32, `int8` on other CPUs with AVX-512 VNNI
    or with AVX2 alone, and otherwise `float32`. With `int8`, the default system's networks are quantized, and every
    other model runs in float32.

    Args:
        precision: `auto`, `float32`, `bfloat16` or `int8`.
        device: A `jax.Device`. The default is the first local one. Looking that up, for `auto` and `int8`, initializes
            JAX's backend, so `jax.distributed.initialize` must come first.

    Raises:
        UsageError: If `precision` is unknown, or is `int8` on an accelerator.
    """
    if precision not in ("auto", *get_args(ResolvedPrecision)):
        raise UsageError(f"precision must be auto, float32, bfloat16 or int8, got {precision!r}")
    if precision in ("float32", "bfloat16"):
        return cast(ResolvedPrecision, precision)
    if device is None:
        device = jax.local_devices()[0]
    if precision == "auto":
        return _select_fastest_precision(device)
    if device.platform != "cpu":
        raise UsageError(
            f"precision=int8 requires a CPU, but the device is a {device.platform.upper()}. "
            "Use precision=auto, or set JAX_PLATFORMS=cpu."
        )
    return "int8"


def get_compute_dtype(precision: str) -> np.dtype:
    """Returns the type that `precision` selects for the operands of floating-point products."""
    return jnp.dtype(jnp.bfloat16 if resolve_precision(precision) == "bfloat16" else jnp.float32)


def get_matmul_precision_context(dtype: np.dtype, mesh: Mesh) -> AbstractContextManager[None]:
    """Returns a context in which the devices of `mesh` multiply operands of type `dtype` without rounding them.

    Accelerators round float32 operands unless the matmul precision is `highest`. A CPU never rounds them, and there
    `highest` makes matrix-vector products, as in an LSTM, twenty times as slow.
    """
    rounds_by_default = dtype == jnp.float32 and mesh.devices.flat[0].platform != "cpu"
    return jax.default_matmul_precision("highest" if rounds_by_default else "default")


def _select_fastest_precision(device: Any) -> ResolvedPrecision:
    if device.platform == "tpu":
        return "bfloat16"
    if device.platform != "cpu":
        capability = str(getattr(device, "compute_capability", ""))  # such as "9.0", or "gfx942" on an AMD GPU
        is_nvidia = capability.replace(".", "").isdigit()
        return "bfloat16" if is_nvidia and float(capability) >= _MIN_BFLOAT16_COMPUTE_CAPABILITY else "float32"
    cpu_info = _read_cpu_info()
    # Without AMX, Intel's CPUs take a third longer for bfloat16 products than for float32 ones.
    if "amx_bf16" in cpu_info or ("avx512_bf16" in cpu_info and "GenuineIntel" not in cpu_info):
        return "bfloat16"
    if "avx512_vnni" in cpu_info:
        return "int8"  # Its products take under a third of float32's time.
    if "avx2" in cpu_info and "avx512" not in cpu_info:
        return "int8"  # With AVX2 alone, int8 products take two thirds of float32's time.
    return "float32"


def _read_cpu_info() -> str:
    """Returns Linux's description of the CPU, which lists its features, or an empty string on other systems."""
    path = Path("/proc/cpuinfo")
    return path.read_text() if path.exists() else ""
