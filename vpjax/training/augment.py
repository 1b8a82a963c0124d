"""Data augmentation on the device. A row's randomness depends on its index in the batch, not on the batch size."""

import dataclasses
import fractions
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from vpjax.config.field_types import Fraction, NonNegativeFloat, NonNegativeInt, PositiveFloat
from vpjax.features.mel import frame_signal
from vpjax.features.stft import MEL_CONFIG
from vpjax.ops.masking import mask_padding

_SAMPLE_RATE = MEL_CONFIG.sample_rate
_SINC_HALF_WIDTH = 16  # in samples
_BLOCK_SAMPLES = 100  # the output of one resampling product; each speed is a multiple of its inverse
_IMPULSE_RESPONSE_SAMPLES = 4096
_FILTER_COSINE_TERMS = 6
_NOISE_FILTER_SCALE_DB = 8


@dataclasses.dataclass(frozen=True)
class AugmentConfig:
    """The `augmentation` section of a training config.

    Attributes:
        speeds: The speed perturbation factors.
        speed_seconds_a_speaker: The limit on each speaker's audio at the other speeds, which bounds a feature cache.
        reverberation: The fraction of rows that get a synthetic room impulse response.
        noise: The fraction of rows that get coloured noise.
        channel: The fraction of rows that get a random microphone response.
        snr_db: The range of the signal-to-noise ratio.
        channel_db: The spread of the microphone response.
        time_masks: The number of SpecAugment time masks in a row.
        time_mask_share: The maximum width of a time mask, as a fraction of the row's length.
        band_masks: The number of SpecAugment frequency masks in a row.
        band_mask_share: The maximum width of a frequency mask, as a fraction of the bands.
    """

    speeds: tuple[PositiveFloat, ...] = (1.0,)
    speed_seconds_a_speaker: PositiveFloat | None = None
    reverberation: Fraction = 0.0
    noise: Fraction = 0.0
    channel: Fraction = 0.0
    snr_db: tuple[float, float] = (8.0, 30.0)
    channel_db: NonNegativeFloat = 4.0
    time_masks: NonNegativeInt = 0
    time_mask_share: Fraction = 0.05
    band_masks: NonNegativeInt = 0
    band_mask_share: Fraction = 0.1

    def __post_init__(self) -> None:
        if 1 not in self.speeds:
            raise ValueError(f"speeds must include 1, got {list(self.speeds)}")
        for speed in self.speeds:
            if not 0.5 <= speed <= 2:
                raise ValueError(f"speeds must be between 0.5 and 2, got {speed}")
            if (fractions.Fraction(str(speed)) * _BLOCK_SAMPLES).denominator != 1:
                raise ValueError(f"speeds must be multiples of 0.01, got {speed}")


