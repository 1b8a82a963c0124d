"""Tests of finding speaker tracks from each channel's words."""

import dataclasses

import pytest
from helpers import build_words, join_words

from vpjax.data.rttm import Turn
from vpjax.diarization.word_tracks import find_word_tracks

QUESTION = "good morning how are you today"
ANSWER = "very well thank you for asking"


def summarize_tracks(channel_words, turns=()):
    return [(track.channels, join_words(track.words)) for track in find_word_tracks(channel_words, turns)]


def get_track_words(channel_words):
    return [track.words for track in find_word_tracks(channel_words, turns=())]


def build_echo(words, delay_seconds, level_db):
    return [dataclasses.replace(word.shift_time(delay_seconds), level_db=level_db) for word in words]


def test_channels_with_different_words_are_separate_tracks():
    assert summarize_tracks([build_words(QUESTION), build_words(ANSWER, 3)]) == [((0,), QUESTION), ((1,), ANSWER)]


@pytest.mark.parametrize(
    "copy",
    [build_words(QUESTION, 0.02, level_db=-3), build_words(QUESTION.replace("how", "who"), level_db=-9)],
    ids=["delayed", "misrecognized"],
)
def test_channels_with_the_same_speech_are_one_track(copy):
    assert summarize_tracks([build_words(QUESTION), copy]) == [((0, 1), QUESTION)]


def test_a_channel_without_words_has_no_track():
    assert summarize_tracks([[], build_words(QUESTION)]) == [((1,), QUESTION)]


def test_crosstalk_is_removed_from_both_channels():
    left = build_words(QUESTION) + build_words("very well tank you", 3, level_db=-25)
    right = build_words(QUESTION, level_db=-25) + build_words(ANSWER, 3)
    assert summarize_tracks([left, right]) == [((0,), QUESTION), ((1,), ANSWER)]


def test_a_delayed_echo_is_removed():
    left = build_words(" ".join(f"word{index}" for index in range(40)))
    right = build_words(ANSWER, 20)
    assert get_track_words([left, build_echo(left, 0.45, -20) + right]) == [left, right]


def test_a_short_repeated_phrase_is_kept():
    left = build_words(" ".join(f"word{index}" for index in range(40)))
    right = build_echo(left[:4], 0.45, -20) + build_words(ANSWER, 20)
    assert get_track_words([left, right]) == [left, right]


def test_digits_that_are_read_back_are_kept():
    digits = build_words("four one nine two six three eight five")
    left = [word.shift_time(index) for index, word in enumerate(digits)]
    right = build_echo(left, 0.65, -8)
    assert get_track_words([left, right]) == [left, right]


def test_a_few_words_in_common_do_not_merge_two_speakers():
    announcement = build_words("this call may be recorded")
    left = announcement + build_words(f"{QUESTION} " * 8 + "bye", 3)
    right = announcement + build_words(ANSWER, 4, level_db=-25) + build_words("bye", 22.2, level_db=-25)
    assert get_track_words([left, right]) == [left, right]


def test_words_outside_every_turn_go_to_the_nearest_speaker():
    turns = [Turn(0.5, 2.0, "ann"), Turn(3.0, 4.0, "bob")]
    words = build_words(QUESTION) + build_words(ANSWER, 3)
    assert summarize_tracks([words], turns) == [((0,), QUESTION), ((0,), ANSWER)]
