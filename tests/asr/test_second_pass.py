"""Tests of the corrections to an ASR model's transcripts, with a fake model."""

import numpy as np
import pytest
from helpers import build_words, join_words

import vpjax
from vpjax.asr.second_pass import transcribe_with_second_pass


class ScriptedASR(vpjax.ASR):
    """Returns the next of the given lists of words for each waveform."""

    def __init__(self, *word_lists):
        self.word_lists = list(word_lists)

    def transcribe_waveforms(self, waveforms):
        return [vpjax.Transcript.from_words(self.word_lists.pop(0)) for _ in waveforms]


def build_waveform_with_quiet_burst():
    """Returns 4 s that are silent except from 2 to 3 s."""
    waveform = np.zeros(64000, np.float32)
    waveform[32000:48000] = np.random.default_rng(0).normal(0, 0.01, 16000)
    return waveform


@pytest.mark.parametrize(("confidence", "expected_text"), [(0.9, "loud quiet"), (0.7, "loud")])
def test_words_in_a_gap_are_added_only_if_they_are_certain(confidence, expected_text):
    asr = ScriptedASR(build_words("loud"), build_words("quiet", start=1.5, confidence=confidence))
    [words] = transcribe_with_second_pass(asr, [build_waveform_with_quiet_burst()])
    assert join_words(words) == expected_text


def test_two_uncertain_words_alone_are_removed():
    asr = ScriptedASR(build_words("the a", confidence=0.3))
    assert transcribe_with_second_pass(asr, [build_waveform_with_quiet_burst()]) == [[]]


def test_a_word_that_starts_after_the_waveform_ends_is_kept():
    words = build_words("one", start=0.3) + build_words("two", start=2.5)
    assert transcribe_with_second_pass(ScriptedASR(words), [np.ones(16000, np.float32)]) == [words]
