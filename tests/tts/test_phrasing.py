"""Tests of splitting words into phrases."""

import itertools

import numpy as np
import pytest
from helpers import build_words, generate_random_words

from vpjax.text.english_g2p import EnglishG2P
from vpjax.tts.phrasing import split_into_phrases

COMMA_SECONDS = 0.25
MAX_PHONES = 510


def split_turn(words):
    return list(split_into_phrases(words, [False] * len(words), EnglishG2P(), COMMA_SECONDS, MAX_PHONES))


@pytest.mark.parametrize("pause_probability", [0, 0.2])
@pytest.mark.parametrize("seed", range(4))
def test_a_long_turn_keeps_every_word_in_phrases_that_fit_the_model(seed, pause_probability):
    words = generate_random_words(np.random.default_rng(seed), 400, pause_probability)
    phrases = split_turn(words)
    assert [word for phrase in phrases for word in phrase.words] == words
    assert all(len(phrase.phones) <= MAX_PHONES for phrase in phrases)
    assert all(len(phrase.word_phones) == len(phrase.words) for phrase in phrases)
    assert 3 < len(phrases) < 15


@pytest.mark.parametrize("seed", range(4))
def test_a_long_turn_is_split_at_pauses(seed):
    phrases = split_turn(generate_random_words(np.random.default_rng(seed), 400, pause_probability=0.2))
    pauses = [second.words[0].start - first.words[-1].end for first, second in itertools.pairwise(phrases)]
    assert min(pauses) >= COMMA_SECONDS


def test_a_pause_becomes_a_comma():
    [phrase] = split_turn(build_words("one two") + build_words("three", start=1.3))
    assert phrase.phones == "wˈʌn tˈu, θɹˈi."
    assert phrase.text == "one two, three."


def test_each_turn_starts_a_phrase():
    phrases = split_into_phrases(build_words("one two three"), [True, False, True], EnglishG2P(), 0.25, MAX_PHONES)
    assert [(phrase.text, phrase.starts_turn) for phrase in phrases] == [("one two.", True), ("three.", True)]
