"""Each operation's CPU implementation equals its stock one, and only a CPU gets it."""

import functools
import inspect
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vpjax import ops
from vpjax.ops import attention


class Case(NamedTuple):
    """An operation, the shapes of its floating-point inputs, and its other arguments."""

    operation: Callable
    shapes: list
    options: dict


LENGTHS = np.array([9, 4, 0])
BFLOAT16 = {"dtype": jnp.bfloat16}
CONVOLUTIONS = {
    "im2col": Case(ops.conv1d, [(2, 41, 3), (4, 3, 5)], {"stride": 3, "dilation": 2, "padding": 3}),
    "winograd": Case(ops.conv1d, [(2, 50, 32), (3, 32, 32)], {"dilation": 2}),
    "winograd_long_padding": Case(ops.conv1d, [(2, 50, 32), (7, 32, 32)], {"padding": 30}),
    "winograd_bfloat16": Case(ops.conv1d, [(2, 50, 32), (9, 32, 32)], {"dilation": 3, "padding": 12} | BFLOAT16),
    "grouped": Case(ops.conv1d, [(2, 30, 6), (7, 2, 12)], {"stride": 2, "padding": 3}),
    "dense_im2col": Case(ops.dense_conv1d, [(2, 30, 4), (6, 12)], {"stride": 2, "dilation": 3}),
    "dense_even_window_pairs": Case(ops.dense_conv1d, [(2, 18, 4), (6, 12)], {"stride": 2}),
    "dense_odd_window_pairs": Case(ops.dense_conv1d, [(2, 19, 4), (6, 12)], {"stride": 2}),
    "dense_winograd": Case(ops.dense_conv1d, [(2, 50, 32), (40, 160)], {"dilation": 2}),
    "dense_bfloat16": Case(ops.dense_conv1d, [(2, 50, 32), (40, 96)], BFLOAT16),
    "bank": Case(ops.conv1d_bank, [(2, 11, 3), [(5, 3), (5, 6), (5, 9), (5, 12)]], {}),
    "blocked_even": Case(ops.blocked_conv1d, [(2, 20, 6), (2, 9, 12)], {}),
    "blocked_odd": Case(ops.blocked_conv1d, [(2, 20, 6), (3, 10, 2)], {}),
    "transposed_even": Case(ops.conv_transpose1d, [(2, 9, 4), (12, 4, 3)], {"stride": 6}),
    "transposed_odd": Case(ops.conv_transpose1d, [(2, 9, 4), (8, 4, 3)], {"stride": 5}),
    "transposed_bfloat16": Case(ops.conv_transpose1d, [(2, 9, 16), (4, 16, 8)], {"stride": 4} | BFLOAT16),
    "depthwise": Case(ops.depthwise_conv1d, [(2, 20, 4), (9, 4), (4,)], {}),
    "depthwise_2d": Case(ops.depthwise_conv2d, [(2, 7, 6, 4), (3, 3, 4), (4,)], {"stride": 2}),
    "depthwise_2d_one_channel": Case(ops.depthwise_conv2d, [(2, 6, 7, 1), (3, 3, 4), (4,)], {"stride": 2}),
    "dense_2d": Case(ops.dense_conv2d, [(2, 4, 5, 3), (6, 27)], {"kernel_size": 3}),
}
ATTENTION_SHAPES = [(3, 5, 2, 8), (3, 9, 2, 8), (3, 9, 2, 8)]
OTHER_OPERATIONS = {
    "windows": Case(ops.extract_windows, [(2, 23, 3)], {"kernel_size": 3, "dilation": 3, "stride": 2}),
    "windows_with_gaps": Case(ops.extract_windows, [(2, 23, 3)], {"kernel_size": 2, "stride": 4}),
    "windows_of_one_tap": Case(ops.extract_windows, [(2, 23, 3)], {"kernel_size": 1, "stride": 2}),
    "sin": Case(ops.sin, [(1000,)], {}),
    "sin_squared": Case(ops.sin_squared, [(1000,)], {}),
    "long_attention": Case(ops.long_sequence_attention, ATTENTION_SHAPES, {"key_lengths": np.array([9, 4, 1])}),
    "softmax_moments": Case(ops.softmax_moments, [(3, 9, 4), (3, 9, 4)], {"lengths": LENGTHS}),
}
CASES = CONVOLUTIONS | OTHER_OPERATIONS


def make_inputs(shapes):
    rng = np.random.default_rng(0)
    return jax.tree.map(lambda shape: rng.normal(size=shape).astype("f"), shapes, is_leaf=lambda x: type(x) is tuple)


def compute_values_and_gradients(function, inputs):
    @jax.jit
    def run(inputs):
        outputs, backward = jax.vjp(function, *inputs)
        cotangents = make_inputs(jax.tree.map(jnp.shape, jax.tree.leaves(outputs)))
        return outputs, backward(jax.tree.unflatten(jax.tree.structure(outputs), cotangents))

    return jax.tree.leaves(run(inputs))


