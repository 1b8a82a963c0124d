"""Framing and log-mel features, as JAX functions of padded batches."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from vpjax import ops


@dataclasses.dataclass(frozen=True)
class MelConfig:
    """The settings of a mel spectrogram.

    Attributes:
        sample_rate: The audio's sample rate, in Hz.
        bands: The number of mel bands.
        fft_size: The FFT size, in samples.
        window_size: The Hann window's size, in samples.
        hop_size: The spacing of the frames, in samples.
        preemphasis: The coefficient of the pre-emphasis filter.
    """

    sample_rate: int = 16000
    bands: int = 80
    fft_size: int = 512
    window_size: int = 400
    hop_size: int = 160
    preemphasis: float = 0.97


def build_mel_filters(config: MelConfig) -> np.ndarray:
    """Returns Slaney's filter bank `[bins, bands]` for `config`. It equals librosa's, whose import takes seconds."""
    # Slaney's scale is linear up to 1 kHz, which is mel 15, and logarithmic above.
    break_mel = 15
    log_step = np.log(6.4) / 27
    max_mel = break_mel + np.log(config.sample_rate / 2000) / log_step
    mels = np.linspace(0, max_mel, config.bands + 2)
    edges_hz = np.where(mels < break_mel, mels * 200 / 3, 1000 * np.exp(log_step * (mels - break_mel)))
    bins_hz = np.fft.rfftfreq(config.fft_size, 1 / config.sample_rate)
    triangles = [np.interp(bins_hz, edges_hz[band : band + 3], [0, 1, 0]) for band in range(config.bands)]
    return (np.stack(triangles, axis=1) * 2 / (edges_hz[2:] - edges_hz[:-2])).astype(np.float32)


def frame_signal(samples: Array, frame_size: int, hop_size: int, before: int | None = None) -> Array:
    """Splits waveforms into overlapping frames, padding them with zeros.

    Args:
        samples: `[B, S]`.
        frame_size: Samples per frame.
        hop_size: The spacing of the frames, in samples.
        before: Frame `t` starts this many samples before sample `t * hop_size`. By default it is centred there.

    Returns:
        `[B, S // hop_size, frame_size]`.
    """
    if before is None:
        before = frame_size // 2
    frame_count = samples.shape[1] // hop_size
    hops_per_frame = -(-frame_size // hop_size)
    padded = jnp.pad(samples, ((0, 0), (before, frame_size + hop_size)))
    hops = padded[:, : (frame_count + hops_per_frame) * hop_size].reshape(len(samples), -1, hop_size)
    shifted = [hops[:, shift : shift + frame_count] for shift in range(hops_per_frame)]
    return jnp.concatenate(shifted, axis=-1)[..., :frame_size]


def compute_autocorrelation(frames: Array | np.ndarray, lag_count: int) -> Array:
    """Returns the unnormalized autocorrelation `[..., lag_count]` of `frames` (`[..., frame_size]`), from lag 0."""
    fft_size = -(-(frames.shape[-1] + lag_count - 1) // 128) * 128
    spectrum = jnp.fft.rfft(frames, fft_size)
    return jnp.fft.irfft(jnp.square(spectrum.real) + jnp.square(spectrum.imag))[..., :lag_count]


def compute_band_energies(frames: Array, window: np.ndarray, filters: np.ndarray) -> Array:
    """Applies a filter bank to the power spectrum of each frame.

    Args:
        frames: `[..., frame_size]`.
        window: `[frame_size]`.
        filters: `[bins, bands]`. The number of bins sets the FFT size.

    Returns:
        `[..., bands]`.
    """
    spectrum = jnp.fft.rfft(frames * window.astype(np.float32), 2 * (len(filters) - 1))
    power = jnp.square(spectrum.real) + jnp.square(spectrum.imag)
    return jnp.matmul(power, filters.astype(np.float32), precision=lax.Precision.HIGHEST)


def compute_log_mel(samples: Array, lengths: Array, config: MelConfig) -> tuple[Array, Array]:
    """Computes a log-mel spectrogram.

    Args:
        samples: `[B, S]` at `config.sample_rate`.
        lengths: `[B]` valid samples.
        config: The spectrogram's settings.

    Returns:
        The natural logarithm of the band energies, `[B, S // hop_size, bands]`, and its `[B]` valid frames.
    """
    emphasized = samples - config.preemphasis * jnp.pad(samples[:, :-1], ((0, 0), (1, 0)))
    emphasized = ops.mask_padding(emphasized[..., None], lengths)[..., 0]
    frames = frame_signal(emphasized, config.window_size, config.hop_size)
    energies = compute_band_energies(frames, np.hanning(config.window_size), build_mel_filters(config))
    return jnp.log(energies + 2.0**-24), lengths // config.hop_size


def standardize_features(features: Array, lengths: Array) -> Array:
    """Gives each band of `features` (`[B, T, bands]`) zero mean and unit variance over its `lengths` valid frames."""
    mean, variance = ops.masked_moments(features, lengths, ddof=1)
    return ops.mask_padding((features - mean) / (jnp.sqrt(variance) + 1e-5), lengths)


def compute_conformer_features(samples: Array, lengths: Array, config: MelConfig) -> tuple[Array, Array]:
    """Computes a conformer's input, a log-mel spectrogram that is standardized per utterance.

    Args:
        samples: `[B, S]` at `config.sample_rate`.
        lengths: `[B]` valid samples.
        config: The spectrogram's settings.

    Returns:
        `[B, S // hop_size, bands]`, and its `[B]` valid frames.
    """
    features, frame_lengths = compute_log_mel(samples, lengths, config)
    return standardize_features(features, frame_lengths), frame_lengths
