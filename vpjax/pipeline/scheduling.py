"""Decides where turns start, and when each phrase is spoken if the output keeps only the words."""

import bisect
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vpjax.diarization.types import SpeakerTrack
from vpjax.pipeline.types import SynthesizedSegment
from vpjax.tts.phrasing import Phrase

_ANCHOR_GRID_SECONDS = 0.5  # Onsets are rounded, so that the source's exact rhythm does not pass.
_PHRASE_GAP_SECONDS = 0.3
_WORD_END_TOLERANCE_SECONDS = 0.2  # A phrase's last word may reach this far past the next phrase's first.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SpokenPhrase(SynthesizedSegment):
    """A synthesized phrase.

    Attributes:
        phrase: Its words, with their times in the source.
        speech_interval: The seconds in `waveform` at which the words start and end.
        word_intervals: The same for each word, `[words, 2]`.
        track_index: Which of the recording's speakers says it.
    """

    phrase: Phrase
    speech_interval: tuple[float, float]
    word_intervals: np.ndarray
    track_index: int


class _PhraseEnd(NamedTuple):
    source_seconds: float
    output_seconds: float


def find_turn_starts(
    track: SpeakerTrack, tracks: Sequence[SpeakerTrack], turn_seconds: float, comma_seconds: float
) -> list[bool]:
    """Returns whether each word of `track` starts a turn.

    A turn starts after a pause of `turn_seconds`, or after one of `comma_seconds` in which another of `tracks` spoke.
    """
    other_onsets = sorted(word.start for other in tracks if other is not track for word in other.words)
    turn_starts = [True]
    for previous_word, word in itertools.pairwise(track.words):
        pause_seconds = word.start - previous_word.end
        is_interrupted = bisect.bisect(other_onsets, word.start) > bisect.bisect(other_onsets, previous_word.start)
        turn_starts.append(pause_seconds >= turn_seconds or (is_interrupted and pause_seconds >= comma_seconds))
    return turn_starts


def schedule_phrases(phrases: Iterable[SpokenPhrase], anchor_turns: bool, anchor_all: bool) -> Iterator[SpokenPhrase]:
    """Yields `phrases`, given in source order, with start times. None starts before the end of one that it followed.

    Args:
        phrases: Phrases at the pseudo-speakers' own speaking rate.
        anchor_turns: Whether a phrase that starts a turn waits until about the time of its source.
        anchor_all: Whether every phrase does.
    """
    onset = 0.0
    earliest_onset = 0.0
    unfinished: list[_PhraseEnd] = []
    for spoken in phrases:
        source_onset = spoken.phrase.words[0].start
        for end in unfinished:
            if end.source_seconds <= source_onset:
                earliest_onset = max(earliest_onset, end.output_seconds + _PHRASE_GAP_SECONDS)
        unfinished = [end for end in unfinished if end.source_seconds > source_onset]

        anchor = 0.0
        if anchor_all or (anchor_turns and spoken.phrase.starts_turn):
            anchor = round(source_onset / _ANCHOR_GRID_SECONDS) * _ANCHOR_GRID_SECONDS
        speech_start, speech_end = spoken.speech_interval
        onset = max(anchor, earliest_onset, onset, speech_start)

        last_word = spoken.phrase.words[-1]
        source_end = max(last_word.start, last_word.end - _WORD_END_TOLERANCE_SECONDS)
        unfinished.append(_PhraseEnd(source_end, onset + speech_end - speech_start))
        yield dataclasses.replace(spoken, start_seconds=onset - speech_start)