def perturb_speed(
    waveforms: Array, lengths: Array, speed_indices: Array, speeds: Sequence[float], output_length: int
) -> tuple[Array, Array]:
    """Resamples each waveform to another speed, which also shifts its pitch.

    Args:
        waveforms: [B, samples].
        lengths: The number of valid samples, [B].
        speed_indices: Each row's index into `speeds`, [B].
        speeds: The speed factors.
        output_length: The number of samples to return.

    Returns:
        The waveforms, [B, output_length], and their new lengths, [B].
    """
    if tuple(speeds) == (1,):
        return waveforms[:, :output_length], jnp.minimum(lengths, output_length)
    batch_size, input_length = waveforms.shape
    block_count = math.ceil(output_length / _BLOCK_SAMPLES)
    hop_sizes = [round(_BLOCK_SAMPLES * speed) for speed in speeds]
    blocks = jnp.zeros((batch_size, block_count, _BLOCK_SAMPLES))
    for speed_index, (speed, hop_size) in enumerate(zip(speeds, hop_sizes, strict=True)):
        kernel = _make_resampling_kernel(speed, hop_size)
        padded = jnp.pad(waveforms, ((0, 0), (0, max(block_count * hop_size - input_length, 0))))
        windows = frame_signal(padded, len(kernel), hop_size, before=_SINC_HALF_WIDTH)[:, :block_count]
        resampled = jnp.matmul(windows, kernel, precision=lax.Precision.HIGHEST)
        blocks = jnp.where(speed_indices[:, None, None] == speed_index, resampled, blocks)
    lengths = jnp.minimum(lengths * _BLOCK_SAMPLES // jnp.array(hop_sizes)[speed_indices], output_length)
    output = blocks.reshape(batch_size, -1, 1)[:, :output_length]
    return mask_padding(output, lengths)[..., 0], lengths


def _make_resampling_kernel(speed: float, hop_size: int) -> np.ndarray:
    """Returns the Hann-windowed sinc filters that map one input window to one output block."""
    cutoff = min(1, 1 / speed)
    input_times = np.arange(-_SINC_HALF_WIDTH, hop_size + _SINC_HALF_WIDTH)
    offsets = input_times[:, None] - speed * np.arange(_BLOCK_SAMPLES)
    window = np.cos(np.pi / 2 * np.minimum(np.abs(offsets) / _SINC_HALF_WIDTH, 1)) ** 2
    return (cutoff * np.sinc(cutoff * offsets) * window).astype(np.float32)


class _RandomSource:
    """Draws uniform samples from consecutive subkeys. Reordering the draws changes the training of every seed."""

    def __init__(self, key: Array, batch_size: int) -> None:
        self._keys = iter(jax.random.split(key, 12))
        self._batch_size = batch_size

    def sample_per_row(self, low: float, high: float, width: int = 1) -> Array:
        return jax.random.uniform(next(self._keys), (self._batch_size, width), minval=low, maxval=high)

    def select_rows(self, probability: float) -> Array:
        return self.sample_per_row(0, 1) < probability

    def sample_white_noise(self, *shape: int) -> Array:
        """All rows share the result, since generating random numbers costs more than the FFTs."""
        return jax.random.uniform(next(self._keys), shape, minval=-1, maxval=1)


def apply_acoustic_augmentation(key: Array, waveforms: Array, lengths: Array, config: AugmentConfig) -> Array:
    """Adds random reverberation, coloured noise and a microphone response.

    Args:
        key: A PRNG key.
        waveforms: [B, samples], at 16 kHz.
        lengths: The number of valid samples, [B].
        config: The probability and the strength of each effect.

    Returns:
        The augmented waveforms, [B, samples].
    """
    if not (config.reverberation or config.noise or config.channel):
        return waveforms
    batch_size, sample_count = waveforms.shape
    fft_size = (math.ceil(sample_count / _IMPULSE_RESPONSE_SAMPLES) + 1) * _IMPULSE_RESPONSE_SAMPLES
    random_source = _RandomSource(key, batch_size)

    room_response = jnp.fft.rfft(_sample_room_impulse_response(random_source, config.reverberation), fft_size)
    spectrum = jnp.fft.rfft(waveforms, fft_size) * room_response

    white_noise = random_source.sample_white_noise(2, spectrum.shape[1])  # real and imaginary parts
    noise_filter = _sample_filter(random_source, _NOISE_FILTER_SCALE_DB, fft_size)
    speech_energy = _compute_energy(spectrum.real) + _compute_energy(spectrum.imag)
    speech_power = speech_energy * fft_size / jnp.maximum(lengths[:, None], 1)
    has_noise = random_source.select_rows(config.noise)
    noise_gain = has_noise * 10 ** (-random_source.sample_per_row(*config.snr_db) / 20)
    power_ratio = speech_power / _compute_energy(noise_filter) / jnp.square(white_noise).sum(0).mean()
    spectrum += noise_gain * jnp.sqrt(power_ratio) * noise_filter * lax.complex(*white_noise)

    channel_scale_db = config.channel_db * random_source.select_rows(config.channel)
    spectrum *= _sample_filter(random_source, channel_scale_db, fft_size)
    return mask_padding(jnp.fft.irfft(spectrum)[:, :sample_count, None], lengths)[..., 0]


def _sample_room_impulse_response(random_source: _RandomSource, probability: float) -> Array:
    """Returns [B, samples]: the direct sound, then, with `probability`, a noise tail with an RT60 of 0.1 to 0.5 s."""
    white_noise = random_source.sample_white_noise(_IMPULSE_RESPONSE_SAMPLES)
    rt60_seconds = random_source.sample_per_row(0.1, 0.5)
    sample_indices = np.arange(_IMPULSE_RESPONSE_SAMPLES, dtype=np.float32)
    tail = white_noise * jnp.exp(-6.9 * sample_indices / _SAMPLE_RATE / rt60_seconds)
    has_reverberation = random_source.select_rows(probability)
    tail_level_db = random_source.sample_per_row(-15, 0)
    tail *= has_reverberation * 10 ** (tail_level_db / 20) * lax.rsqrt(_compute_energy(tail))
    return tail.at[:, 0].set(1)


def _sample_filter(random_source: _RandomSource, scale_db: Array | float, fft_size: int) -> Array:
    """Returns a random magnitude response that is smooth on the mel scale, [B, FFT bins]."""
    mel_frequencies = np.log1p(np.fft.rfftfreq(fft_size, 1 / _SAMPLE_RATE) / 700)
    orders = np.arange(1, _FILTER_COSINE_TERMS + 1)
    basis = np.cos(np.pi * orders[:, None] * mel_frequencies / mel_frequencies[-1]).astype(np.float32)
    weights = random_source.sample_per_row(-2, 2, _FILTER_COSINE_TERMS) / orders.astype(np.float32)
    return jnp.exp(np.log(10) / 20 * scale_db * (weights @ basis))


def _compute_energy(values: Array) -> Array:
    return jnp.square(values).sum(-1, keepdims=True)


def apply_spec_augment(key: Array, features: Array, lengths: Array, config: AugmentConfig) -> Array:
    """Sets random ranges of frames and of bands to zero (Park et al. 2019).

    Args:
        key: A PRNG key.
        features: [B, T, C].
        lengths: The number of valid frames, [B].
        config: The number and the maximum width of the masks.

    Returns:
        The masked features, [B, T, C].
    """
    batch_size, frame_count, band_count = features.shape

    def sample_mask(key: Array, mask_count: int, max_fraction: float, valid_size: Array, axis_size: int) -> Array:
        uniform_samples = jax.random.uniform(key, (batch_size, 2, mask_count, 1))
        relative_width, relative_start = jnp.unstack(uniform_samples, axis=1)
        width = jnp.floor(relative_width * (max_fraction * valid_size + 1))
        start = jnp.floor(relative_start * (valid_size - width + 1))
        indices = jnp.arange(axis_size)
        return ((indices >= start) & (indices < start + width)).any(1)

    time_key, band_key = jax.random.split(key)
    time_mask = sample_mask(time_key, config.time_masks, config.time_mask_share, lengths[:, None, None], frame_count)
    band_mask = sample_mask(band_key, config.band_masks, config.band_mask_share, jnp.array(band_count), band_count)
    return jnp.where(time_mask[:, :, None] | band_mask[:, None], 0, features)
