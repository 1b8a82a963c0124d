"""Extracts the F0 contour of each utterance, with vpjax's tracker or with Praat."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.decode import AudioSource
from vpjax.errors import import_extra
from vpjax.evaluation.feature_cache import FeatureCache
from vpjax.metrics.utility import PITCH_RANGE_HZ
from vpjax.prosody.f0_extraction import F0_FRAME_RATE, build_f0_extractor
from vpjax.runtime.feature_store import Features
from vpjax.runtime.mesh import InferenceRuntime


class F0Extractor:
    """Extracts F0 contours through a cache.

    Args:
        method: The pitch tracker.
        cache: Stores the contours.
        devices: Runs vpjax's tracker.
    """

    def __init__(self, method: Literal["vpjax", "praat"], cache: FeatureCache, devices: InferenceRuntime) -> None:
        self._method = method
        self._cache = cache
        self._track_pitch = build_f0_extractor(devices, *PITCH_RANGE_HZ)

    def extract_f0(self, audio: Sequence[AudioSource]) -> Iterator[np.ndarray]:
        """Yields the F0 of each item of `audio` in Hz, [frames], with one frame per 10 ms and 0 where unvoiced."""
        for features in self._cache.get_features("Tracking pitch", ("f0", self._method), audio, self._compute_features):
            yield features["f0_hz"]

    def _compute_features(self, waveforms: list[np.ndarray]) -> list[Features]:
        contours = map(extract_praat_f0, waveforms) if self._method == "praat" else self._track_pitch(waveforms)
        return [{"f0_hz": f0_hz} for f0_hz in contours]


def extract_praat_f0(waveform: np.ndarray) -> np.ndarray:
    """Returns Praat's F0 of the 16 kHz `waveform` in Hz, [frames], with one frame per 10 ms and 0 where unvoiced."""
    parselmouth = import_extra("parselmouth", "praat")
    sound = parselmouth.Sound(waveform.astype(float), SAMPLE_RATE)
    return sound.to_pitch(1 / F0_FRAME_RATE, *PITCH_RANGE_HZ).selected_array["frequency"]
