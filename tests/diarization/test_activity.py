"""Tests of the speaker tracks that voice activity detection finds."""

import numpy as np
from helpers import build_recording

from vpjax.data.rttm import Turn
from vpjax.diarization.activity import detect_speech_activity, extract_loudest_speech


def test_turns_that_start_before_zero_or_name_no_channel_select_their_speaker(example):
    call = np.zeros((96000, 2), np.float32)
    call[:48000, 0] = example[:48000]
    call[48000:, 1] = example[-48000:]
    recording = build_recording(call, turns=(Turn(-2, 3, "b"), Turn(3, 6, "a")))

    excerpts = extract_loudest_speech(recording.open, detect_speech_activity(recording).tracks)

    np.testing.assert_array_equal(excerpts["speaker", "b"], example[:48000])
    np.testing.assert_array_equal(excerpts["speaker", "a"], example[-48000:])


def test_the_nearest_turn_is_used_if_all_lie_outside_the_recording(example):
    recording = build_recording(example, turns=(Turn(-9, -8, "a"), Turn(-2, -1, "b")))
    [track] = detect_speech_activity(recording).tracks
    assert track.label == ("speaker", "b")
