"""Runs a diarizer on the recordings that need one, and finds what its turns say about lost speech."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import NoReturn

from vpjax.data.recording import Recording
from vpjax.data.rttm import Turn
from vpjax.diarization.types import Diarizer
from vpjax.errors import AudioError

_MIN_OVERLAP_SECONDS = 0.5  # A shorter overlap is the usual change of turn.


@dataclasses.dataclass(frozen=True)
class _FailingOpener:
    error: AudioError

    def __call__(self) -> NoReturn:
        raise self.error


def add_turns(recording: Recording, diarizer: Diarizer | None) -> Recording:
    """Returns `recording` with the turns that `diarizer` finds, unless its speakers are already known."""
    if diarizer is None or recording.turns or recording.has_one_speaker or recording.cues is not None:
        return recording
    try:
        turns = diarizer.diarize_recording(recording)
    except AudioError as error:
        # The transform meets the error when it opens the recording, and so reports it in order.
        return dataclasses.replace(recording, open=_FailingOpener(error))
    return dataclasses.replace(
        recording, turns=tuple(sorted(turns)), is_diarized=True, max_speakers=diarizer.max_speakers
    )


def has_reached_speaker_limit(recording: Recording) -> bool:
    """Returns whether a channel of `recording` has as many speakers as its diarizer can tell apart."""
    speakers = {(turn.channel, turn.speaker) for turn in recording.turns}
    speaker_counts = collections.Counter(channel for channel, _ in speakers)
    return recording.max_speakers is not None and max(speaker_counts.values(), default=0) >= recording.max_speakers


def find_overlaps(turns: Sequence[Turn]) -> list[tuple[float, float]]:
    """Returns the intervals in seconds, from half a second long, in which two people speak on one channel."""
    overlaps = []
    active_turns: list[Turn] = []
    for turn in sorted(turns):
        active_turns = [other for other in active_turns if other.end > turn.start]
        for other in active_turns:
            end = min(turn.end, other.end)
            is_other_person = other.channel == turn.channel and other.speaker != turn.speaker
            if is_other_person and end - turn.start >= _MIN_OVERLAP_SECONDS:
                overlaps.append((turn.start, end))
        active_turns.append(turn)
    return overlaps
