"""Positions decoded frames at their timestamps, and fills the gaps between them with silence."""

import enum
from collections.abc import Iterator

import numpy as np

from vpjax.audio.damage import EDGE_TOLERANCE_SECONDS, DamageLog
from vpjax.audio.stream import generate_silence

# A timestamp within this of the sample count is jitter. Drift accumulates until it is corrected.
_MAX_JITTER_SECONDS = 0.1
_MAX_ROUNDING_SECONDS = 0.002  # Matroska rounds timestamps to 1 ms
# Timestamps that jump backwards for less than this are corrupt values, and not a reset of the clock.
_MAX_OUTLIER_SECONDS = 1
# The silence in a recording is limited, so that a small file with absurd timestamps cannot take days to convert.
_MAX_SILENCE_SECONDS = 3600
_MAX_SILENCE_PER_DECODED_SAMPLE = 20


class Continuity(enum.IntEnum):
    """What is known about the data between two decoded frames, in order of severity."""

    INTACT = 0  # a gap in the timestamps is a pause in the recording
    SUSPECT = 1  # a gap larger than jitter is lost audio
    BROKEN = 2  # any gap is lost audio


class Timeline:
    """Tracks the position in a recording, and cuts one span out of the blocks that are appended.

    Decoded audio is never dropped: when timestamps go backwards, the later ones are shifted to follow on.

    Attributes:
        position: The index in the recording of the next sample.
    """

    def __init__(self, span: range, sample_rate: int, channel_count: int, damage_log: DamageLog) -> None:
        """Starts at position 0. Only the sample indices in `span` are yielded, and holes go to `damage_log`."""
        self.position = 0
        self._span = span
        self._sample_rate = sample_rate
        self._channel_count = channel_count
        self._damage_log = damage_log
        self._timestamp_shift = 0
        self._revocable_shift = 0
        self._revocable_until = 0
        self._silence_budget = _MAX_SILENCE_SECONDS * sample_rate
        self._has_audio = False

    def skip_to(self, time: float) -> None:
        """Moves to `time`, in seconds, after a seek. No audio before it is needed."""
        self.position = max(round(time * self._sample_rate), 0)

    def advance_to(self, time: float, continuity: Continuity) -> Iterator[np.ndarray]:
        """Yields the silence up to the timestamp `time`, in seconds. `continuity` says whether it is damage."""
        gap = round(time * self._sample_rate) + self._timestamp_shift - self.position
        gap -= self._revoke_shift(gap)
        is_exact = continuity is Continuity.BROKEN or not self._has_audio
        is_hole = continuity is Continuity.BROKEN or (continuity is Continuity.SUSPECT and self._has_audio)
        tolerance = (_MAX_ROUNDING_SECONDS if is_exact else _MAX_JITTER_SECONDS) * self._sample_rate
        if gap < -_MAX_JITTER_SECONDS * self._sample_rate:
            self._timestamp_shift -= gap
            self._revocable_shift -= gap
            self._revocable_until = self.position + _MAX_OUTLIER_SECONDS * self._sample_rate
        elif gap > self._silence_budget:
            self._damage_log.add_timestamp_jump(self.position, gap)
            self._timestamp_shift -= gap
        elif gap > tolerance:
            # A capture of a broadcast starts with a partial packet.
            if is_hole and self.position + gap > EDGE_TOLERANCE_SECONDS * self._sample_rate:
                self._damage_log.add_hole(self.position, self.position + gap)
            self._silence_budget -= gap
            yield from generate_silence(len(range(gap)[self._advance_position(gap)]), self._channel_count)

    def append_block(self, block: np.ndarray) -> Iterator[np.ndarray]:
        """Yields the part of `block`, shaped [samples, channels], that lies in the span."""
        self._has_audio = True
        self._silence_budget += _MAX_SILENCE_PER_DECODED_SAMPLE * len(block)
        selection = block[self._advance_position(len(block))]
        if len(selection):
            yield selection

    def shift_position(self, position: int) -> int:
        """Returns where `position`, a sample index on the container's clock, lies after any unfilled gaps."""
        return position + min(self._timestamp_shift, 0)

    def is_finished(self) -> bool:
        """Returns whether the end of the span is reached."""
        return self.position >= self._span.stop

    def _revoke_shift(self, gap: int) -> int:
        """Undoes a recent backward jump if `gap`, in samples, returns to the earlier clock. Returns the correction."""
        if self.position > self._revocable_until:
            self._revocable_shift = 0
        correction = self._revocable_shift
        if gap < max(correction - _MAX_JITTER_SECONDS * self._sample_rate, 1):
            return 0
        self._timestamp_shift -= correction
        self._revocable_shift = 0
        return correction

    def _advance_position(self, sample_count: int) -> slice:
        """Advances by `sample_count` samples, and returns the slice of them that lies in the span."""
        selection = slice(max(self._span.start - self.position, 0), max(self._span.stop - self.position, 0))
        self.position += sample_count
        return selection