def assert_same_values_and_gradients(function, reference, inputs, dtype):
    tolerance = 2e-2 if dtype == jnp.bfloat16 else 2e-5
    with jax.default_device(jax.devices("cpu")[0]):
        results = compute_values_and_gradients(function, inputs)
        expected_results = compute_values_and_gradients(reference, inputs)
    for result, expected in zip(results, expected_results, strict=True):
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        assert np.linalg.norm(result - expected) < tolerance * np.linalg.norm(expected)


def lower_to_text(function, inputs, platform):
    return jax.jit(function).trace(*inputs).lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize("name", CASES)
def test_cpu_implementation_matches_stock_values_and_gradients(name):
    operation, shapes, options = CASES[name]
    dispatched = functools.partial(operation, **options)
    stock = functools.partial(inspect.unwrap(operation), **options)
    assert_same_values_and_gradients(dispatched, stock, make_inputs(shapes), options.get("dtype"))


@pytest.mark.parametrize(("scale", "dtype"), [(None, jnp.float32), (0.3, jnp.float32), (0.3, jnp.bfloat16)])
def test_cpu_attention_matches_stock_values_and_gradients(scale, dtype):
    def attend(implementation, query, key, value, bias):
        return implementation(query, key, value, LENGTHS, bias, scale=scale, dtype=dtype).reshape(3, 5, -1)

    dispatched = functools.partial(attend, ops.dot_product_attention)
    stock = functools.partial(attend, inspect.unwrap(attention._compute_attention))
    assert_same_values_and_gradients(dispatched, stock, make_inputs([*ATTENTION_SHAPES, (2, 5, 9)]), dtype)


@pytest.mark.parametrize("shape", [(3, 18, 7, 1), (3, 17, 8, 1)])
def test_cpu_subsampling_matches_stock_values_and_gradients(shape):
    def subsample(implementation, x, first, second):
        return implementation(x, LENGTHS, first, second)

    dispatched = functools.partial(subsample, ops.subsample_twice)
    stock = functools.partial(subsample, inspect.unwrap(ops.subsample_twice))
    inputs = make_inputs([shape, [(3, 3, 4), (4,)], [(3, 3, 4), (4,)]])
    assert_same_values_and_gradients(dispatched, stock, inputs, jnp.float32)


def test_long_attention_adds_the_bias():
    *inputs, bias = make_inputs([*ATTENTION_SHAPES, (3, 2, 5, 9)])
    arguments = (*inputs, np.array([9, 4, 1]), bias)
    np.testing.assert_allclose(
        ops.long_sequence_attention(*arguments), ops.dot_product_attention(*arguments), atol=1e-5
    )


def test_attention_applies_dropout_to_the_weights():
    inputs = make_inputs(ATTENTION_SHAPES)
    attend = functools.partial(ops.dot_product_attention, *inputs, LENGTHS)
    np.testing.assert_allclose(attend(dropout=lambda weights: 2 * weights), 2 * attend(), atol=1e-2)


def test_find_first_true_falls_back_to_the_last_index():
    mask = np.array([[0, 1, 1, 0], [1, 0, 0, 1], [0, 0, 0, 0]], bool)
    assert ops.find_first_true(mask).tolist() == [1, 0, 3]
    assert inspect.unwrap(ops.find_first_true)(mask).tolist() == [1, 0, 3]


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_only_a_cpu_replaces_xla_convolution_in_both_passes(name, platform):
    operation, shapes, options = CONVOLUTIONS[name]
    function = functools.partial(compute_values_and_gradients, functools.partial(operation, **options))
    text = lower_to_text(function, [make_inputs(shapes)], platform)
    assert ("stablehlo.convolution" in text) == (platform != "cpu")
    if platform != "cpu":
        for cpu_operation in ("dot_general", "bitcast_convert", "concatenate", "slice"):
            assert f"stablehlo.{cpu_operation}" not in text


@pytest.mark.parametrize("platform", ["cpu", "cuda", "tpu"])
@pytest.mark.parametrize("operation", [ops.sin, ops.sin_squared])
def test_only_a_cpu_replaces_xla_sine(operation, platform):
    text = lower_to_text(operation, make_inputs([(4,)]), platform)
    assert ("stablehlo.sine" in text) == (platform != "cpu")
    assert ("stablehlo.round" in text) == (platform == "cpu")


def test_vmap_of_an_operation_matches_a_loop():
    x, kernel = make_inputs([(3, 2, 20, 4), (3, 4, 5)])
    convolve = functools.partial(ops.conv1d, kernel=kernel, padding=1)
    np.testing.assert_allclose(jax.vmap(convolve)(x), [convolve(batch) for batch in x], atol=1e-5)
