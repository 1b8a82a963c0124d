"""Tests of fitting a TTS model's durations to the source's word onsets."""

import numpy as np
import pytest
from helpers import build_words, generate_random_words

from vpjax.prosody.durations import fit_durations
from vpjax.text.english_g2p import EnglishG2P
from vpjax.tts.phrasing import split_into_phrases

FRAME_RATE = 40
LEAD_SECONDS = 0.05


def build_phrase(words):
    [phrase] = split_into_phrases(words, [False] * len(words), EnglishG2P(), comma_seconds=0.25, max_phones=510)
    return phrase


@pytest.mark.parametrize("seed", range(20))
def test_fitted_durations_keep_the_word_onsets(seed):
    rng = np.random.default_rng(seed)
    phrase = build_phrase(generate_random_words(rng, rng.integers(1, 30), pause_probability=0.2))
    predicted = rng.uniform(1, 3.5, len(phrase.phones) + 2)
    last_word_end = phrase.words[-1].end

    durations, start_frame = fit_durations(phrase, predicted, last_word_end + 0.1, FRAME_RATE, LEAD_SECONDS)

    assert durations.min() >= 1
    first_tokens = 1 + np.cumsum([0, *(len(phones) + 1 for phones in phrase.word_phones[:-1])])
    onsets = (start_frame + np.cumsum(durations)[first_tokens - 1]) / FRAME_RATE - LEAD_SECONDS
    assert np.median(np.abs(onsets - [word.start for word in phrase.words])) < 0.04
    assert (start_frame + durations[:-2].sum()) / FRAME_RATE <= last_word_end + 0.12


def test_words_shorter_than_their_phone_count_get_one_frame_per_phone():
    phrase = build_phrase(build_words("extraordinary extraordinary", step=0.02))
    durations, _ = fit_durations(phrase, np.full(len(phrase.phones) + 2, 2.0), 10, FRAME_RATE, LEAD_SECONDS)
    assert durations.min() == 1
