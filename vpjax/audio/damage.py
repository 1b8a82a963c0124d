"""Records the audio that a decoder loses, and describes it for the user."""

import dataclasses

from vpjax.errors import AudioError

# Headers, encoder padding and partial packets make the ends of a healthy file inexact by less than this.
EDGE_TOLERANCE_SECONDS = 0.1
_MAX_OVERSHOOT_SECONDS = 0.5  # Kaldi's extract-segments tolerates the same
_MAX_LISTED_HOLES = 5


class NotAudioError(AudioError):
    """No decoder finds audio in the file."""


@dataclasses.dataclass
class DecodeDiagnostics:
    """What the decoder found while it read a file. It is complete once the blocks are exhausted.

    Each complete pass overwrites the fields, so one instance can serve several passes over the same source.

    Attributes:
        lost_seconds: The duration of audio that could not be decoded.
        damage: The cause, the duration lost and its position, as text for a report. Empty if nothing was lost.
        track: The audio track that was decoded, as text for a report. Empty if the file has only one.
    """

    lost_seconds: float = 0.0
    damage: str = ""
    track: str = ""


class DamageLog:
    """Collects the damage within one span of a recording. All positions are sample indices in the recording."""

    def __init__(self, span: range, sample_rate: int) -> None:
        """Starts an empty log for the samples in `span`. `sample_rate` converts positions to seconds."""
        self._span = span
        self._sample_rate = sample_rate
        self._holes: list[range] = []
        self._messages: list[str] = []
        self._missing_sample_count = 0
        self._first_jump_message = ""

    def add_hole(self, start: int, stop: int) -> None:
        """Records that silence replaces the undecodable samples from `start` to `stop`."""
        hole = self._clip_to_span(start, stop)
        if not hole:
            return
        if self._holes and hole.start - self._holes[-1].stop < EDGE_TOLERANCE_SECONDS * self._sample_rate:
            hole = range(self._holes.pop().start, hole.stop)
        self._holes.append(hole)

    def add_truncation(self, position: int, declared_end: int) -> None:
        """Records that the audio ends at `position` although the header declares `declared_end` samples."""
        missing = self._clip_to_span(position, declared_end)
        if len(missing) > EDGE_TOLERANCE_SECONDS * self._sample_rate:
            self._missing_sample_count += len(missing)
            self._messages.append(
                f"truncated: {self._format_time(len(missing))} s lost; the audio ends at "
                f"{self._format_time(position)} s, but the header declares {self._format_time(declared_end)} s"
            )

    def add_open_truncation(self, position: int, min_end: int) -> None:
        """Records that a file with no declared length is cut at `position`, and had at least `min_end` samples."""
        if position >= self._span.stop:
            return
        missing = self._clip_to_span(position, min_end)
        self._missing_sample_count += len(missing)
        is_measured = len(missing) > EDGE_TOLERANCE_SECONDS * self._sample_rate
        amount = f"at least {self._format_time(len(missing))} s" if is_measured else "an unknown duration"
        self._messages.append(
            f"truncated: {amount} lost; the file is cut off or unreadable at {self._format_time(position)} s"
        )

    def add_timestamp_jump(self, position: int, sample_count: int) -> None:
        """Records that a gap of `sample_count` samples at `position` was too long to fill. Only the first is named."""
        self._first_jump_message = self._first_jump_message or (
            f"damaged timestamps: a gap of {self._format_time(sample_count)} s at {self._format_time(position)} s "
            "is too long to fill with silence, so later times are shifted"
        )

    def check_overshoot(self, recording_end: int) -> None:
        """Records damage if the span ends far past `recording_end`, unless a truncation already explains that."""
        overshoot = self._clip_to_span(recording_end, self._span.stop)
        if len(overshoot) > _MAX_OVERSHOOT_SECONDS * self._sample_rate and not self._messages:
            self._missing_sample_count += len(overshoot)
            self._messages.append(
                f"the segment ends at {self._format_time(self._span.stop)} s, but the recording ends at "
                f"{self._format_time(recording_end)} s: {self._format_time(len(overshoot))} s missing"
            )

    def get_lost_seconds(self) -> float:
        """Returns the total duration lost."""
        return (self._missing_sample_count + sum(map(len, self._holes))) / self._sample_rate

    def describe_damage(self) -> str:
        """Returns each cause with the duration lost and its position, or "" if there is no damage."""
        messages = [self._describe_holes(), self._first_jump_message, *self._messages]
        return "; ".join(message for message in messages if message)

    def _describe_holes(self) -> str:
        if not self._holes:
            return ""
        spans = ", ".join(
            f"{self._format_time(hole.start)} to {self._format_time(hole.stop)} s"
            for hole in self._holes[:_MAX_LISTED_HOLES]
        )
        if len(self._holes) > _MAX_LISTED_HOLES:
            spans += f" and {len(self._holes) - _MAX_LISTED_HOLES} more"
        total = self._format_time(sum(map(len, self._holes)))
        return f"damaged audio: {total} s lost to undecodable data, at {spans}"

    def _clip_to_span(self, start: int, stop: int) -> range:
        return range(max(start, self._span.start), min(stop, self._span.stop))

    def _format_time(self, sample_count: int) -> str:
        seconds = sample_count / self._sample_rate
        return f"{seconds:.2f}" if 0 < seconds < 0.1 else f"{seconds:.1f}"
