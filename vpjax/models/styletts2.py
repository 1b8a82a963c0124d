"""The StyleTTS 2 text-to-speech model (Li et al. 2023), as Kokoro uses it.

`T` counts frames of 25 ms, and F0 and energy have two values per frame. The first half of a style vector sets the
timbre, and the second half the prosody.
"""

import dataclasses
from typing import NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.models.adain import StyleBlock, StyleNorm
from vpjax.models.albert import Albert, AlbertConfig
from vpjax.models.istftnet import HarmonicSource, IstftNetConfig, IstftNetGenerator, compute_polar_stft
from vpjax.models.layers import BiLSTM, Conv, Dense


@dataclasses.dataclass(frozen=True)
class StyleTTS2Config:
    """StyleTTS 2's architecture. The defaults are Kokoro 82M's.

    Attributes:
        vocabulary_size: The number of phone tokens.
        style_size: The size of a style vector, both halves together.
        width: The number of channels in the phone and prosody encoders.
        encoder_layers: The number of layers in each of them.
        max_duration: The longest duration that a token can be predicted to have, in frames.
        decoder_width: The number of channels in the frame decoder.
        decoder_layers: Its number of blocks after the input block.
        skip_width: The number of channels in the projection of the phones that each of those blocks receives.
        albert: The phone-level language model.
        generator: The waveform generator.
    """

    vocabulary_size: int = 178
    style_size: int = 256
    width: int = 512
    encoder_layers: int = 3
    max_duration: int = 50
    decoder_width: int = 1024
    decoder_layers: int = 4
    skip_width: int = 64
    albert: AlbertConfig = dataclasses.field(default_factory=AlbertConfig)
    generator: IstftNetConfig = dataclasses.field(default_factory=IstftNetConfig)

    @property
    def samples_per_frame(self) -> int:
        """The number of output samples per frame."""
        return 2 * self.generator.samples_per_f0


class EncodedTokens(NamedTuple):
    """The token-level outputs of `StyleTTS2.encode`.

    Attributes:
        phones: `[B, N, width]`, for the decoder.
        prosody: `[B, N, width]`, for the F0 and energy predictors.
        durations: `[B, N]` in frames, not rounded.
    """

    phones: Array
    prosody: Array
    durations: Array


def expand_tokens(x: Array, durations: Array, frame_count: int) -> Array:
    """Repeats each token of `x` (`[B, N, C]`) for its integer `durations` (`[B, N]`), giving `[B, frame_count, C]`."""

    def repeat_tokens(tokens: Array, counts: Array) -> Array:
        return jnp.repeat(tokens, counts, axis=0, total_repeat_length=frame_count)

    return jax.vmap(repeat_tokens)(x, durations)


def _append_style(x: Array, style: Array) -> Array:
    return jnp.concatenate([x, jnp.broadcast_to(style[:, None], (*x.shape[:2], style.shape[-1]))], axis=-1)


class PhoneEncoder(nn.Module):
    """Convolutions and a bidirectional LSTM over phone embeddings."""

    config: StyleTTS2Config

    @nn.compact
    def __call__(self, tokens: Array, lengths: Array) -> Array:
        """Encodes `tokens`, `[B, N]` with `lengths` (`[B]`) valid ones, as `[B, N, width]`."""
        config = self.config
        x = nn.Embed(config.vocabulary_size, config.width, name="embed")(tokens)
        for i in range(config.encoder_layers):
            x = Conv(config.width, 5, name=f"conv_{i}")(ops.mask_padding(x, lengths))
            x = nn.LayerNorm(epsilon=1e-5, use_fast_variance=False, name=f"norm_{i}")(x)
            x = nn.leaky_relu(x, 0.2)
        return BiLSTM(config.width, name="lstm")(x, lengths)


