"""Groups timed words into cues, for a transcript on the source's timeline or for captions on the output's."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from vpjax.asr.types import Word
from vpjax.data.cues import Cue, CueWord
from vpjax.diarization.types import SpeakerTrack
from vpjax.pipeline.scheduling import SpokenPhrase
from vpjax.pipeline.speech_analysis import AnalyzedSpeech

_MAX_PAUSE_SECONDS = 0.7
_MAX_CUE_SECONDS = 7.0
_MAX_CUE_CHARACTERS = 84  # two lines of a subtitle
_MIN_CUE_SECONDS = 0.1
_UNTIMED_SOUND_SECONDS = 0.5  # Without the source's timing, the length of a wordless sound does not pass.


def build_review_cues(speech: AnalyzedSpeech) -> list[Cue]:
    """Returns the cues of `speech` on the source's timeline. Speakers from the user's RTTM file keep their labels."""
    has_user_labels = bool(speech.recording.turns) and not speech.recording.is_diarized
    names = _number_speakers(speech.tracks)
    cues = [Cue(start, end) for start, end in speech.wordless_intervals]
    for track in speech.tracks:
        name = track.label[-1] if has_user_labels else names[track.label]
        cues += _split_into_cues(track.words, name, _get_channel(track.channels, speech.channel_count))
    return sorted(cues, key=lambda cue: cue.start)


class Captions(Sequence[Cue]):
    """A recording's cues on the output's timeline. Most jobs write none, so they are built when first read.

    Args:
        speech: The recording's analysis.
        is_timed: Whether the output has the source's timeline.
    """

    def __init__(self, speech: AnalyzedSpeech, is_timed: bool) -> None:
        self._speech = speech
        self._is_timed = is_timed
        self._timed_phrases: list[tuple[int, list[Word], np.ndarray]] = []
        self._is_complete = False

    def record_phrases(self, phrases: Iterable[SpokenPhrase]) -> Iterator[SpokenPhrase]:
        """Yields the `phrases`, which have their final start times. There are no cues until after the last one."""
        for spoken in phrases:
            word_intervals = spoken.word_intervals + spoken.start_seconds
            self._timed_phrases.append((spoken.track_index, spoken.phrase.words, word_intervals))
            yield spoken
        self._is_complete = True

    def __len__(self) -> int:
        return len(self._cues) if self._is_complete else 0

    def __getitem__(self, index: Any) -> Any:
        return (self._cues if self._is_complete else [])[index]

    @functools.cached_property
    def _cues(self) -> list[Cue]:
        speech = self._speech
        track_words: list[list[Word]] = [[] for _ in speech.tracks]
        source_starts = []
        output_ends = []
        for track_index, words, intervals in self._timed_phrases:
            for word, (start, end) in zip(words, np.maximum(intervals, 0).tolist(), strict=True):
                track_words[track_index].append(Word(word.text, start, end, redaction=word.redaction))
                source_starts.append(word.start)
                output_ends.append(end)

        names = _number_speakers(speech.tracks)
        channel_count = 1 if speech.recording.mono else speech.channel_count
        cues = []
        for track, words in zip(speech.tracks, track_words, strict=True):
            cues += _split_into_cues(words, names[track.label], _get_channel(track.channels, channel_count))
        for start, end in speech.wordless_intervals:
            if not self._is_timed:  # The mark follows the last word that began before the sound.
                start = float(np.max(output_ends, initial=0, where=np.less(source_starts, start)))
                end = start + _UNTIMED_SOUND_SECONDS
            cues.append(Cue(start, end))
        return sorted(dict.fromkeys(cues), key=lambda cue: cue.start)


def _number_speakers(tracks: Sequence[SpeakerTrack]) -> dict[tuple[str, ...], str]:
    """Returns a name for each track label that says only when the person first spoke."""
    labels = dict.fromkeys(track.label for track in sorted(tracks, key=lambda track: track.words[0].start))
    return {label: f"Speaker {number}" for number, label in enumerate(labels, 1)}


def _get_channel(channels: tuple[int, ...], channel_count: int) -> int | None:
    return channels[0] if channel_count > 1 and len(channels) == 1 else None


def _split_into_cues(words: Sequence[Word], speaker: str, channel: int | None) -> list[Cue]:
    groups: list[list[Word]] = []
    for word in words:
        if not groups or _starts_new_cue(groups[-1], word):
            groups.append([])
        groups[-1].append(word)
    return [dataclasses.replace(_build_cue(group), speaker=speaker, channel=channel) for group in groups]


def _starts_new_cue(cue_words: Sequence[Word], word: Word) -> bool:
    character_count = sum(len(other.text) + 1 for other in cue_words) + len(word.text)
    is_too_long = character_count > _MAX_CUE_CHARACTERS or word.end - cue_words[0].start > _MAX_CUE_SECONDS
    return is_too_long or word.start - cue_words[-1].end > _MAX_PAUSE_SECONDS


def _build_cue(words: Sequence[Word]) -> Cue:
    start = words[0].start
    end = max(start + _MIN_CUE_SECONDS, *(word.end for word in words))
    return Cue(start, end, words=tuple(CueWord(word.text, word.confidence, word.redaction) for word in words))
