"""The input features of speaker models, as Kaldi and SpeechBrain define them.

Each function takes `samples`, `[B, S]` at 16 kHz, and `lengths`, `[B]` valid samples. It returns the features,
`[B, T, bands]` at 100 frames per second, and their `[B]` valid frames.
"""

import dataclasses
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from vpjax import ops
from vpjax.config.field_types import PositiveInt
from vpjax.features.mel import MelConfig, compute_band_energies, compute_log_mel, frame_signal

_SAMPLE_RATE = 16000
_WINDOW_SIZE = 400
_HOP_SIZE = 160
_SPEECHBRAIN_DYNAMIC_RANGE_DB = 80
_KALDI_SAMPLE_SCALE = 32768  # Kaldi reads samples as 16-bit integers.
_KALDI_FFT_SIZE = 512
_KALDI_MIN_HZ = 20
_KALDI_PREEMPHASIS = 0.97
_KALDI_CEPSTRAL_LIFTER = 22
_POVEY_WINDOW = np.hanning(_WINDOW_SIZE) ** 0.85
_EPSILON = float(np.finfo(np.float32).eps)


@dataclasses.dataclass(frozen=True)
class FeatureConfig:
    """A speaker model's input features.

    Attributes:
        kind: The feature type.
        bands: The number of mel bands, and of cepstral coefficients.
        subtract: The mean normalization: `bands` subtracts each band's mean over the utterance, and `level` subtracts
            one mean from all bands.
    """

    kind: Literal["speechbrain", "kaldi_fbank", "kaldi_mfcc", "log_mel"] = "speechbrain"
    bands: PositiveInt = 80
    subtract: Literal["bands", "level"] = "bands"


def compute_speaker_features(samples: Array, lengths: Array, config: FeatureConfig) -> tuple[Array, Array]:
    """Computes the mean-normalized features that `config` selects, for `lengths` valid `samples`."""
    if config.kind == "log_mel":
        features, frame_lengths = compute_log_mel(samples, lengths, MelConfig(bands=config.bands))
    elif config.kind == "speechbrain":
        features, frame_lengths = compute_speechbrain_fbank(samples, lengths, config.bands)
    elif config.kind == "kaldi_fbank":
        features, frame_lengths = compute_kaldi_fbank(samples, lengths, config.bands)
    else:
        features, frame_lengths = compute_kaldi_mfcc(samples, lengths, config.bands)
    mean, _ = ops.masked_moments(features, frame_lengths)
    if config.subtract == "level":
        # Only the first MFCC depends on the level.
        mean = mean.at[..., 1:].set(0) if config.kind == "kaldi_mfcc" else mean.mean(-1, keepdims=True)
    return ops.mask_padding(features - mean, frame_lengths), frame_lengths


def compute_speechbrain_fbank(samples: Array, lengths: Array, bands: int) -> tuple[Array, Array]:
    """Computes `bands` features in dB for `lengths` valid `samples`, as `speechbrain.lobes.features.Fbank` does."""
    edges_hz = 700 * np.expm1(_compute_mel_edges(0, bands))
    # SpeechBrain's triangles are symmetric in Hz.
    distances_hz = np.abs(np.fft.rfftfreq(_WINDOW_SIZE, 1 / _SAMPLE_RATE)[:, None] - edges_hz[1:-1])
    filters = np.maximum(1 - distances_hz / np.diff(edges_hz)[:-1], 0)
    samples = ops.mask_padding(samples[..., None], lengths)[..., 0]
    frames = frame_signal(jnp.pad(samples, ((0, 0), (0, _HOP_SIZE))), _WINDOW_SIZE, _HOP_SIZE)
    energies = compute_band_energies(frames, np.hamming(_WINDOW_SIZE + 1)[:-1], filters)
    energies_db = 10 * jnp.log10(jnp.maximum(energies, 1e-10))
    frame_lengths = jnp.where(lengths > 0, lengths // _HOP_SIZE + 1, 0)
    mask = ops.make_length_mask(frame_lengths, energies_db.shape[1])
    peak_db = jnp.where(mask, energies_db, -100).max((1, 2), keepdims=True)
    return jnp.maximum(energies_db, peak_db - _SPEECHBRAIN_DYNAMIC_RANGE_DB), frame_lengths


def compute_kaldi_fbank(
    samples: Array, lengths: Array, bands: int, window: np.ndarray = _POVEY_WINDOW
) -> tuple[Array, Array]:
    """Computes `bands` features for `lengths` valid `samples` with `window`, as `compute-fbank-feats --dither=0`."""
    log_energies, _, frame_lengths = _compute_kaldi_energies(samples, lengths, bands, window)
    return log_energies, frame_lengths


def compute_kaldi_mfcc(samples: Array, lengths: Array, bands: int) -> tuple[Array, Array]:
    """Computes `bands` MFCCs for `lengths` valid `samples`, as `compute-mfcc-feats --dither=0` does.

    The first coefficient is the frame's log energy.
    """
    log_energies, log_frame_energy, frame_lengths = _compute_kaldi_energies(samples, lengths, bands, _POVEY_WINDOW)
    orders = np.arange(bands)
    dct = np.sqrt(2 / bands) * np.cos(np.pi * (orders[:, None] + 0.5) * orders / bands)
    lifter = 1 + _KALDI_CEPSTRAL_LIFTER / 2 * np.sin(np.pi * orders / _KALDI_CEPSTRAL_LIFTER)
    cepstra = jnp.matmul(log_energies, (dct * lifter).astype(np.float32), precision=lax.Precision.HIGHEST)
    return cepstra.at[..., 0].set(log_frame_energy), frame_lengths


def _compute_mel_edges(min_hz: float, bands: int) -> np.ndarray:
    """Returns the `bands + 2` filter edges from `min_hz` to the Nyquist frequency, on the scale `log(1 + hz / 700)`."""
    return np.linspace(np.log1p(min_hz / 700), np.log1p(_SAMPLE_RATE / 2 / 700), bands + 2)


def _compute_kaldi_energies(
    samples: Array, lengths: Array, bands: int, window: np.ndarray
) -> tuple[Array, Array, Array]:
    """Returns the log band energies `[B, T, bands]`, each frame's log energy `[B, T]`, and `[B]` valid frames."""
    frames = frame_signal(samples * _KALDI_SAMPLE_SCALE, _WINDOW_SIZE, _HOP_SIZE, before=0)
    frames -= frames.mean(-1, keepdims=True)
    emphasized = frames - _KALDI_PREEMPHASIS * jnp.concatenate([frames[..., :1], frames[..., :-1]], axis=-1)
    edges = _compute_mel_edges(_KALDI_MIN_HZ, bands)
    bin_mels = np.log1p(np.fft.rfftfreq(_KALDI_FFT_SIZE, 1 / _SAMPLE_RATE) / 700)
    filters = np.stack([np.interp(bin_mels, edges[band : band + 3], [0, 1, 0]) for band in range(bands)], axis=1)
    log_energies = jnp.log(jnp.maximum(compute_band_energies(emphasized, window, filters), _EPSILON))
    log_frame_energy = jnp.log(jnp.maximum(jnp.square(frames).sum(-1), _EPSILON))
    frame_lengths = jnp.maximum((lengths - _WINDOW_SIZE) // _HOP_SIZE + 1, 0)
    return log_energies, log_frame_energy, frame_lengths
