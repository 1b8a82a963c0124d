"""The acoustic model of the challenge's baseline B1: bottleneck features, F0 and a speaker embedding to mel frames."""

import dataclasses

import chex
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.config.field_types import NonNegativeFloat, PositiveInt
from vpjax.models.conditioning import (
    ContentNormalizer,
    MelHead,
    SpeakerProjection,
    SpeakerProjectionConfig,
    VoicedStatistics,
    add_uniform_noise,
    compute_f0_features,
)
from vpjax.models.fft_blocks import FFTBlockStack, FFTBlockStackConfig
from vpjax.models.layers import Dense


@dataclasses.dataclass(frozen=True)
class AcousticConfig:
    """The acoustic model's architecture.

    Attributes:
        stack: The decoder.
        bottleneck_size: The number of channels that the content features are projected to.
        bottleneck_noise: The standard deviation of the noise that training adds to that projection.
        codebooks: The sizes of the codebooks that can quantize the content. A smaller one leaks less of the source.
        voice: The projection of the speaker embedding.
    """

    stack: FFTBlockStackConfig
    bottleneck_size: PositiveInt
    bottleneck_noise: NonNegativeFloat = 0.0
    codebooks: tuple[PositiveInt, ...] = ()
    voice: SpeakerProjectionConfig = dataclasses.field(default_factory=SpeakerProjectionConfig)

    def __post_init__(self) -> None:
        if len(set(self.codebooks)) < len(self.codebooks):
            raise ValueError(f"codebooks must have distinct sizes, got {self.codebooks}")


class AcousticModel(nn.Module):
    """A non-autoregressive acoustic model for voice conversion."""

    config: AcousticConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self,
        content: Array,
        f0_hz: Array,
        lengths: Array,
        speaker_embeddings: Array,
        codebook_sizes: Array,
        voiced_statistics: VoicedStatistics = None,
        train: bool = False,
    ) -> Array:
        """Predicts a mel spectrogram.

        Args:
            content: `[B, T, C]` bottleneck features, in 20 ms frames.
            f0_hz: `[B, 2 * T]`, 0 where unvoiced.
            lengths: `[B]` valid frames of `content`.
            speaker_embeddings: `[B, D]`.
            codebook_sizes: `[B]`, each one of `config.codebooks`, or 0 for no quantization.
            voiced_statistics: For a crop, the statistics of its whole utterance.
            train: Whether to apply dropout and noise, which need a `dropout` key.

        Returns:
            `[B, 2 * T, bands]` log-mel frames of 10 ms.
        """
        chex.assert_rank([content, f0_hz, lengths, speaker_embeddings, codebook_sizes], [3, 2, 1, 2, 1])
        config = self.config
        x = ContentNormalizer(name="content")(content, f0_hz, lengths, voiced_statistics)
        if config.codebooks:
            codes = self.variable("batch_stats", "codebooks", jnp.zeros, (sum(config.codebooks), x.shape[-1])).value
            # The nearest code maximizes this, since the frame's own norm is the same for every code.
            similarity = ops.mixed_precision_einsum("btc,nc->btn", x, codes, self.dtype) - jnp.square(codes).sum(-1) / 2
            in_codebook = np.repeat(config.codebooks, config.codebooks) == codebook_sizes[:, None, None]
            nearest_indices = jnp.where(in_codebook, similarity, -jnp.inf).argmax(-1)
            x = jnp.where(codebook_sizes[:, None, None] > 0, jnp.asarray(codes)[nearest_indices], x)
        x = Dense(config.bottleneck_size, self.dtype, name="bottleneck")(x)
        x = nn.RMSNorm(use_scale=False)(x)
        if train:
            x = add_uniform_noise(self, x, config.bottleneck_noise)
        x = jnp.dstack([x, compute_f0_features(f0_hz, lengths)])
        speaker = SpeakerProjection(config.voice, name="voice")(speaker_embeddings, train)
        x = FFTBlockStack(config.stack, self.dtype, name="stack")(x, lengths, speaker, train)
        return MelHead(name="head")(x, f0_hz)
