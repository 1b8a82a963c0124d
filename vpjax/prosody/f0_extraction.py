"""F0 extraction from waveforms. An F0 contour has one value in Hz every 10 ms, with 0 where unvoiced."""

from collections.abc import Callable, Sequence

import jax
import numpy as np

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.features.pitch import PitchConfig, track_pitch
from vpjax.features.yin import YinConfig, estimate_yin_f0
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.mesh import InferenceRuntime

F0_FRAME_RATE = 100
F0_HOP_SIZE = SAMPLE_RATE // F0_FRAME_RATE
# The search range with which the trainable models get their F0, in training and in inference.
F0_RANGE_HZ = (60, 500)

type F0Extractor = Callable[[Sequence[np.ndarray]], list[np.ndarray]]


def build_f0_extractor(devices: InferenceRuntime, floor_hz: float, ceiling_hz: float) -> F0Extractor:
    """Builds a function from 16 kHz waveforms to F0 contours, by autocorrelation with a best-path search.

    Args:
        devices: The devices to run on.
        floor_hz: The lowest F0 to consider.
        ceiling_hz: The highest F0 to consider.
    """
    config = PitchConfig(SAMPLE_RATE, F0_HOP_SIZE, floor_hz, ceiling_hz)

    def extract_f0(_: None, lengths: jax.Array, waveforms: jax.Array) -> jax.Array:
        return track_pitch(waveforms, lengths, config)

    buckets = Buckets(min_length=2 * SAMPLE_RATE, accelerator_batch_length=512 * SAMPLE_RATE, lengths_per_octave=3)
    return _wrap_extractor(devices.build_batched_function(extract_f0, None, buckets, config))


def build_yin_extractor(devices: InferenceRuntime, strict_voicing: bool = False) -> F0Extractor:
    """Builds a function from 16 kHz waveforms to F0 contours, by YIN, which decides each frame independently.

    Args:
        devices: The devices to run on.
        strict_voicing: Whether to count only long, clearly periodic segments as voiced.
    """
    frame_size = 1024 if strict_voicing else 640
    max_aperiodicity = 0.2 if strict_voicing else 0.55
    config = YinConfig(SAMPLE_RATE, *F0_RANGE_HZ, frame_size)

    def extract_f0(_: None, lengths: jax.Array, waveforms: jax.Array) -> jax.Array:
        f0_hz, aperiodicity = estimate_yin_f0(waveforms, lengths, config)
        return f0_hz * (aperiodicity < max_aperiodicity)

    buckets = Buckets(min_length=2 * SAMPLE_RATE, accelerator_batch_length=256 * SAMPLE_RATE, lengths_per_octave=3)
    return _wrap_extractor(devices.build_batched_function(extract_f0, None, buckets, (config, max_aperiodicity)))


def _wrap_extractor(run_batched: Callable[[Sequence[BatchItem]], list[np.ndarray]]) -> F0Extractor:
    """Adapts `run_batched` to take waveforms and to return contours without padding."""

    def extract_contours(waveforms: Sequence[np.ndarray]) -> list[np.ndarray]:
        rows = [BatchItem((waveform,)) for waveform in waveforms]
        return [contour[: row.length // F0_HOP_SIZE] for row, contour in zip(rows, run_batched(rows), strict=True)]

    return extract_contours
