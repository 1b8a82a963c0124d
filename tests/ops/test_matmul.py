"""Products with bfloat16 operands."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vpjax import ops


@pytest.mark.parametrize(
    ("operation", "shapes"),
    [
        (ops.linear, [(2, 3, 8), (5, 8)]),
        (ops.linear, [(1, 1, 300), (200, 300)]),
        (ops.linear, [(4, 200, 1), (200, 1)]),
        (ops.linear, [(4, 200, 300), (1, 300)]),
        (ops.linear, [(4, 200, 300), (200, 300)]),
        (functools.partial(ops.conv1d, stride=2, dilation=2, padding=1), [(2, 200, 64), (3, 64, 96)]),
        (functools.partial(ops.conv1d, dilation=3, padding=9), [(2, 200, 64), (7, 64, 96)]),
        (functools.partial(ops.mixed_precision_einsum, "bhqk,bkhd->bqhd"), [(6, 4, 50, 60), (6, 60, 4, 32)]),
    ],
)
def test_bfloat16_gradients_are_close_to_float32_gradients(operation, shapes):
    operands = [np.random.default_rng(seed).normal(size=shape).astype("f") for seed, shape in enumerate(shapes)]

    def compute_gradients(dtype):
        return jax.jit(jax.grad(lambda operands: jnp.square(operation(*operands, dtype=dtype)).sum()))(operands)

    for gradient, expected in zip(compute_gradients(jnp.bfloat16), compute_gradients(jnp.float32), strict=True):
        assert gradient.dtype == np.float32
        assert np.linalg.norm(gradient - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
def test_only_a_cpu_transposes_the_bfloat16_cotangent_as_integers(platform):
    gradient = jax.jit(jax.grad(lambda kernel, x: ops.linear(x, kernel, dtype=jnp.bfloat16).sum()))
    traced = gradient.trace(np.ones((16, 8), "f"), np.ones((3, 8), "f"))
    text = traced.lower(lowering_platforms=(platform,)).as_text()
    assert ("stablehlo.bitcast_convert" in text) == (platform == "cpu")
