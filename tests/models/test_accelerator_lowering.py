"""The networks lower to XLA's stock operations for accelerators. Nothing here is compiled."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vpjax.models.albert import AlbertConfig
from vpjax.models.cbhg import Cbhg, CbhgConfig
from vpjax.models.conformer import ConformerConfig, ConformerCTC
from vpjax.models.fft_blocks import FFTBlockStack, FFTBlockStackConfig
from vpjax.models.istftnet import IstftNetConfig
from vpjax.models.styletts2 import StyleTTS2, StyleTTS2Config
from vpjax.models.tdnn import Tdnn, TdnnConfig
from vpjax.models.wav2vec2 import Wav2Vec2, Wav2Vec2Config
from vpjax.models.wgan import WganConfig, WganCritic

DTYPE = jnp.bfloat16
FEATURES = np.zeros((1, 16, 32), "f")
LENGTHS = np.array([16])
STACK = FFTBlockStackConfig(width=32, hidden=32, dilations=(1,), size=7, heads=2)
STYLETTS2 = StyleTTS2Config(
    encoder_layers=1,
    decoder_layers=1,
    albert=AlbertConfig(repeats=1),
    generator=IstftNetConfig(conv_sizes=(7,), dilations=(3,)),
)
NETWORKS_AND_INPUTS = {
    "conformer": (ConformerCTC(ConformerConfig(layers=1), DTYPE), (FEATURES, LENGTHS)),
    "wav2vec2": (Wav2Vec2(Wav2Vec2Config(layers=1), DTYPE), (np.zeros((1, 800), "f"), LENGTHS)),
    "ecapa": (
        Tdnn(TdnnConfig("ecapa", (8,) * 3, (5, 3, 1), (1, 2, 1), 4, res2net_scale=2), DTYPE),
        (FEATURES, LENGTHS),
    ),
    "fft_blocks": (FFTBlockStack(STACK, DTYPE), (FEATURES, LENGTHS)),
    "critic": (WganCritic(WganConfig()), (FEATURES[0],)),
    "cbhg": (
        Cbhg(CbhgConfig(8, 4, 8, 1, 8, 8, STACK, 2), 1, DTYPE),
        (FEATURES, np.zeros((1, 32), "f"), LENGTHS, np.array([0]), np.zeros((1, 32, 80), "f")),
    ),
    "styletts2": (StyleTTS2(STYLETTS2, DTYPE), (np.zeros((1, 16), int), LENGTHS, np.zeros((1, 256), "f"), 16)),
}


@pytest.mark.parametrize("name", NETWORKS_AND_INPUTS)
def test_network_exports_with_xla_convolutions_and_no_cpu_kernels(name):
    model, inputs = NETWORKS_AND_INPUTS[name]
    variables = jax.eval_shape(lambda: model.init(jax.random.key(0), *inputs))
    forward = jax.jit(lambda variables: model.apply(variables, *inputs))
    for platform in ("cuda", "tpu"):
        text = jax.export.export(forward, platforms=[platform])(variables).mlir_module()
        assert "stablehlo.convolution" in text
        # On a CPU, im2col and Winograd's method move bfloat16 data as 16-bit integers.
        assert "xui16>" not in text
    assert "stablehlo.convolution" not in jax.export.export(forward, platforms=["cpu"])(variables).mlir_module()
