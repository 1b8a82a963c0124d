"""The arguments of cuDNN's attention. XLA's implementation replaces the kernel, which needs a GPU."""

import functools
import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType

from vpjax.ops import attention

RNG = np.random.default_rng(0)
QUERY, KEY, VALUE = (RNG.standard_normal((3, length, 2, 8), np.float32) for length in (5, 7, 7))
KEY_LENGTHS = np.array([7, 3, 0])
MESH = jax.make_mesh((1,), ("data",), (AxisType.Auto,), devices=jax.devices()[:1])


@pytest.fixture
def kernel_calls(monkeypatch):
    """The query and key lengths of each call that asks for cuDNN."""
    calls = []
    attend = jax.nn.dot_product_attention

    def record_call(query, key, *arguments, implementation=None, **options):
        if implementation == "cudnn":
            calls.append((query.shape[1], key.shape[1]))
        return attend(query, key, *arguments, **options)

    monkeypatch.setattr(jax.nn, "dot_product_attention", record_call)
    monkeypatch.setattr(attention, "_has_flash_attention_kernel", lambda: True)
    return calls


def attend_on_accelerator(bias, dtype=jnp.bfloat16):
    attend = functools.partial(inspect.unwrap(attention._compute_attention), scale=0.3, dtype=dtype)
    return jax.jit(attend)(QUERY, KEY, VALUE, KEY_LENGTHS, bias)


@pytest.mark.parametrize("bias_shape", [None, (), (5, 7), (2, 5, 7)])
def test_training_pads_to_even_lengths_and_keeps_the_result(bias_shape, kernel_calls):
    bias = None if bias_shape is None else np.random.default_rng(1).standard_normal(bias_shape, np.float32)
    expected = attend_on_accelerator(bias)
    assert kernel_calls == []  # as in inference
    with jax.set_mesh(MESH):
        actual = attend_on_accelerator(bias)
    assert kernel_calls == [(6, 8)]
    np.testing.assert_allclose(actual[:2], expected[:2], atol=0.03)
    assert np.isfinite(actual).all()


@pytest.mark.parametrize(("bias", "dtype"), [(np.zeros((3, 2, 5, 7), np.float32), jnp.bfloat16), (None, jnp.float32)])
def test_bias_per_row_or_float32_uses_xla(bias, dtype, kernel_calls):
    with jax.set_mesh(MESH):
        attend_on_accelerator(bias, dtype)
    assert kernel_calls == []
