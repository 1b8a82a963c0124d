"""Tests of the status that a cascade gives a recording."""

import numpy as np
import pytest
from helpers import build_words, parse_intervals

from vpjax import AudioError
from vpjax.asr.types import ConfidenceThresholds
from vpjax.diarization.types import SpeakerTrack
from vpjax.pipeline.quality import assess_quality

CONFIDENT_WORDS = build_words("word " * 200)  # from 0 to 80 s
UNCERTAIN_WORDS = build_words("word " * 40, start=80, confidence=0.5)  # from 80 to 96 s


def assess_loud_recording(words, seconds):
    """Returns the report of a mono recording that is as loud as its `words` throughout."""
    levels_db = np.zeros((10 * seconds, 1))
    return assess_quality([SpeakerTrack((), (0,), words)], levels_db, seconds, ConfidenceThresholds())


def assess_call(left_words, right_words, levels_db):
    tracks = [SpeakerTrack(("a",), (0,), left_words), SpeakerTrack(("b",), (1,), right_words)]
    return assess_quality(tracks, levels_db, len(levels_db) / 10, ConfidenceThresholds())


@pytest.mark.parametrize(
    ("words", "seconds", "expected_status"),
    [
        pytest.param(CONFIDENT_WORDS, 80, "ok", id="confident words throughout"),
        pytest.param(CONFIDENT_WORDS + UNCERTAIN_WORDS, 96, "doubtful", id="an uncertain passage"),
        pytest.param(CONFIDENT_WORDS, 96, "doubtful", id="a loud passage without words"),
        pytest.param([], 5, "doubtful", id="sound without words"),
        pytest.param([], 0, "silent", id="no sound"),
    ],
)
def test_the_status_follows_the_words_and_levels(words, seconds, expected_status):
    assert assess_loud_recording(words, seconds).status == expected_status


def test_a_recording_of_only_uncertain_words_is_refused():
    with pytest.raises(AudioError, match=r"not English.*confidence 0\.50"):
        assess_loud_recording(UNCERTAIN_WORDS, 96)


def test_one_uncertain_word_is_not_reported():
    words = build_words("word " * 10) + build_words("name", 4, confidence=0.3) + build_words("word " * 9, 4.4)
    assert assess_loud_recording(words, 8).status == "ok"


@pytest.mark.parametrize("is_transcribed", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_a_lost_second_in_an_hour_is_reported_with_its_time(seed, is_transcribed):
    start = 0.4 * np.random.default_rng(seed).integers(10, 8000)
    words = [word for word in build_words("word " * 9000) if not start - 0.1 < word.start < start + 1.1]
    if is_transcribed:
        words += build_words("foo bar baz", start, confidence=0.3)
    quality = assess_loud_recording(sorted(words, key=lambda word: word.start), 3600)
    assert quality.status == "doubtful"
    assert parse_intervals(quality.cause) == [pytest.approx((start, start + 1.2), abs=0.25)]


def test_an_uncertain_side_of_a_call_is_reported():
    uncertain_words = build_words("word " * 20, step=4, confidence=0.4)
    assert assess_call(CONFIDENT_WORDS, uncertain_words, np.zeros((800, 2))).status == "doubtful"


def test_a_lost_passage_on_the_quieter_side_of_a_call_is_reported():
    levels_db = np.full((200, 2), -90.0)
    levels_db[:80, 0] = 0
    levels_db[100:130, 1] = -30
    quality = assess_call(build_words("word " * 20), build_words("word " * 5, 10, level_db=-30), levels_db)
    assert parse_intervals(quality.cause) == [pytest.approx((12, 13), abs=0.15)]
