"""The 10 ms log-mel frames that the vocoder and the trainable synthesizers have in common."""

from collections.abc import Callable, Sequence

import jax
import numpy as np

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.loudness import compute_normalization_gain
from vpjax.features import stft
from vpjax.features.stft import MEL_CONFIG
from vpjax.models.f0 import MEL_FRAMES_PER_FRAME
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.mesh import InferenceRuntime


def compute_analysis_gain(waveform: np.ndarray) -> float:
    """Returns the gain that brings the speech in the 16 kHz `waveform` to -23 dBFS."""
    return compute_normalization_gain(waveform, 2 * MEL_CONFIG.hop_size)


def pad_to_whole_frames(waveform: np.ndarray) -> np.ndarray:
    """Pads the 16 kHz `waveform` with zeros to a multiple of 10 ms."""
    return np.pad(waveform, (0, -len(waveform) % MEL_CONFIG.hop_size))


def pair_f0_frames(f0_hz: np.ndarray) -> np.ndarray:
    """Reshapes `f0_hz` from `[T]` to `[ceil(T / 2), 2]`, for the networks that run on 20 ms frames."""
    return np.pad(f0_hz, (0, -len(f0_hz) % MEL_FRAMES_PER_FRAME)).reshape(-1, MEL_FRAMES_PER_FRAME)


def build_mel_extractor(devices: InferenceRuntime) -> Callable[[Sequence[np.ndarray]], list[np.ndarray]]:
    """Builds a function from 16 kHz waveforms to log-mel frames `[T, 80]` at -23 dBFS, which runs on `devices`."""

    def compute_mel(_: None, lengths: jax.Array, waveforms: jax.Array) -> tuple[jax.Array, jax.Array]:
        return stft.convert_to_log_mel(stft.compute_stft(waveforms)), lengths // MEL_CONFIG.hop_size

    run_batched = devices.build_batched_function(
        compute_mel, None, Buckets(min_length=4 * SAMPLE_RATE, accelerator_batch_length=512 * SAMPLE_RATE), MEL_CONFIG
    )

    def extract_mel(waveforms: Sequence[np.ndarray]) -> list[np.ndarray]:
        rows = [BatchItem((waveform * compute_analysis_gain(waveform),)) for waveform in waveforms]
        return [mel[:frame_count] for mel, frame_count in run_batched(rows)]

    return extract_mel
