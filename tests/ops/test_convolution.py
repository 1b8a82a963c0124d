"""The convolutions against NumPy and SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import signal

from vpjax import ops


@pytest.mark.parametrize(
    ("kernel_size", "dilation", "length"),
    [(3, 1, 9), (3, 3, 110), (5, 1, 65), (7, 1, 1), (7, 3, 100), (9, 1, 30), (11, 5, 221), (13, 1, 40), (15, 2, 64)],
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 1e-2)])
def test_conv1d_matches_the_definition(kernel_size, dilation, length, dtype, tolerance):
    rng = np.random.default_rng(kernel_size)
    x = rng.normal(size=(2, length, 128)).astype("f")
    kernel = rng.normal(size=(kernel_size, 128, 32)).astype("f")
    padding = dilation * (kernel_size // 2)
    padded = np.pad(x, ((0, 0), (padding, padding), (0, 0)))
    expected = sum(padded[:, tap * dilation : tap * dilation + length] @ kernel[tap] for tap in range(kernel_size))
    error = ops.conv1d(x, kernel, dilation=dilation, padding=padding, dtype=dtype) - expected
    assert np.linalg.norm(error) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize(("kernel_size", "stride", "padding"), [(12, 6, 3), (3, 2, 1), (1, 1, 0), (7, 1, 0)])
def test_strided_conv1d_matches_scipy(kernel_size, stride, padding):
    rng = np.random.default_rng(kernel_size)
    x = rng.normal(size=(41, 3)).astype("f")
    kernel = rng.normal(size=(kernel_size, 3)).astype("f")
    expected = signal.correlate(np.pad(x, ((padding, padding), (0, 0))), kernel, "valid")[::stride]
    [output] = ops.conv1d(x[None], kernel[..., None], stride=stride, padding=padding)
    np.testing.assert_allclose(output, expected, atol=1e-5)


@pytest.mark.parametrize(("kernel_size", "stride"), [(12, 6), (11, 5), (4, 4)])
def test_conv_transpose1d_matches_scipy(kernel_size, stride):
    rng = np.random.default_rng(0)
    x = rng.normal(size=17).astype("f")
    kernel = rng.normal(size=kernel_size).astype("f")
    expected = signal.upfirdn(kernel, x, up=stride)[(kernel_size - stride) // 2 :][: len(x) * stride]
    output = ops.conv_transpose1d(x[None, :, None], kernel[:, None, None], stride=stride)
    np.testing.assert_allclose(output.ravel(), expected, atol=1e-5)


@pytest.mark.parametrize(("kernel_size", "dilation", "stride"), [(3, 2, 1), (5, 1, 3), (4, 1, 2), (3, 3, 2), (2, 1, 4)])
def test_gradient_of_extract_windows_is_its_transpose(kernel_size, dilation, stride):
    rng = np.random.default_rng(0)
    channels = 3
    x = rng.normal(size=(2, 23, channels)).astype("f")
    windows, backward = jax.vjp(
        lambda x: ops.extract_windows(x, kernel_size=kernel_size, dilation=dilation, stride=stride), x
    )
    cotangent = rng.normal(size=windows.shape).astype("f")
    expected = np.zeros_like(x)
    for window, tap in np.ndindex(windows.shape[1], kernel_size):
        expected[:, window * stride + tap * dilation] += cotangent[:, window, channels * tap : channels * (tap + 1)]
    np.testing.assert_allclose(backward(cotangent)[0], expected, atol=1e-6)
