"""Tests that the aligner chooses the pronunciation that the audio has."""

import csv
from pathlib import Path

import numpy as np
import pytest
from helpers import EXAMPLE_TEXT, build_words, read_mono_waveform

from vpjax.asr.alignment import WordAligner, phonemize_phrase
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text.english_g2p import EnglishG2P

DATA_DIRECTORY = Path(__file__).parent.parent / "pipeline" / "data" / "pronunciation"
CASES = list(csv.DictReader((DATA_DIRECTORY / "expected.tsv").read_text("utf-8").splitlines(), delimiter="\t"))


@pytest.fixture(scope="module")
def aligner():
    return WordAligner(EnglishG2P(), InferenceRuntime(), with_f0=False)


def load_case(case, start_seconds=0.0):
    """Returns the waveform of `case`, and its words, evenly spaced from `start_seconds`."""
    waveform = read_mono_waveform(DATA_DIRECTORY / f"{case['name']}.opus")
    word_seconds = len(waveform) / 16000 / len(case["text"].split())
    return waveform, build_words(case["text"], start_seconds, word_seconds)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["text"])
def test_the_audio_chooses_the_pronunciation(aligner, case):
    waveform, words = load_case(case)
    [aligned_words] = aligner.align_transcripts([waveform], [words])
    phones = phonemize_phrase(EnglishG2P(), aligned_words)[int(case["word_index"])]
    assert phones.replace("ˌ", "ˈ") == case["expected_phones"].replace("ˌ", "ˈ")


@pytest.mark.slow
def test_more_ambiguous_words_than_one_batch_item_holds_keep_their_scores(aligner):
    waveforms = []
    transcript = []
    for case in [CASES[5], CASES[10]] * 5:
        waveform, words = load_case(case, start_seconds=sum(map(len, waveforms)) / 16000)
        waveforms.append(waveform)
        transcript += words
    [aligned_words] = aligner.align_transcripts([np.concatenate(waveforms)], [transcript])
    assert [word.phones for word in aligned_words if word.text == "read"] == ["ɹˈɛd", "ɹˈid"] * 5


@pytest.mark.slow
@pytest.mark.parametrize("leading_seconds", [0, 9])
def test_a_long_silence_does_not_move_the_words(aligner, example, leading_seconds):
    [expected_words] = aligner.align_transcripts([example], [build_words(EXAMPLE_TEXT, 0.3, 0.33)])
    waveform = np.pad(example, (leading_seconds * 16000, (9 - leading_seconds) * 16000))
    [words] = aligner.align_transcripts([waveform], [[word.shift_time(leading_seconds) for word in expected_words]])
    errors = [
        word.start - leading_seconds - expected.start for word, expected in zip(words, expected_words, strict=True)
    ]
    assert np.abs(errors).max() < 0.5
