"""Tests of the shipped conformers, of Parakeet and of wav2vec 2.0, on the example recording."""

import jiwer
import numpy as np
import pytest
from helpers import EXAMPLE_TEXT

import vpjax
from vpjax.asr.wav2vec2 import Wav2Vec2Model
from vpjax.config.system import HubWeights
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text import tokenization

pytestmark = [pytest.mark.weights, pytest.mark.slow]


def test_conformer_phones_transcribes_the_example(example):
    [transcript] = vpjax.Transcriber("conformer_phones").transcribe([example])

    assert jiwer.cer(tokenization.tokenize_text(EXAMPLE_TEXT, "phones", False), transcript.text) < 0.1


def test_conformer_speaker_transcribes_the_example(example):
    [transcript] = vpjax.Transcriber("conformer_speaker").transcribe([example])

    assert jiwer.cer(EXAMPLE_TEXT, transcript.text) < 0.15


def test_wav2vec2_transcribes_the_example(example):
    [text] = Wav2Vec2Model(HubWeights.from_name("wav2vec2"), InferenceRuntime()).transcribe([example])

    assert jiwer.cer(EXAMPLE_TEXT, text) < 0.03


def test_parakeet_times_words_across_chunks_and_finds_none_in_silence(example):
    delay_seconds = 40
    recordings = [example, np.pad(example, (delay_seconds * 16000, 0)), np.zeros(16000)]

    transcript, delayed_transcript, silent_transcript = vpjax.Transcriber("parakeet").transcribe(recordings)

    assert transcript.text == delayed_transcript.text == EXAMPLE_TEXT
    expected_starts = [word.start + delay_seconds for word in transcript.words]
    np.testing.assert_allclose([word.start for word in delayed_transcript.words], expected_starts, atol=0.15)
    assert (silent_transcript.text, silent_transcript.words) == ("", [])
