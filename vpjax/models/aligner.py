"""The acoustic model of a small forced aligner, which scores each 25 ms frame against each phone."""

import dataclasses
import functools

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from vpjax import ops
from vpjax.features.mel import MelConfig, standardize_features
from vpjax.models.layers import Conv, Dense

ALIGNER_MEL_CONFIG = MelConfig(bands=40, hop_size=200)
ALIGNER_FRAME_RATE = ALIGNER_MEL_CONFIG.sample_rate // (2 * ALIGNER_MEL_CONFIG.hop_size)
# The aligner is trained on Kokoro's durations, and Kokoro's audio starts each phone about two frames before its token.
PHONE_ONSET_LEAD_SECONDS = 0.05


@dataclasses.dataclass(frozen=True)
class AlignerConfig:
    """The aligner's architecture.

    Attributes:
        symbols: The phones. A phone's token is 1 plus its index, and token 0 is the silence at each end.
        width: The number of channels in both encoders.
        frame_layers: The number of convolutions in the audio encoder.
        token_layers: The number of convolutions in the phone encoder.
    """

    symbols: str
    width: int = 160
    frame_layers: int = 6
    token_layers: int = 2

    def tokenize_phones(self, phones: str) -> list[int]:
        """Returns the tokens of `phones`, one per character, between two silence tokens."""
        return [0, *map(_index_symbols(self.symbols).__getitem__, phones), 0]


@functools.cache
def _index_symbols(symbols: str) -> dict[str, int]:
    return {symbol: token for token, symbol in enumerate(symbols, start=1)}


class ConvStack(nn.Module):
    """Pre-norm residual convolutions, followed by a linear layer."""

    layer_count: int

    @nn.compact
    def __call__(self, x: Array, lengths: Array) -> Array:
        """Transforms `x`, `[B, T, C]` with `lengths` (`[B]`) valid frames, keeping its shape."""
        channels = x.shape[-1]
        for i in range(self.layer_count):
            y = nn.gelu(nn.LayerNorm(name=f"LayerNorm_{i}")(x))
            x += Conv(channels, 3, name=f"Conv_{i}")(ops.mask_padding(y, lengths))
        x = nn.LayerNorm(name=f"LayerNorm_{self.layer_count}")(x)
        return Dense(channels, name="Dense_0")(x)


class Aligner(nn.Module):
    """Encodes audio and phones separately, and compares them by dot product."""

    config: AlignerConfig

    @nn.compact
    def __call__(self, mel: Array, frame_lengths: Array, tokens: Array, token_lengths: Array) -> Array:
        """Scores each frame against each token.

        Args:
            mel: `[B, 2 * T, bands]` log-mel features.
            frame_lengths: `[B]` valid frames of the output.
            tokens: `[B, N]`.
            token_lengths: `[B]` valid tokens.

        Returns:
            `[B, T, N]`, each frame's log probability of each token.
        """
        config = self.config
        audio = standardize_features(mel, 2 * frame_lengths)
        audio = Conv(config.width, 4, stride=2, padding=1, name="Conv_0")(audio)
        audio = ConvStack(config.frame_layers, name="ConvStack_0")(audio, frame_lengths)
        text = nn.Embed(len(config.symbols) + 1, config.width, name="Embed_0")(tokens)
        text = ConvStack(config.token_layers, name="ConvStack_1")(text, token_lengths)
        logits = jnp.einsum("btc,bnc->btn", audio, text) * config.width**-0.5
        token_mask = ops.make_length_mask(token_lengths, tokens.shape[1]).swapaxes(1, 2)
        return nn.log_softmax(jnp.where(token_mask, logits, ops.LOG_ZERO))
