"""Finds a cascade's speaker tracks. Channels are compared by their words, so phase and delay don't matter."""

import bisect
import itertools
from collections.abc import Sequence

import numpy as np

from vpjax.asr.types import SAME_ONSET_SECONDS, Word
from vpjax.data.rttm import Turn
from vpjax.diarization.turns import assign_words, select_turns
from vpjax.diarization.types import SpeakerTrack, label_channel_speaker, label_turn_speaker

_MIN_ECHO_ATTENUATION_DB = 6.0  # A copy that is this much quieter is crosstalk from another channel.
_MIN_ECHO_WORDS = 3
_MAX_ECHO_DELAY_SECONDS = 1.0  # A satellite line takes 0.6 s.


def find_word_tracks(channel_words: Sequence[list[Word]], turns: Sequence[Turn]) -> list[SpeakerTrack]:
    """Returns the speaker tracks in order of their first word, given each channel's words and any speaker `turns`."""
    sources = _remove_crosstalk(channel_words)
    tracks = []
    for channels, words in sources.items():
        if turns:
            for speaker, speaker_words in assign_words(words, select_turns(turns, channels)).items():
                tracks.append(SpeakerTrack(label_turn_speaker(speaker), channels, speaker_words))
        else:
            tracks.append(SpeakerTrack(label_channel_speaker(channels, len(sources)), channels, words))
    return sorted(tracks, key=lambda track: track.words[0].start)


def _remove_crosstalk(channel_words: Sequence[list[Word]]) -> dict[tuple[int, ...], list[Word]]:
    """Returns the words of each group of channels that carry the same speech, without other channels' echoes."""
    active_channels = [channel for channel, words in enumerate(channel_words) if words]
    groups = {channel: {channel} for channel in active_channels}
    echo_indices: dict[int, set[int]] = {channel: set() for channel in active_channels}
    for channel, other_channel in itertools.permutations(active_channels, 2):
        words = channel_words[channel]
        delay = _estimate_echo_delay(words, channel_words[other_channel])
        other_words = [word.shift_time(delay) for word in channel_words[other_channel]]
        attenuations_db = _measure_attenuations(words, other_words)
        echoes = _find_echoes(words, other_words, attenuations_db)
        echo_indices[channel] |= echoes
        equal_level_count = sum(abs(db) < _MIN_ECHO_ATTENUATION_DB for db in attenuations_db.values())
        if equal_level_count > max(len(words), len(other_words)) / 3 or len(echoes) == len(words):
            merged_group = groups[channel] | groups[other_channel]
            groups |= dict.fromkeys(merged_group, merged_group)

    sources = {}
    for channels in sorted({tuple(sorted(group)) for group in groups.values()}):
        transcripts = [
            [word for index, word in enumerate(channel_words[channel]) if index not in echo_indices[channel]]
            for channel in channels
        ]
        if words := _merge_transcripts(transcripts):
            sources[channels] = words
    return sources


def _estimate_echo_delay(words: list[Word], other_words: list[Word]) -> float:
    """Returns how many seconds after `other_words` their echo appears among `words`, or 0 without one.

    People repeat each other too, but in the pauses. An echo arrives while the other person is still speaking.
    """
    other_starts = [other.start for other in other_words]
    lags = []
    for word in words:
        first_index = bisect.bisect(other_starts, word.start - _MAX_ECHO_DELAY_SECONDS)
        recent_words = other_words[first_index : bisect.bisect(other_starts, word.end)]
        center = (word.start + word.end) / 2
        if not any(other.start < center < other.end for other in recent_words):
            continue
        for other in recent_words:
            is_louder = other.level_db - word.level_db >= _MIN_ECHO_ATTENUATION_DB
            if is_louder and other.text == word.text and word.start > other.start:
                lags.append(word.start - other.start)

    sorted_lags = np.sort(lags)
    cluster_sizes = np.searchsorted(sorted_lags, sorted_lags + SAME_ONSET_SECONDS) - np.arange(len(lags))
    if cluster_sizes.max(initial=0) < max(_MIN_ECHO_WORDS + 1, len(other_words) / 4):
        return 0.0
    first_index = int(cluster_sizes.argmax())
    return float(sorted_lags[first_index : first_index + cluster_sizes.max()].mean())


def _measure_attenuations(words: list[Word], other_words: list[Word]) -> dict[int, float]:
    """Returns, by index, how many dB quieter each of the `words` is than the same word at that time in the others."""
    other_starts = [other.start for other in other_words]
    attenuations_db = {}
    for index, word in enumerate(words):
        first_index = bisect.bisect(other_starts, word.start - SAME_ONSET_SECONDS)
        end_index = bisect.bisect(other_starts, word.start + SAME_ONSET_SECONDS)
        for other in other_words[first_index:end_index]:
            if other.text == word.text:
                attenuations_db[index] = other.level_db - word.level_db
                break
    return attenuations_db


def _find_echoes(words: list[Word], other_words: list[Word], attenuations_db: dict[int, float]) -> set[int]:
    """Returns the indices of those `words` that are only crosstalk from `other_words`."""
    echoes = {index for index, db in attenuations_db.items() if db >= _MIN_ECHO_ATTENUATION_DB}
    # Two people may say one word at once, so an echo is assumed only where there are many.
    if len(echoes) < min(_MIN_ECHO_WORDS, len(other_words) / 2):
        return set()
    if len(echoes) > len(other_words) / 10:
        # A word that is about as faint, and overlaps one of the others, is a misrecognized echo.
        threshold_db = 0.7 * np.median([attenuations_db[index] for index in echoes])
        other_starts = [other.start for other in other_words]
        for index, word in enumerate(words):
            end_index = bisect.bisect(other_starts, word.end)
            overlapping = (other for other in other_words[max(end_index - 3, 0) : end_index] if other.end > word.start)
            if any(other.level_db - word.level_db > threshold_db for other in overlapping):
                echoes.add(index)
    return echoes


def _merge_transcripts(transcripts: list[list[Word]]) -> list[Word]:
    """Returns the most confident of the `transcripts`, with the others' words in its gaps."""
    merged, *others = sorted(transcripts, key=lambda words: -sum(word.confidence for word in words))
    for words in others:
        merged_ends = [word.end for word in merged]
        missed_words = []
        for word in words:
            next_index = bisect.bisect(merged_ends, word.start - SAME_ONSET_SECONDS)
            if next_index == len(merged) or merged[next_index].start > word.end + SAME_ONSET_SECONDS:
                missed_words.append(word)
        merged = sorted(merged + missed_words, key=lambda word: word.start)
    return merged
