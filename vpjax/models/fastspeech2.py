"""FastSpeech 2 (Ren et al. 2021) on articulatory features and a speaker embedding, as in Meyer et al.'s cascade."""

import dataclasses

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from vpjax.models.conditioning import MelHead, SpeakerProjection, SpeakerProjectionConfig, compute_f0_features
from vpjax.models.f0 import MEL_FRAMES_PER_FRAME, decode_f0_hz
from vpjax.models.fft_blocks import FFTBlockStack, FFTBlockStackConfig
from vpjax.models.layers import Dense

_INITIAL_DURATION = 6  # what the untrained model predicts, in mel frames


@dataclasses.dataclass(frozen=True)
class FastSpeechConfig:
    """FastSpeech 2's architecture.

    Attributes:
        encoder: The phone encoder.
        predictor: Each of the duration, energy and pitch predictors.
        decoder: The mel decoder.
        voice: The projection of the speaker embedding.
    """

    encoder: FFTBlockStackConfig
    predictor: FFTBlockStackConfig
    decoder: FFTBlockStackConfig
    voice: SpeakerProjectionConfig = dataclasses.field(default_factory=SpeakerProjectionConfig)


class VariancePredictor(nn.Module):
    """Predicts duration, energy or pitch. Its output starts at zero."""

    config: FFTBlockStackConfig
    output_size: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: Array, lengths: Array, speaker: Array, train: bool) -> Array:
        """Maps `x` from `[B, T, C]` to `[B, T, output_size]`. The other arguments are as for `FFTBlockStack`."""
        x = FFTBlockStack(self.config, self.dtype, name="stack")(x, lengths, speaker, train)
        return nn.Dense(self.output_size, kernel_init=nn.initializers.zeros, name="head")(x)


def compute_token_indices(durations: Array, frame_count: int) -> Array:
    """Returns each frame's token index, `[B, frame_count]`, for `durations` (`[B, N]`). Past the end it is `N - 1`."""
    end_frames = jnp.cumsum(durations, axis=1)
    indices = jax.vmap(jnp.searchsorted, (0, None))(end_frames, jnp.arange(frame_count) + 1)
    return jnp.minimum(indices, durations.shape[1] - 1)