class DurationPredictor(nn.Module):
    """The prosody encoder and the duration head."""

    config: StyleTTS2Config
    dtype: DTypeLike

    @nn.compact
    def __call__(self, tokens: Array, lengths: Array, style: Array) -> tuple[Array, Array]:
        """Encodes the prosody of each token.

        Args:
            tokens: `[B, N]`.
            lengths: `[B]` valid tokens.
            style: `[B, style_size / 2]`, the prosody half.

        Returns:
            The prosody features `[B, N, width]`, and the durations `[B, N]` in frames, not rounded.
        """
        config = self.config
        x = Albert(config.albert, config.vocabulary_size, self.dtype, name="albert")(tokens, lengths)
        x = Dense(config.width, name="project")(x)
        for i in range(config.encoder_layers):
            x = BiLSTM(config.width, name=f"lstm_{i}")(_append_style(x, style), lengths)
            x = StyleNorm(over_time=False, name=f"norm_{i}")(x, style, lengths)
        hidden = BiLSTM(config.width, name="lstm")(_append_style(x, style), lengths)
        # Output k is the probability that the token lasts more than k frames, so their sum is its expected duration.
        probabilities = nn.sigmoid(Dense(config.max_duration, name="head")(hidden))
        return x, ops.mask_padding(probabilities, lengths).sum(-1)


