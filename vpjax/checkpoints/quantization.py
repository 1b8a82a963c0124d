"""Quantizes the kernels of imported layers to int8."""

import jax
import numpy as np

from vpjax.checkpoints.strict_importer import Variables
from vpjax.models.layers import DERIVED_COLLECTION
from vpjax.ops.cpu.quantization import MAX_ROTATION_SIZE, quantize_int8


def quantize_layer(flat_variables: Variables, layer: str) -> None:
    """Replaces the kernel of the `Dense` layer at the path `layer` with an int8 one, and adds its scales.

    Args:
        flat_variables: Variables whose keys are paths, such as `params/head/kernel`. They are changed in place.
        layer: A path without the collection, such as `head`.
    """
    kernel_path = f"params/{layer}/kernel"
    kernel = flat_variables[kernel_path]
    # Columns past a multiple of the rotation's size stay in float32, as they would force a smaller rotation.
    float_count = kernel.shape[-1] % MAX_ROTATION_SIZE if kernel.shape[-1] > MAX_ROTATION_SIZE else 0
    if float_count:
        kernel, flat_variables[f"{DERIVED_COLLECTION}/{layer}/float_columns"] = np.split(kernel, [-float_count], -1)
    flat_variables[kernel_path], flat_variables[f"{DERIVED_COLLECTION}/{layer}/steps"] = _quantize_kernel(kernel)


def quantize_conv_layer(flat_variables: Variables, layer: str) -> None:
    """Like `quantize_layer`, for a `Conv` layer."""
    kernel_path = f"params/{layer}/kernel"
    kernel = flat_variables[kernel_path]
    flat_variables[kernel_path] = kernel.swapaxes(1, 2).reshape(-1, kernel.shape[1])
    quantize_layer(flat_variables, layer)


def quantize_lstm_layer(flat_variables: Variables, layer: str) -> None:
    """Like `quantize_layer`, for the input kernel of a `BiLSTM` layer. The recurrence stays in float32."""
    kernel_path = f"params/{layer}/input_kernel"
    flat_variables[kernel_path], scales = _quantize_kernel(flat_variables[kernel_path])
    flat_variables[f"{DERIVED_COLLECTION}/{layer}/steps"] = scales.reshape(-1, 1)


def _quantize_kernel(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, scales = jax.jit(quantize_int8)(kernel)
    return np.asarray(values), np.asarray(scales)