class FastSpeech(nn.Module):
    """FastSpeech 2. Durations are in 10 ms mel frames. Energy has one value per token, and F0 one per mel frame."""

    config: FastSpeechConfig
    dtype: DTypeLike = jnp.float32

    def setup(self) -> None:
        """Creates the submodules."""
        config = self.config
        self.voice = SpeakerProjection(config.voice)
        self.encoder = FFTBlockStack(config.encoder, self.dtype)
        self.decoder = FFTBlockStack(config.decoder, self.dtype)
        self.duration = VariancePredictor(config.predictor, 1, self.dtype)
        self.energy = VariancePredictor(config.predictor, 1, self.dtype)
        self.pitch = VariancePredictor(config.predictor, 2 * MEL_FRAMES_PER_FRAME, self.dtype)
        self.timing_embedding = Dense(config.encoder.width)
        self.variance_embedding = Dense(config.encoder.width)
        self.head = MelHead()

    def encode(
        self, features: Array, token_lengths: Array, speaker_embeddings: Array, train: bool = False
    ) -> dict[str, Array]:
        """Encodes phones, and predicts their durations and energies.

        Args:
            features: `[B, N, C]` articulatory features.
            token_lengths: `[B]` valid tokens.
            speaker_embeddings: `[B, D]`.
            train: Whether to apply dropout and noise, which need a `dropout` key.

        Returns:
            `hidden` `[B, N, width]`, the projected speaker embedding `voice`, and `duration` (not rounded) and
            `energy`, each `[B, N]`.
        """
        chex.assert_rank([features, token_lengths, speaker_embeddings], [3, 1, 2])
        speaker = self.voice(speaker_embeddings, train)
        hidden = self.encoder(2.0 * features, token_lengths, None, train)
        duration = _INITIAL_DURATION * jnp.exp(self.duration(hidden, token_lengths, speaker, train)[..., 0])
        energy = self.energy(hidden, token_lengths, speaker, train)[..., 0]
        return {"hidden": hidden, "voice": speaker, "duration": duration, "energy": energy}

    def decode(
        self, encoded: dict[str, Array], f0_hz: Array, lengths: Array, use_given_f0: Array, train: bool = False
    ) -> dict[str, Array]:
        """Expands the tokens to frames, and predicts F0 and a mel spectrogram.

        Args:
            encoded: The output of `encode`, with `duration` rounded to whole mel frames.
            f0_hz: `[B, 2 * T]`, 0 where unvoiced. Its shape sets the output's length.
            lengths: `[B]` valid frames of 20 ms, at most `T`.
            use_given_f0: `[B]` booleans that select `f0_hz` over the predicted F0.
            train: Whether to apply dropout, which needs a `dropout` key.

        Returns:
            `mel` `[B, 2 * T, bands]`; and, each `[B, 2 * T]`, the F0 that was used, `hz`, and the predicted `log_f0`
            and `voicing` logits.
        """
        durations = encoded["duration"]
        speaker = encoded["voice"]
        batch_size, mel_frame_count = f0_hz.shape
        token_indices = compute_token_indices(durations, mel_frame_count)

        def expand_to_frames(values: Array) -> Array:
            """Maps `[B, N, ...]` to `[B, T, 2 * ...]`, concatenating the values of each frame's two mel frames."""
            expanded = jax.vmap(lambda sequence, indices: sequence[indices])(values, token_indices)
            return expanded.reshape(batch_size, mel_frame_count // MEL_FRAMES_PER_FRAME, -1)

        # Convolutions cannot count through a long phone, so each mel frame gets its position within the phone.
        phone_duration = jnp.maximum(expand_to_frames(durations), 1)
        phone_end = expand_to_frames(jnp.cumsum(durations, axis=1))
        remaining = jnp.maximum(phone_end - jnp.arange(mel_frame_count).reshape(-1, MEL_FRAMES_PER_FRAME) - 0.5, 0)
        elapsed = jnp.abs(phone_duration - remaining)
        timing = jnp.dstack(
            [4 * remaining / phone_duration - 2, 3 * jnp.exp(-remaining / 6), 3 * jnp.exp(-elapsed / 6)]
        )
        hidden_states = jnp.split(expand_to_frames(encoded["hidden"]), MEL_FRAMES_PER_FRAME, axis=-1)
        x = sum(hidden_states, self.timing_embedding(timing)) / 2

        pitch = self.pitch(x, lengths, speaker, train).reshape(batch_size, mel_frame_count, 2)
        log_f0, voicing_logits = jnp.unstack(pitch, axis=-1)
        log_f0 /= 4
        predicted_f0_hz = lax.stop_gradient(decode_f0_hz(log_f0, voicing_logits))
        f0_hz = jnp.where(use_given_f0[:, None], f0_hz, predicted_f0_hz)

        variances = jnp.dstack([compute_f0_features(f0_hz, lengths), 2 * expand_to_frames(encoded["energy"])])
        x += self.variance_embedding(variances) / 2
        mel = self.head(self.decoder(x, lengths, speaker, train), f0_hz)
        return {"mel": mel, "hz": f0_hz, "log_f0": log_f0, "voicing": voicing_logits}

    def __call__(
        self,
        features: Array,
        token_lengths: Array,
        speaker_embeddings: Array,
        targets: dict[str, Array],
        train: bool = False,
    ) -> dict[str, Array]:
        """Runs `encode`, then `decode` with teacher forcing.

        Args:
            features: `[B, N, C]` articulatory features.
            token_lengths: `[B]` valid tokens.
            speaker_embeddings: `[B, D]`.
            targets: The true `duration` and `energy`, each `[B, N]`, and `hz`, `[B, 2 * T]`.
            train: Whether to apply dropout and noise, which need a `dropout` key.

        Returns:
            The outputs of both methods, in one dictionary.
        """
        encoded = self.encode(features, token_lengths, speaker_embeddings, train)
        lengths = -(-targets["duration"].sum(1) // MEL_FRAMES_PER_FRAME)
        teacher_forced = encoded | {"duration": targets["duration"], "energy": targets["energy"]}
        use_given_f0 = jnp.ones(len(token_lengths), bool)
        return encoded | self.decode(teacher_forced, targets["hz"], lengths, use_given_f0, train)
