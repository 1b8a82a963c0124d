"""Tests of FastSpeech 2's tokens and their articulatory features."""

import pytest

from vpjax.text import articulation
from vpjax.text.articulation import compute_articulatory_features
from vpjax.text.lexicon import PHONES


def test_every_symbol_has_distinct_features():
    assert PHONES | set(" ,.") == articulation.SYMBOLS
    feature_vectors = {compute_articulatory_features(symbol).tobytes() for symbol in articulation.SYMBOLS}
    assert len(feature_vectors) == len(PHONES) + 3


def test_voiced_and_voiceless_pairs_differ_in_the_same_single_feature():
    differences = {
        (compute_articulatory_features(voiceless) != compute_articulatory_features(voiced)).tobytes()
        for voiceless, voiced in ("pb", "sz", "ʧʤ")
    }
    assert [sum(difference) for difference in differences] == [1]


def test_a_stress_mark_sets_one_feature_of_its_vowel():
    mark, stressed_vowel = compute_articulatory_features("ˈA")
    [unstressed_vowel] = compute_articulatory_features("A")
    assert (mark != stressed_vowel).sum() == 1
    assert (stressed_vowel != unstressed_vowel).sum() == 1


def test_punctuation_becomes_pauses():
    assert articulation.convert_text_to_tokens("Well, the cat sat!") == ".wˈɛl,ðə kˈæt sˈæt."


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("Dr. Lee & I", "dr Lee and I"),
        ("$1,200.50 is 2.75%", "1200 dollars 50 is 2 point 7 5 percent"),
        ("9:30", "9 30"),
    ],
)
def test_numbers_and_titles_add_no_pause(written, spoken):
    assert articulation.convert_text_to_tokens(written) == articulation.convert_text_to_tokens(spoken)
