"""The STFT and the mel spectrogram that the trained synthesizers share: 10 ms frames of 16 kHz speech."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from vpjax import ops
from vpjax.features.mel import MelConfig, build_mel_filters, frame_signal

MEL_CONFIG = MelConfig(window_size=512, preemphasis=0)
MEL_FRAME_RATE = MEL_CONFIG.sample_rate // MEL_CONFIG.hop_size  # in Hz
POWER_FLOOR = 1e-9  # of a band's power: ten times the quantization noise of 16-bit audio
DB_PER_LOG_POWER = 10 / np.log(10)  # dB per unit of the natural logarithm of power

# The approximate mean and standard deviation of each log-mel band, in loudness-normalized speech.
MEL_MEAN = np.linspace(-5.5, -12, MEL_CONFIG.bands, dtype=np.float32)
MEL_STD = 3.0

# F0 is clipped to this range.
MIN_F0_HZ = 50.0
MAX_F0_HZ = 800.0
REFERENCE_F0_HZ = 150.0  # The models' log F0 is relative to this.

_BIN_COUNT = MEL_CONFIG.fft_size // 2 + 1
_COMB_TABLE_SIZE = 1024


def _build_window(size: int) -> np.ndarray:
    """Returns a periodic Hann window, scaled so that white noise of unit variance has unit power in every bin."""
    window = np.hanning(size + 1)[:-1]
    return (window / np.linalg.norm(window)).astype(np.float32)


def compute_stft(samples: Array, fft_size: int = MEL_CONFIG.fft_size, hop_size: int = MEL_CONFIG.hop_size) -> Array:
    """Computes a complex STFT whose frame `t` is centred on sample `t * hop_size`.

    Args:
        samples: `[B, S]`.
        fft_size: The window and FFT size, in samples.
        hop_size: The spacing of the frames, in samples.

    Returns:
        `[B, S // hop_size, fft_size // 2 + 1]`.
    """
    return jnp.fft.rfft(frame_signal(samples, fft_size, hop_size) * _build_window(fft_size))


def compute_inverse_stft(spectrum: Array, lengths: Array, hop_size: int = MEL_CONFIG.hop_size) -> Array:
    """Converts the first `lengths` (`[B]`) frames of `spectrum` (`[B, T, bins]`) to `[B, T * hop_size]` samples."""
    _, frame_count, bin_count = spectrum.shape
    fft_size = 2 * (bin_count - 1)
    sample_count = frame_count * hop_size
    windows = ops.make_length_mask(lengths, frame_count) * _build_window(fft_size)

    def add_frames(frames: Array) -> Array:
        return ops.overlap_add(frames[..., None], hop_size)[:, fft_size // 2 :, 0][:, :sample_count]

    samples = add_frames(jnp.fft.irfft(spectrum) * windows) / (add_frames(jnp.square(windows)) + 1e-9)
    return jnp.where(jnp.arange(sample_count) < hop_size * lengths[:, None], samples, 0)


def compute_power(spectrum: Array) -> Array:
    """Returns the squared magnitude of the complex `spectrum`."""
    return jnp.square(spectrum.real) + jnp.square(spectrum.imag)


@functools.cache
def _build_averaging_filters() -> np.ndarray:
    """Returns the mel filter bank `[bins, bands]`, with each filter's weights summing to 1."""
    filters = build_mel_filters(MEL_CONFIG)
    return filters / filters.sum(0)


def convert_to_log_mel(spectrum: Array) -> Array:
    """Converts the complex `spectrum`, `[B, T, bins]`, to the log of each mel band's mean power, `[B, T, bands]`."""
    return jnp.log(
        jnp.matmul(compute_power(spectrum), _build_averaging_filters(), precision=lax.Precision.HIGHEST) + POWER_FLOOR
    )


@functools.cache
def build_band_interpolation() -> np.ndarray:
    """Returns the `[bands, bins]` matrix that interpolates linearly between the centres of the mel bands."""
    bins = np.arange(_BIN_COUNT)
    centres = bins @ _build_averaging_filters()
    return np.stack([np.interp(bins, centres, one_hot) for one_hot in np.eye(MEL_CONFIG.bands)]).astype(np.float32)


@functools.cache
def _build_comb_table() -> np.ndarray:
    """Returns the harmonic combs `[_COMB_TABLE_SIZE, bands]` of F0 values that are evenly spaced in log F0."""
    f0_hz = np.geomspace(MIN_F0_HZ, MAX_F0_HZ, _COMB_TABLE_SIZE)[:, None, None]
    f0_bins = f0_hz * MEL_CONFIG.fft_size / MEL_CONFIG.sample_rate
    bins = np.arange(_BIN_COUNT)[:, None]
    nearby_harmonics = np.maximum(np.round(bins / f0_bins), 1) + np.arange(-2, 3)
    offsets = bins - nearby_harmonics * f0_bins
    hann_response = np.sinc(offsets) + (np.sinc(offsets - 1) + np.sinc(offsets + 1)) / 2
    # A Hann window's equivalent noise bandwidth is 1.5 bins.
    bin_power = (f0_bins / 1.5 * np.square(hann_response) * (nearby_harmonics > 0)).sum(-1)
    return (bin_power @ _build_averaging_filters()).astype(np.float32)


def compute_harmonic_comb(f0_hz: Array) -> Array:
    """Returns each mel band's power for equal harmonics of F0, relative to white noise of the same total power.

    Args:
        f0_hz: `[B, T]`, 0 where unvoiced.

    Returns:
        `[B, T, bands]`, which is 1 in unvoiced frames.
    """
    fraction = jnp.log(jnp.clip(f0_hz, MIN_F0_HZ, MAX_F0_HZ) / MIN_F0_HZ) / np.log(MAX_F0_HZ / MIN_F0_HZ)
    indices = jnp.round(fraction * (_COMB_TABLE_SIZE - 1)).astype(int)
    return jnp.where(f0_hz[..., None] > 0, jnp.asarray(_build_comb_table())[indices], 1)
