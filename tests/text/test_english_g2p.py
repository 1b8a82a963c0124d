"""Tests of English G2P and its pronunciation variants."""

import numpy as np
import pytest

from vpjax.text.english_g2p import EnglishG2P, phonemize_english
from vpjax.text.heteronyms import HETERONYMS
from vpjax.text.lexicon import PHONES
from vpjax.text.variants import list_variants, may_have_variants


@pytest.mark.parametrize(
    ("text", "expected_phones"),
    [
        ("the apple and the pear", "ði ˈæpᵊl ænd ðə pˈɛɹ"),
        ("a button", "ɐ bˈʌtn"),
        ("we live", "wi lˈɪv"),
        ("had read", "hæd ɹˈɛd"),
        ("used to go", "jˈust tə ɡˌO"),
        ("london's", "lˈʌndənz"),
        ("bozzle", "bˈɑzᵊl"),
        ("42", "fˈɔɹTitˈu"),
    ],
)
def test_phrases_get_their_known_pronunciation(text, expected_phones):
    assert " ".join(phonemize_english(text.split())) == expected_phones


def test_no_word_is_dropped():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz'"), rng.integers(1, 12))) for _ in range(300)]
    words += ["d'artagnan", "1984", "3.5", "café", "'", "'s", "mm", "Nguyen", "&"]
    word_phones = phonemize_english(words)
    assert len(word_phones) == len(words)
    assert all(phones and set(phones) <= PHONES for phones in word_phones)


@pytest.mark.parametrize(
    ("text", "word_index", "expected_phones"),
    [
        ("we open at nine a m", 4, "ˈA"),
        ("we open at nine am", 4, "ˌAˈɛm"),
        ("we open at 9 a m", 4, "ˈA"),
        ("we open at 9:30 AM", 4, "ˌAˈɛm"),
        ("take plan a or plan b", 2, "ˈA"),
        ("that's m a i n", 2, "ˈA"),
        ("i moved to the us", 4, "jˌuˈɛs"),
        ("she told us", 2, "ˌʌs"),
        ("a close observer", 1, "klˈOs"),
        ("nurses close the ward", 1, "klˈOz"),
        ("they both live here", 2, "lˈɪv"),
    ],
)
def test_context_alone_chooses_the_likeliest_variant(text, word_index, expected_phones):
    assert phonemize_english(text.split())[word_index] == expected_phones


@pytest.mark.parametrize(
    "text", ["either", "tomato", "route", "address", "research", "data", "transfer", "he bought a car", "this"]
)
def test_pronunciations_that_differ_by_accent_or_habit_are_not_offered(text):
    variants = EnglishG2P().list_variants(text.split())
    assert not variants.keys() - {3}  # "car" may be spelled out


@pytest.mark.parametrize("text", ["mm hmm", "mhm", "uh huh", "um hum", "mm hmm mm hmm", "uh huh uh huh"])
def test_a_yes_hum_keeps_its_h_and_gains_no_n(text):
    phones = " ".join(phonemize_english(text.split()))
    assert "h" in phones
    assert "n" not in phones


@pytest.mark.parametrize("text", ["mm mm", "uh uh", "hm mm", "huh uh", "nuh uh"])
def test_a_no_hum_is_neither_yes_nor_um_um(text):
    assert not set("hm") & set("".join(phonemize_english(text.split())))


def test_every_heteronym_has_distinct_senses_in_known_phones():
    for spelling, senses in HETERONYMS.items():
        assert len({sense.phones for sense in senses}) > 1, spelling
        assert all(set(sense.phones) <= PHONES and set(sense.tags) <= set("NAVSP") for sense in senses), spelling


def test_a_weak_form_follows_the_chosen_variant():
    assert phonemize_english(["the", "mri"], [None, "ˌɛmˌɑɹˈI"])[0] == "ði"


@pytest.mark.parametrize("text", ["The US's economy", "I DON’T live here", "the mri’s result", "Vitamin A"])
def test_letter_case_and_apostrophe_style_change_neither_phones_nor_variants(text):
    g2p = EnglishG2P()
    normalized_words = text.lower().replace("’", "'").split()
    assert g2p.list_variants(normalized_words)
    assert g2p.list_variants(text.split()) == g2p.list_variants(normalized_words)
    assert phonemize_english(text.split()) == phonemize_english(normalized_words)


def test_an_empty_phrase_has_no_phones_and_no_variants():
    assert EnglishG2P().phonemize_words([], []) == []
    assert EnglishG2P().list_variants([]) == {}


@pytest.mark.parametrize("seed", range(3))
def test_every_variant_of_unusual_words_has_known_phones_and_is_accepted(seed):
    vocabulary = ["", "'", "'s", "9", "9:30", "b2b", "a", "m", "AM", "us's", "mris", "ss", "read", "not", "é", "u.s."]
    words = np.random.default_rng(seed).choice(vocabulary, 40).tolist()
    g2p = EnglishG2P()
    variants_by_index = g2p.list_variants(words)
    assert variants_by_index
    for index, variants in variants_by_index.items():
        for variant in variants:
            assert variant.phones
            assert set(variant.phones) <= PHONES
            fixed_phones = [None] * len(words)
            fixed_phones[index] = variant.phones
            assert g2p.phonemize_words(words, fixed_phones)[index] == variant.phones


@pytest.mark.parametrize("seed", range(3))
def test_no_context_gives_variants_to_a_word_that_is_said_to_have_none(seed):
    vocabulary = ["the", "a", "nine", "am", "us", "it", "read", "vitamin", "cds", "iv's", "house", "man", "b", "to"]
    words = np.random.default_rng(seed).choice(vocabulary, 500).tolist()
    words_with_variants = {word for index, word in enumerate(words) if list_variants(words, index, "ə")}
    assert words_with_variants == set(filter(may_have_variants, vocabulary))
