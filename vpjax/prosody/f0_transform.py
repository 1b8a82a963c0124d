"""Moves the shape of the source's F0 into a pseudo-speaker's range. The source's level and spread are removed."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
import scipy  # It loads its slow `stats` on first use.

from vpjax.asr.types import WORD_F0_RATE, Word
from vpjax.pseudo_speakers.pool import F0_QUANTILES

_MIN_VOICED_HZ = 50
_MIN_VOICED_FRAMES = 4
_MAX_Z_SCORE = 3.0
_MIN_SOURCE_STD = 0.02
_OUTPUT_STD_RANGE = (0.12, 0.22)  # the minimum and maximum standard deviation of the output's log F0
_MIN_OUTPUT_HZ = 78.0  # Below this, the TTS model creaks or jumps an octave.
_INTERDECILE_RANGE_IN_STDS = 2.56


@dataclasses.dataclass(frozen=True, repr=False)
class F0Range:
    """A speaker's distribution of log F0, by estimates that creak and octave errors don't move.

    Attributes:
        median: The median of the natural log of F0 in Hz.
        std: Its standard deviation, from the interdecile range.
    """

    median: float
    std: float

    @classmethod
    def from_contours(cls, contours_hz: Iterable[np.ndarray | None]) -> Self | None:
        """Returns the range of the voiced frames of `contours_hz`, or None if there are too few."""
        f0_hz = np.concatenate([np.zeros(0), *(contour for contour in contours_hz if contour is not None)])
        log_f0 = np.log(f0_hz[f0_hz > _MIN_VOICED_HZ])
        if len(log_f0) < _MIN_VOICED_FRAMES:
            return None
        low, median, high = np.percentile(log_f0, [10, 50, 90])
        return cls(float(median), max(float(high - low) / _INTERDECILE_RANGE_IN_STDS, _MIN_SOURCE_STD))


def transfer_f0(
    predicted_hz: np.ndarray,
    f0_rate: float,
    start_seconds: float,
    words: Sequence[Word],
    source_range: F0Range,
    target_range: F0Range,
) -> np.ndarray:
    """Returns a TTS model's F0 contour with the source's intonation in its voiced frames.

    Args:
        predicted_hz: The model's contour, `[frames]`, which decides the voicing.
        f0_rate: Its values per second.
        start_seconds: The source's time at its first frame.
        words: The source's words, with their `f0_hz`.
        source_range: The source speaker's range.
        target_range: The pseudo-speaker's range.
    """
    source_hz_by_frame = {}
    for word in words:
        first_frame = round((word.start - start_seconds) * WORD_F0_RATE)
        for offset, f0_hz in enumerate(() if word.f0_hz is None else word.f0_hz):
            if f0_hz > 0:
                source_hz_by_frame[first_frame + offset] = f0_hz
    if not source_hz_by_frame:
        return predicted_hz

    source_frames, source_hz = np.array(sorted(source_hz_by_frame.items())).T
    z_scores = np.clip((np.log(source_hz) - source_range.median) / source_range.std, -_MAX_Z_SCORE, _MAX_Z_SCORE)
    z_scores = np.interp(np.arange(len(predicted_hz)) * WORD_F0_RATE / f0_rate, source_frames, z_scores)
    std = np.clip(target_range.std, *_OUTPUT_STD_RANGE)
    median = max(target_range.median, np.log(_MIN_OUTPUT_HZ) + 2 * std)
    transferred_hz = np.maximum(np.exp(median + std * z_scores), _MIN_OUTPUT_HZ)
    return np.where(predicted_hz > _MIN_VOICED_HZ, transferred_hz, predicted_hz).astype(np.float32)


def map_f0(f0_hz: np.ndarray, is_active: np.ndarray, target_quantiles_hz: np.ndarray, mapping: str) -> np.ndarray:
    """Returns a voice converter's F0 contour, moved to a pseudo-speaker's distribution.

    Args:
        f0_hz: The source's contour, `[frames]`, with 0 where unvoiced.
        is_active: The frames of this speaker, `[frames]`. The others stay as they are.
        target_quantiles_hz: The pseudo-speaker's F0 at `F0_QUANTILES`.
        mapping: "median" scales the contour, and "quantiles" matches each quantile.
    """
    is_mapped = is_active & (f0_hz > 0)
    if not is_mapped.any():
        return f0_hz
    mapped_hz = f0_hz.copy()
    if mapping == "median":
        mapped_hz[is_mapped] *= np.median(target_quantiles_hz) / np.median(f0_hz[is_mapped])
    else:
        quantiles = (scipy.stats.rankdata(f0_hz[is_mapped]) - 0.5) / is_mapped.sum()
        mapped_hz[is_mapped] = np.interp(quantiles, F0_QUANTILES, target_quantiles_hz)
    return mapped_hz
