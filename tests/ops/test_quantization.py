"""Products with int8 kernels."""

import numpy as np
import pytest

from vpjax import ops
from vpjax.ops.cpu.quantization import quantize_int8

KERNEL = np.random.default_rng(0).normal(size=(48, 256)).astype("f")


def multiply_in_int8(x):
    kernel, kernel_scales = quantize_int8(KERNEL)
    return ops.linear(x, kernel, kernel_scales=kernel_scales)


@pytest.mark.parametrize("outlier_gain", [1, 30])
def test_int8_product_is_accurate_with_an_outlier_channel(outlier_gain):
    x = np.random.default_rng(1).normal(size=(2, 9, 256)).astype("f")
    x[..., 7] *= outlier_gain
    x[0] *= 1e-6
    expected = x @ KERNEL.T
    errors = np.linalg.norm(multiply_in_int8(x) - expected, axis=-1)
    assert (errors < 0.02 * np.linalg.norm(expected, axis=-1)).all()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_input_propagates_only_to_its_own_frame(value):
    x = np.zeros((3, 256), "f")
    x[0] = KERNEL[0]
    x[1, 5] = value
    output = multiply_in_int8(x)
    assert np.isfinite(output[0]).all()
    assert not np.isfinite(output[1]).any()
    assert not output[2].any()


def test_int8_kernel_without_scales_is_rejected():
    with pytest.raises(ValueError, match="kernel_scales"):
        ops.linear(np.ones((1, 256), "f"), KERNEL.astype(np.int8))
