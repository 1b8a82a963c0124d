"""The ASR decoder's scan over its blocks."""

import jax
import numpy as np
import pytest

from vpjax.models.ctc_attention import DecoderConfig, TransformerDecoder

MEMORY = np.random.default_rng(0).standard_normal((2, 5, 8), np.float32)
INPUTS = (np.array([[0, 3, 1], [0, 2, 2]]), MEMORY, np.array([5, 2]))


def build_decoder(layer_count):
    decoder = TransformerDecoder(DecoderConfig(layer_count, heads=2, feed_forward_width=8), 4, np.float32)
    return decoder, jax.jit(decoder.init)(jax.random.key(0), *INPUTS)


@pytest.mark.parametrize("branch", ["cpu", "default"])
def test_scan_equals_the_blocks_called_by_name(branch, monkeypatch):
    decoder, variables = build_decoder(3)
    expected, _ = jax.jit(lambda: decoder.apply(variables, *INPUTS, mutable=["intermediates"]))()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *arrays, **branches: branches[branch](*arrays))
    try:
        np.testing.assert_allclose(jax.jit(decoder.apply)(variables, *INPUTS), expected, atol=1e-5)
    finally:
        jax.clear_caches()  # which may hold the patched branch


def test_accelerator_program_has_one_block():
    def count_products(layer_count):
        decoder, variables = build_decoder(layer_count)
        lowered = jax.jit(decoder.apply).trace(variables, *INPUTS).lower(lowering_platforms=("tpu",))
        text = lowered.as_text()
        return text.count("stablehlo.dot_general"), text.count("stablehlo.while")

    assert count_products(3) == count_products(2)
    assert count_products(2)[1] == 1
