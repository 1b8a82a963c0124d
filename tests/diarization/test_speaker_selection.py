"""Tests of the step from speaker probabilities to turns."""

import numpy as np
import pytest

from vpjax.data.rttm import Turn
from vpjax.diarization.speaker_selection import ChannelProbabilities, build_turns

FRAME_COUNT = 2000


def build_channel(channel, *spans):
    """Returns 20 s in which each `(start, end, level in dB, probabilities)` applies, with times in seconds."""
    probabilities = np.zeros((FRAME_COUNT, 8), np.float16)
    levels_db = np.full(FRAME_COUNT, -90.0)
    for start, end, level_db, values in spans:
        frames = slice(round(100 * start), round(100 * end))
        probabilities[frames, : len(values)] = values
        levels_db[frames] = level_db
    return ChannelProbabilities((channel,), probabilities, levels_db)


def build_dialogue(channel, first_db, second_db):
    return build_channel(channel, (0, 8, first_db, [1, 0]), (10, 18, second_db, [0, 1]))


@pytest.mark.parametrize(
    ("seconds", "probabilities", "is_speaker"),
    [
        (0.2, [0.1, 0.8], True),
        (0.2, [1, 0.95], True),
        (0.05, [0, 1], False),
        (2, [0.3, 0.7], False),
        (4, [0.3, 0.7], True),
    ],
    ids=["short_reply", "overlapped_reply", "click", "brief_and_uncertain", "long_and_uncertain"],
)
def test_second_speaker_needs_confidence_or_duration(seconds, probabilities, is_speaker):
    turns = build_turns([build_channel(0, (0, 10, -20, [1]), (12, 12 + seconds, -20, probabilities))])

    if is_speaker:
        assert [turn for turn in turns if turn.speaker == "speaker2"] == [Turn(12, 12 + seconds, "speaker2")]
    else:
        assert turns == []


def test_labels_follow_first_appearance_and_not_the_network_outputs():
    turns = build_turns([build_channel(0, (0, 2, -20, [0, 0, 0, 1]), (4, 6, -20, [1]))])

    assert turns == [Turn(0, 2, "speaker1"), Turn(4, 6, "speaker2")]


def test_channel_without_a_confident_speaker_gets_a_turn_beside_a_dialogue():
    turns = build_turns([build_dialogue(0, -20, -20), build_channel(1, (19, 20, -40, [0.2]))])

    assert turns[-1] == Turn(19, 20, "speaker3", 1)


def test_person_on_both_channels_has_one_label():
    turns = build_turns([build_dialogue(0, -20, -24), build_dialogue(1, -24, -20)])

    assert turns == [
        Turn(0, 8, "speaker1"),
        Turn(0, 8, "speaker1", 1),
        Turn(10, 18, "speaker2"),
        Turn(10, 18, "speaker2", 1),
    ]


def test_one_microphone_per_person_has_no_turns_despite_crosstalk():
    assert build_turns([build_dialogue(0, -20, -35), build_dialogue(1, -35, -20)]) == []


def test_channel_with_only_crosstalk_keeps_its_turns():
    turns = build_turns([build_dialogue(0, -20, -20), build_dialogue(1, -40, -40)])

    assert [turn for turn in turns if turn.channel == 1] == [Turn(0, 8, "speaker1", 1), Turn(10, 18, "speaker2", 1)]


def test_reply_during_speech_on_another_channel_is_another_person():
    turns = build_turns([build_dialogue(0, -20, -20), build_channel(1, (3, 4, -20, [1]))])

    assert turns == [Turn(0, 8, "speaker1"), Turn(3, 4, "speaker2", 1), Turn(10, 18, "speaker3")]
