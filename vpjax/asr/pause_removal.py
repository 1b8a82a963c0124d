"""Shortens a waveform's long pauses before ASR, and maps word times back.

The ASR model and the aligner standardize their features over the whole waveform. On one side of a call, which is mostly
silence, that distorts the speech. Shorter input is also faster.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from vpjax.asr.types import Word
from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.windows import LEVEL_BLOCKS_PER_SECOND, compute_block_levels

_BLOCK_SAMPLES = SAMPLE_RATE // LEVEL_BLOCKS_PER_SECOND
_DIGITAL_SILENCE_DB = 70.0  # below the loudest block
_NOISE_FLOOR_PERCENTILE = 10
_NOISE_RANGE_DB = 8.0  # above the noise floor
_MIN_ATTENUATION_DB = 35.0  # below the loudest block
_MARGIN_BLOCKS = 3  # kept on each side of any sound
_MIN_REMOVED_SECONDS = 2.0


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ShortenedWaveform:
    """A waveform without its long pauses.

    Attributes:
        waveform: The remaining `[samples]` at 16 kHz.
        starts: The second in `waveform` at which each remaining interval starts, and the total duration last.
        offsets: The seconds that were removed before each interval.
    """

    waveform: np.ndarray
    starts: np.ndarray
    offsets: np.ndarray

    def restore_times(self, words: Sequence[Word]) -> list[Word]:
        """Returns `words` on the original timeline. Each stays within the interval that holds its center."""
        if not self.offsets.any():
            return list(words)
        restored = []
        for word in words:
            index = np.searchsorted(self.starts[1:-1], (word.start + word.end) / 2, side="right")
            start, end = np.clip([word.start, word.end], *self.starts[index : index + 2]) + self.offsets[index]
            restored.append(dataclasses.replace(word, start=float(start), end=float(end)))
        return restored


def remove_long_pauses(waveform: np.ndarray) -> ShortenedWaveform:
    """Returns a 16 kHz `waveform` with each pause cut to 0.6 s, or unchanged if that would save under 2 s."""
    is_kept = _find_kept_blocks(waveform)
    if (~is_kept).sum() < _MIN_REMOVED_SECONDS * LEVEL_BLOCKS_PER_SECOND:
        return ShortenedWaveform(waveform, np.array([0, len(waveform) / SAMPLE_RATE]), np.zeros(1))
    edges = np.flatnonzero(np.diff(is_kept, prepend=False, append=False)) * _BLOCK_SAMPLES
    first_samples = edges[0::2]
    intervals = [waveform[first:end] for first, end in zip(first_samples, edges[1::2], strict=True)]
    starts = np.cumsum([0, *map(len, intervals)]) / SAMPLE_RATE
    return ShortenedWaveform(np.concatenate(intervals), starts, first_samples / SAMPLE_RATE - starts[:-1])


def _find_kept_blocks(waveform: np.ndarray) -> np.ndarray:
    """Returns whether each tenth of a second, a last partial one included, is near sound above the noise floor."""
    padded = np.append(waveform, np.zeros(-len(waveform) % _BLOCK_SAMPLES, waveform.dtype))
    levels_db = compute_block_levels(padded[:, None])[:, 0]
    levels_db -= levels_db.max()
    if (levels_db <= -_MIN_ATTENUATION_DB).sum() < _MIN_REMOVED_SECONDS * LEVEL_BLOCKS_PER_SECOND:
        return np.ones(len(levels_db), bool)  # No noise floor would remove enough.
    noise_floor_db = np.percentile(levels_db[levels_db > -_DIGITAL_SILENCE_DB], _NOISE_FLOOR_PERCENTILE)
    threshold_db = min(noise_floor_db + _NOISE_RANGE_DB, -_MIN_ATTENUATION_DB)
    return ndimage.maximum_filter1d(levels_db > threshold_db, 2 * _MARGIN_BLOCKS + 1)
