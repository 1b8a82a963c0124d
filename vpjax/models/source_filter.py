"""A small neural vocoder that filters harmonics and noise. Untrained, it is a plain signal-processing vocoder."""

import dataclasses

import chex
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from vpjax import ops
from vpjax.config.field_types import NonNegativeInt
from vpjax.features.excitation import build_minimum_phase_matrix, fill_unvoiced_f0, generate_noise, generate_pulse_train
from vpjax.features.stft import (
    MEL_CONFIG,
    MEL_MEAN,
    MEL_STD,
    REFERENCE_F0_HZ,
    build_band_interpolation,
    compute_harmonic_comb,
    compute_inverse_stft,
    compute_stft,
    convert_to_log_mel,
)
from vpjax.models.fft_blocks import FFTBlockStack, FFTBlockStackConfig


@dataclasses.dataclass(frozen=True)
class SourceFilterConfig:
    """The source-filter vocoder's architecture.

    Attributes:
        stack: The network that predicts the filters.
        corrections: The number of passes that measure the output's mel spectrogram and scale it towards the target.
    """

    stack: FFTBlockStackConfig
    corrections: NonNegativeInt = 2

    hop_size = MEL_CONFIG.hop_size


class SourceFilter(nn.Module):
    """Shapes a pulse train and white noise in the STFT domain, with gains that a network predicts per band."""

    config: SourceFilterConfig
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, mel: Array, f0_hz: Array, lengths: Array) -> Array:
        """Synthesizes a waveform. The noise comes from the `noise` key if there is one, and is otherwise fixed.

        Args:
            mel: `[B, T, bands]` log-mel frames of 10 ms.
            f0_hz: `[B, T]`, 0 where unvoiced.
            lengths: `[B]` valid frames.

        Returns:
            `[B, T * hop_size]` samples at 16 kHz.
        """
        chex.assert_rank([mel, f0_hz, lengths], [3, 2, 1])
        f0_hz = ops.mask_padding(f0_hz[..., None], lengths)[..., 0]
        is_voiced = f0_hz[..., None] > 0
        continuous_f0_hz = fill_unvoiced_f0(f0_hz)
        comb = compute_harmonic_comb(continuous_f0_hz)

        log_comb = jnp.log(comb[..., : MEL_CONFIG.bands // 2] + 0.05)
        log_f0 = jnp.log(continuous_f0_hz / REFERENCE_F0_HZ)[..., None]
        x = jnp.dstack([(mel - MEL_MEAN) / MEL_STD, log_comb / 2, is_voiced, 3 * log_f0])
        x = FFTBlockStack(self.config.stack, self.dtype, name="stack")(x, lengths)
        outputs = nn.Dense(4 * MEL_CONFIG.bands, kernel_init=nn.initializers.zeros, name="head")(x)
        periodicity_logits, envelope_gain, target_gain, correction_logits = jnp.split(outputs, 4, axis=-1)
        periodicity = nn.sigmoid(periodicity_logits + jnp.where(is_voiced, np.linspace(4, 1, MEL_CONFIG.bands), -4))
        envelope = mel + envelope_gain - jnp.log(periodicity * comb + 1 - periodicity + 0.02)

        def filter_source(samples: Array, log_power_gain: Array) -> Array:
            samples = ops.mask_padding(samples[..., None], lengths * MEL_CONFIG.hop_size)[..., 0]
            return _apply_band_gains(compute_stft(samples), log_power_gain)

        phase = lax.stop_gradient(jnp.matmul(envelope, build_minimum_phase_matrix(), precision=lax.Precision.HIGHEST))
        pulses = generate_pulse_train(continuous_f0_hz)
        harmonic_spectrum = filter_source(pulses, envelope + jnp.log(periodicity + 1e-6)) * jnp.exp(1j * phase)
        # The batch shares its noise, so that an output does not depend on its index.
        noise_key = self.make_rng("noise") if self.has_rng("noise") else None
        noise = jnp.broadcast_to(generate_noise(pulses.shape[1:], noise_key), pulses.shape)
        noise_spectrum = filter_source(noise, envelope + jnp.log(1 - periodicity + 1e-6))
        samples = compute_inverse_stft(harmonic_spectrum + noise_spectrum, lengths)

        for _ in range(self.config.corrections):
            spectrum = compute_stft(samples)
            correction = nn.sigmoid(2 + correction_logits) * (mel + target_gain - convert_to_log_mel(spectrum))
            samples = compute_inverse_stft(_apply_band_gains(spectrum, correction), lengths)
        return samples


def _apply_band_gains(spectrum: Array, log_power_gain: Array) -> Array:
    """Scales `spectrum`, `[B, T, bins]`, by the gains of the mel bands, `[B, T, bands]`."""
    return spectrum * jnp.exp(
        jnp.matmul(log_power_gain / 2, build_band_interpolation(), precision=lax.Precision.HIGHEST)
    )
