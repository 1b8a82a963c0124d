"""The interface of a diarizer, and the speaker tracks into which every system divides a recording."""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from vpjax.asr.types import Word
from vpjax.data.recording import Recording
from vpjax.data.rttm import Turn
from vpjax.features.stft import MEL_FRAME_RATE


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SpeakerTrack:
    """One person's speech in a recording.

    Attributes:
        label: Tells the recording's speakers apart, and is empty if it has one. It enters the key's labels.
        channels: The channels that carry the speech. A voice converter reads the first.
        words: What the person says, in a cascade.
        is_active: Whether the person speaks in each 10 ms frame, `[frames]`; None if the person has every frame.
    """

    label: tuple[str, ...]
    channels: tuple[int, ...]
    words: Sequence[Word] = ()
    is_active: np.ndarray | None = None

    def compute_activity(self) -> np.ndarray | None:
        """Returns `is_active`, or the 10 ms frames that the `words` cover if there are any."""
        if not self.words:
            return self.is_active
        is_active = np.zeros(round(max(word.end for word in self.words) * MEL_FRAME_RATE), bool)
        for word in self.words:
            is_active[round(word.start * MEL_FRAME_RATE) : round(word.end * MEL_FRAME_RATE)] = True
        return is_active


class Diarizer(Protocol):
    """Finds who speaks when in a recording that comes without speaker turns.

    Attributes:
        max_speakers: How many people it can tell apart on one channel; None without a limit.
    """

    max_speakers: int | None = None

    @abstractmethod
    def diarize_recording(self, recording: Recording) -> list[Turn]:
        """Returns the turns of `recording`, in seconds. With none, each channel is taken for one speaker."""


def label_turn_speaker(speaker: str) -> tuple[str, ...]:
    """Returns the track label of a turn's `speaker`. Labels are a stored format."""
    return "speaker", speaker


def label_channel_speaker(channels: tuple[int, ...], source_count: int) -> tuple[str, ...]:
    """Returns the track label of the speaker on `channels`, in a recording with `source_count` such groups."""
    return ("channel", str(min(channels))) if source_count > 1 else ()
