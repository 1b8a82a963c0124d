"""Turns each channel's speaker probabilities into the labelled turns of a recording."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np

from vpjax.data.rttm import Turn
from vpjax.features.stft import MEL_FRAME_RATE

_ACTIVE_PROBABILITY = 0.5
# A speaker needs this many frames in which it leads all others by the margin, or is certain despite overlap.
_MIN_CONFIDENT_FRAMES = 8
_MIN_PROBABILITY_MARGIN = 0.6
_CERTAIN_PROBABILITY = 0.9
# Without those, a speaker needs this many active frames, and this fraction of the channel's speech.
_MIN_UNCERTAIN_FRAMES = 300
_MIN_UNCERTAIN_FRACTION = 0.1
_MIN_SAME_SPEAKER_CORRELATION = 0.7  # between one person's activity on two channels
_MIN_CROSSTALK_ATTENUATION_DB = 10.0


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ChannelProbabilities:
    """The network's result for one channel.

    Attributes:
        channels: The channel, followed by those that duplicate it.
        probabilities: Each speaker's probability in each 10 ms frame, `[frames, speakers]`.
        levels_db: The channel's level in each of those frames, `[frames]`.
    """

    channels: tuple[int, ...]
    probabilities: np.ndarray
    levels_db: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _ChannelSpeaker:
    """One speaker of one channel, and the frames in which that speaker is active."""

    source: ChannelProbabilities
    is_active: np.ndarray


def build_turns(sources: Sequence[ChannelProbabilities]) -> list[Turn]:
    """Returns the sorted turns of all `sources`, or none if no channel has several speakers of its own.

    The labels are `speaker1`, `speaker2` and so on, by first appearance. A person on several channels has one label.
    """
    people = _link_speakers([_select_speakers(source) for source in sources])
    crosstalk = {speaker for person in people for speaker in person if _is_crosstalk(speaker, person)}
    primary_sources = [speaker.source for person in people for speaker in person if speaker not in crosstalk]
    if len(set(primary_sources)) == len(primary_sources):
        return []

    # A channel that holds nothing but crosstalk keeps it, so that every channel has turns.
    removed = {speaker for speaker in crosstalk if speaker.source in primary_sources}
    people = [[speaker for speaker in person if speaker not in removed] for person in people]
    people.sort(key=lambda person: min(speaker.is_active.argmax() for speaker in person))
    turns = []
    for number, person in enumerate(people, 1):
        for speaker in person:
            edges = np.flatnonzero(np.diff(speaker.is_active, prepend=False, append=False)) / MEL_FRAME_RATE
            for (start, end), channel in itertools.product(edges.reshape(-1, 2).tolist(), speaker.source.channels):
                turns.append(Turn(start, end, f"speaker{number}", channel))
    return sorted(turns)


def _select_speakers(source: ChannelProbabilities) -> list[_ChannelSpeaker]:
    """Returns the speakers of `source` for which there is enough evidence, or else one speaker for all speech."""
    probabilities = source.probabilities
    highest = probabilities.max(axis=1)
    min_uncertain_count = max(_MIN_UNCERTAIN_FRAMES, _MIN_UNCERTAIN_FRACTION * (highest > _ACTIVE_PROBABILITY).sum())
    speakers = []
    for index, speaker_probabilities in enumerate(probabilities.T):
        margins = speaker_probabilities - np.delete(probabilities, index, axis=1).max(axis=1)
        is_confident = (margins >= _MIN_PROBABILITY_MARGIN) | (speaker_probabilities >= _CERTAIN_PROBABILITY)
        is_active = speaker_probabilities > _ACTIVE_PROBABILITY
        if is_confident.sum() >= _MIN_CONFIDENT_FRAMES or is_active.sum() >= min_uncertain_count:
            speakers.append(_ChannelSpeaker(source, is_active))
    return speakers or [_ChannelSpeaker(source, highest >= min(highest.max(), _ACTIVE_PROBABILITY))]


def _link_speakers(channel_speakers: Sequence[Sequence[_ChannelSpeaker]]) -> list[list[_ChannelSpeaker]]:
    """Groups the speakers of different channels that start and stop together, and so are one person."""
    people: list[list[_ChannelSpeaker]] = []
    for speakers in channel_speakers:
        candidates = list(people)
        for speaker in speakers:
            correlations = [_correlate_activity(speaker.is_active, person[0].is_active) for person in candidates]
            if max(correlations, default=0) >= _MIN_SAME_SPEAKER_CORRELATION:
                candidates.pop(np.argmax(correlations)).append(speaker)
            else:
                people.append([speaker])
    return people


def _correlate_activity(first: np.ndarray, second: np.ndarray) -> float:
    """Returns the correlation of two boolean arrays, which is 0 if either is constant."""
    covariance = (first & second).mean() - first.mean() * second.mean()
    return float(covariance / (first.std() * second.std() + 1e-12))


def _is_crosstalk(speaker: _ChannelSpeaker, person: Sequence[_ChannelSpeaker]) -> bool:
    """Returns whether `speaker` is much quieter than the same `person` on another channel."""
    levels_db = [np.median(other.source.levels_db[speaker.is_active]) for other in person]
    return bool(max(levels_db) - levels_db[person.index(speaker)] >= _MIN_CROSSTALK_ATTENUATION_DB)