class ContourPredictor(nn.Module):
    """The F0 and energy predictors, which share an LSTM."""

    config: StyleTTS2Config

    @nn.compact
    def __call__(self, prosody: Array, lengths: Array, style: Array) -> tuple[Array, Array]:
        """Implements `StyleTTS2.predict_contours`, with `style` the prosody half, `[B, style_size / 2]`."""
        width = self.config.width
        shared = BiLSTM(width, name="lstm")(_append_style(prosody, style), lengths)

        def predict_contour(name: str) -> Array:
            x = StyleBlock(width, name=f"{name}_0")(shared, style, lengths)
            x = StyleBlock(width // 2, upsample=True, name=f"{name}_1")(x, style, lengths)
            x = StyleBlock(width // 2, name=f"{name}_2")(x, style, 2 * lengths)
            return ops.mask_padding(Dense(1, name=f"{name}_head")(x), 2 * lengths)[..., 0]

        return predict_contour("f0"), predict_contour("energy")


class FrameDecoder(nn.Module):
    """Combines phones, F0 and energy into the waveform generator's input."""

    config: StyleTTS2Config
    dtype: DTypeLike

    @nn.compact
    def __call__(self, phones: Array, f0_hz: Array, energy: Array, lengths: Array, style: Array) -> Array:
        """Returns `[B, 2 * T, generator.width]` for `StyleTTS2.decode`'s arguments, with `style` the timbre half."""
        config = self.config
        contours = [
            Conv(1, 3, stride=2, name=name)(ops.mask_padding(contour[..., None], 2 * lengths))
            for name, contour in (("f0_conv", f0_hz), ("energy_conv", energy))
        ]
        skip = Dense(config.skip_width, name="skip")(phones)
        x = jnp.concatenate([phones, *contours], axis=-1)
        x = StyleBlock(config.decoder_width, dtype=self.dtype, name="input")(x, style, lengths)
        for i in range(config.decoder_layers):
            is_last = i == config.decoder_layers - 1
            width = config.generator.width if is_last else config.decoder_width
            block = StyleBlock(width, upsample=is_last, dtype=self.dtype, name=f"block_{i}")
            x = block(jnp.concatenate([x, skip, *contours], axis=-1), style, lengths)
        return x


class StyleTTS2(nn.Module):
    """Synthesizes speech from phones and a style vector.

    Call it whole, or run `encode`, `predict_contours` and `decode` in turn. `dtype` applies to ALBERT and `decode`.
    """

    config: StyleTTS2Config = StyleTTS2Config()
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        """Creates the submodules."""
        self.phone_encoder = PhoneEncoder(self.config)
        self.duration_predictor = DurationPredictor(self.config, self.dtype)
        self.contour_predictor = ContourPredictor(self.config)
        self.frame_decoder = FrameDecoder(self.config, self.dtype)
        self.source = HarmonicSource(self.config.generator)
        self.generator = IstftNetGenerator(self.config.generator, self.dtype)

    def encode(self, tokens: Array, lengths: Array, style: Array) -> EncodedTokens:
        """Encodes phones and predicts their durations.

        Args:
            tokens: `[B, N]`. Each sequence starts and ends with token 0.
            lengths: `[B]` valid tokens.
            style: `[B, style_size]`.
        """
        chex.assert_shape(style, (len(tokens), self.config.style_size))
        _, prosody_style = jnp.split(style, 2, axis=-1)
        prosody, durations = self.duration_predictor(tokens, lengths, prosody_style)
        return EncodedTokens(self.phone_encoder(tokens, lengths), prosody, durations)

    def predict_contours(self, prosody: Array, frame_lengths: Array, style: Array) -> tuple[Array, Array]:
        """Predicts F0 and energy.

        Args:
            prosody: `[B, T, width]`, the `prosody` from `encode`, expanded to frames.
            frame_lengths: `[B]` valid frames.
            style: `[B, style_size]`.

        Returns:
            F0 in Hz and log energy, each `[B, 2 * T]`.
        """
        _, prosody_style = jnp.split(style, 2, axis=-1)
        return self.contour_predictor(prosody, frame_lengths, prosody_style)

    def decode(self, phones: Array, f0_hz: Array, energy: Array, frame_lengths: Array, style: Array) -> Array:
        """Synthesizes a waveform.

        Args:
            phones: `[B, T, width]`, the `phones` from `encode`, expanded to frames.
            f0_hz: `[B, 2 * T]`.
            energy: `[B, 2 * T]` log energy.
            frame_lengths: `[B]` valid frames.
            style: `[B, style_size]`.

        Returns:
            `[B, T * samples_per_frame]` samples.
        """
        chex.assert_shape([f0_hz, energy], (len(phones), 2 * phones.shape[1]))
        timbre_style, _ = jnp.split(style, 2, axis=-1)
        features = self.frame_decoder(phones, f0_hz, energy, frame_lengths, timbre_style)
        excitation = self.source(f0_hz, 2 * frame_lengths)
        sample_lengths = frame_lengths * self.config.samples_per_frame
        source = compute_polar_stft(excitation, sample_lengths, self.config.generator)
        return self.generator(features, source, timbre_style, 2 * frame_lengths)

    def __call__(
        self,
        tokens: Array,
        lengths: Array,
        style: Array,
        max_frames: int,
        durations: Array | None = None,
        f0: Array | None = None,
        energy: Array | None = None,
    ) -> tuple[Array, Array]:
        """Synthesizes speech, predicting whichever of `durations`, `f0` and `energy` is not given.

        Args:
            tokens: `[B, N]`. Each sequence starts and ends with token 0.
            lengths: `[B]` valid tokens.
            style: `[B, style_size]`.
            max_frames: The output's length in frames, which is static under `jax.jit`. Longer speech is truncated.
            durations: `[B, N]` in whole frames.
            f0: `[B, 2 * max_frames]` in Hz.
            energy: `[B, 2 * max_frames]` log energy.

        Returns:
            `[B, max_frames * samples_per_frame]` samples, and each utterance's untruncated length `[B]` in frames.
        """
        encoded = self.encode(tokens, lengths, style)
        if durations is None:
            durations = jnp.maximum(jnp.round(encoded.durations), 1).astype(jnp.int32)
        durations = ops.mask_padding(durations[..., None], lengths)[..., 0]
        total_durations = durations.sum(-1)
        frame_lengths = jnp.minimum(total_durations, max_frames)
        prosody = expand_tokens(encoded.prosody, durations, max_frames)
        predicted_f0, predicted_energy = self.predict_contours(prosody, frame_lengths, style)
        if f0 is None:
            f0 = predicted_f0
        if energy is None:
            energy = predicted_energy
        phones = expand_tokens(encoded.phones, durations, max_frames)
        return self.decode(phones, f0, energy, frame_lengths, style), total_durations
