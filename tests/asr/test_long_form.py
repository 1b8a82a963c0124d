"""Tests of transcribing long and multichannel recordings, with the default ASR model."""

import jiwer
import numpy as np
import pytest
from helpers import EXAMPLE_TEXT, join_words, load_real_clips, needs_speech

from vpjax.diarization.word_tracks import find_word_tracks

pytestmark = pytest.mark.weights


@needs_speech
@pytest.mark.parametrize(("attenuation_db", "delay_seconds"), [(10, 0.002), (20, 0.4)])
def test_the_echo_in_a_real_call_is_removed(transcribe_channels, attenuation_db, delay_seconds):
    clips, texts = zip(*(load_real_clips(1, speaker=speaker)[0] for speaker in ("3663", "1650")), strict=True)
    call = np.zeros((16000 * 13, 2))
    start = 0
    for channel, clip in enumerate(clips):
        call[start : start + len(clip), channel] = 0.05 * clip / clip.std()
        start += len(clip) - 8000
    delay = int(delay_seconds * 16000)
    call[delay:] += call[:-delay, ::-1] * 10 ** (-attenuation_db / 20)

    tracks = find_word_tracks(transcribe_channels(call), turns=())

    assert [track.channels for track in tracks] == [(0,), (1,)]
    assert jiwer.wer(list(texts), [join_words(track.words) for track in tracks]) < 0.2


@needs_speech
def test_quiet_speech_between_loud_speech_is_recognized(transcribe_channels):
    clips, texts = zip(*load_real_clips(3), strict=True)
    [words] = transcribe_channels(np.concatenate([clips[0], clips[1] * 10 ** (-35 / 20), clips[2]]))
    assert jiwer.wer(" ".join(texts), join_words(words)) < 0.1


def test_no_word_is_lost_at_a_window_boundary(transcribe_channels, example):
    loud_indices = np.flatnonzero(np.abs(example) > 0.02)
    [words] = transcribe_channels(np.tile(example[loud_indices[0] : loud_indices[-1]], 8))
    assert words[-1].end > 33
    assert join_words(words) == " ".join([EXAMPLE_TEXT] * 8)
