"""Layers with int8 kernels approximate the float32 ones."""

import jax
import numpy as np
import pytest
from flax import traverse_util

from vpjax.checkpoints import kokoro, quantization
from vpjax.models.albert import AlbertConfig
from vpjax.models.istftnet import IstftNetConfig
from vpjax.models.layers import BiLSTM, Conv, Dense
from vpjax.models.styletts2 import StyleTTS2, StyleTTS2Config

LAYERS = {
    "dense": (Dense(24), quantization.quantize_layer),
    "conv": (Conv(24, 3), quantization.quantize_conv_layer),
    "strided_conv": (Conv(24, 5, dilation=2, stride=3, padding=1), quantization.quantize_conv_layer),
    "lstm": (BiLSTM(24), quantization.quantize_lstm_layer),
}


def compute_relative_error(result, expected):
    assert result.shape == expected.shape
    return np.linalg.norm(result - expected) / np.linalg.norm(expected)


def apply_both_forms(name, x):
    layer, quantize = LAYERS[name]
    inputs = (x, np.array([20, 13])) if name == "lstm" else (x,)
    variables = layer.init(jax.random.key(0), *inputs)
    flat_variables = {f"params/layer/{key}": np.asarray(value) for key, value in variables["params"].items()}
    quantize(flat_variables, "layer")
    assert any(value.dtype == np.int8 for value in flat_variables.values())
    quantized = {key: value["layer"] for key, value in traverse_util.unflatten_dict(flat_variables, sep="/").items()}
    return jax.jit(layer.apply)(quantized, *inputs), jax.jit(layer.apply)(variables, *inputs)


@pytest.mark.parametrize("name", LAYERS)
def test_quantized_layer_is_within_two_percent(name):
    x = np.random.default_rng(0).normal(size=(2, 20, 128)).astype("f")
    assert compute_relative_error(*apply_both_forms(name, x)) < 0.02


@pytest.mark.parametrize("name", ["dense", "conv"])
def test_large_channels_past_a_multiple_of_64_are_not_quantized(name):
    x = np.random.default_rng(0).normal(size=(2, 20, 66)).astype("f")
    x[..., 64:] *= 1000
    assert compute_relative_error(*apply_both_forms(name, x)) < 2e-4


@pytest.mark.slow
def test_quantized_styletts2_keeps_its_token_encodings_and_its_generator():
    config = StyleTTS2Config(
        width=64,
        encoder_layers=1,
        decoder_width=64,
        decoder_layers=1,
        albert=AlbertConfig(width=64, heads=2, feed_forward_width=64, repeats=2),
        generator=IstftNetConfig(width=32, conv_sizes=(3,), dilations=(1,)),
    )
    model = StyleTTS2(config)
    rng = np.random.default_rng(0)
    inputs = (rng.integers(100, size=(1, 12)), np.array([10]), rng.normal(size=(1, 256)).astype("f"))
    shapes = jax.eval_shape(lambda: model.init(jax.random.key(0), *inputs, 4))
    variables = jax.tree.map(lambda shape: rng.normal(0, 0.1, shape.shape).astype("f"), shapes)
    quantized = kokoro.quantize_variables(variables)

    dtypes = {path: value.dtype for path, value in traverse_util.flatten_dict(quantized["params"]).items()}
    quantized_modules = {path[0] for path, dtype in dtypes.items() if dtype == np.int8}
    assert quantized_modules == {"phone_encoder", "duration_predictor", "contour_predictor", "frame_decoder"}
    encode = jax.jit(lambda variables: model.bind(variables).encode(*inputs))
    for result, expected in zip(encode(quantized), encode(variables), strict=True):
        assert compute_relative_error(result, expected) < 0.03
