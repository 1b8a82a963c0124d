"""Tests of the redactor's rules. A transcript marks each expected span as `[kind words]`."""

import re

import numpy as np
import pytest

from vpjax.asr.types import Word
from vpjax.config.system import HubWeights
from vpjax.errors import UsageError
from vpjax.redaction.number_words import CARDINALS
from vpjax.redaction.redactor import PiiRedactor
from vpjax.redaction.tagger import PiiTagger
from vpjax.redaction.types import KINDS, Span
from vpjax.runtime.mesh import InferenceRuntime


class FakeTagger:
    """Gives probability 1 to the words in `categories_by_word`."""

    def __init__(self, **categories_by_word):
        self._categories_by_word = categories_by_word

    def tag_words(self, words):
        categories = [self._categories_by_word.get(word.rstrip(".")) for word in words]
        return {name: np.array([category == name for category in categories], float) for name in set(categories)}


def parse_transcript(transcript):
    """Returns the words, speakers and marked spans. `A:` starts a turn, `B+` overlaps, and `~0.4` is a confidence."""
    words, speakers, spans = [], [], []
    seconds, speaker = 0.0, 0
    for item in transcript.split():
        if re.fullmatch("[AB][:+]", item):
            speaker = "AB".index(item[0])
            seconds += 1.5 * item.endswith(":")
        elif item.startswith("["):
            first_index, kind = len(words), item[1:]
        else:
            text, _, confidence = item.removesuffix("]").partition("~")
            words.append(Word(text, seconds, seconds + 0.25, float(confidence or 1)))
            speakers.append(speaker)
            seconds += 0.3
            if item.endswith("]"):
                spans.append(Span(first_index, len(words), kind))
    return words, speakers, spans


def check_spans(transcript, tagger=None, **options):
    words, speakers, expected = parse_transcript(transcript)
    assert PiiRedactor(tagger, **options).find_spans(words, speakers) == expected


@pytest.mark.parametrize(
    "transcript",
    [
        "it's [phone five five five oh one double three] thanks",
        "call me on [phone eight hundred five five five twelve hundred] tonight",
        "A: your phone number B: [phone four one] A: uh huh B: [phone five five] A: got it B: [phone twelve ninety]",
        "A: it's [account seven two] B: okay A: [account nine one] B: mm hmm A: [account three]",
        "A: my account number is [account six two eight one four] B: was that [account eight one] or not",
        "A: the last four of your card B: sure [account twenty one eighteen]",
        "the card ending in [account nineteen ninety]",
        "the policy number is [account a b seven seven three nine x] and my pin is [account forty two eleven]",
        "my account is [account six nine to five for one]",
        "it is [account six two] heaven~0.4 [account one nine]",
        "A: [account four] B+ so A+ [account seven] B+ anyway A+ [account one nine]",
        "what is the zip code B: [address seven eight three eleven]",
        "send it to [address twelve maple street springfield ohio four five five oh one] and thank you",
        "it's [address five five to main street] i think",
        "A: your address B: [address nine ten] A: okay B: [address fifth avenue]",
        "it's [address forty oak street] and that's in [address little rock] so come by",
        "my address is [address two six] yeah [address birch] B: okay A: and the city is [address tulsa] and the zip is"
        " [address seven four one oh three] B: so [address tulsa] then",
        "we live on [address maple drive] near the park",
        "the postcode is [address n w one six x e] and i moved there",
        "A: date of birth B: the [date_of_birth third of march nineteen eighty four] A: [date_of_birth march third]",
        "i was born in [date_of_birth nineteen sixty two] and we moved in nineteen seventy",
        "[date_of_birth june ninth] is my birthday",
        "my email is [email jo dot bloggs ninety two at example dot co dot uk] thanks",
        "it's [email j b seven at gmail]",
        "write to [email bloggs at example.org.] Thanks.",
        "My SSN is [account 123-45-6789,] so call me on [phone (555) 010-0199] or mail [email J.Doe@example.org.]",
        "I LIVE AT [address 12 ELM ST., DOVER, DE 19901.] BORN [date_of_birth 4/5/1961.]",
    ],
)
def test_identifying_numbers_and_addresses_are_removed(transcript):
    check_spans(transcript)


@pytest.mark.parametrize(
    "transcript",
    [
        "your account balance is two thousand three hundred forty five dollars and twelve cents",
        "the balance on that account is one forty seven",
        "we're open nine to five and from eight thirty to five thirty or at nine oh five a m",
        "the war lasted from nineteen fourteen to nineteen eighteen",
        "the meeting is on march twelve twenty twenty one",
        "i lost my phone two weeks ago and have sent twenty messages",
        "i changed my address last year and paid twenty for it",
        "it is a ten minute drive down the street",
        "testing one two three",
        "pi is three point one four one",
        "i was born in ohio and we had three dogs",
        "It cost $12,500.00 on 12/03/2020 at 9:30, up 15% since 1990-1995.",
        "find us at example dot com",
        "the company name is smart lighting",
        "my name is on the card",
        "bye byye~0.4",
        "hi i'm french and this is great",
        "the f b i bought a t v in virginia",
        "hello this is zorblat national bank",
        "",
        "... --",
    ],
)
def test_amounts_times_counts_and_other_dates_are_kept(transcript):
    check_spans(transcript)


@pytest.mark.parametrize(
    "transcript",
    [
        "my name is [person rusty stone] i lost my card",
        "my name is [person may~0.6 re~0.4 will~0.4 son~0.5] i would like to pay",
        "my name is [person a lisa beth] how can i help",
        "my name is uh [person will] and i will be there B: thanks [person will]",
        "A: my name B+ what A+ is B+ can A+ [person rusty] B+ i do A+ [person stone] and i need help",
        "A: may i have your full name please B: sure it's [person hope green] A: i hope so miss [person green]",
        "hi this is [person bill] i need to pay my bill B: okay [person bill]",
        "[person stone's] office called and later mister [person stone] came",
        "the surname is [person kowalski] B: did [person kovalsky] call",
        "that's [person d as in dog a v as in victor i e s]",
        "it is spelled [person n g]",
        "it's [person t h o r double n] B: so [person thorn] it is",
        "we told [person denise okafor] about it",
        "Ask Dr. [person O’Brien-Smith,] please.",
    ],
)
def test_names_and_their_other_mentions_are_removed(transcript):
    check_spans(transcript)


def test_tagged_name_is_removed_wherever_it_occurs_but_fillers_and_amounts_are_not():
    tagger = FakeTagger(uh="private_person", carpenter="private_person", forty="account_number", noon="private_date")
    check_spans("uh [person carpenter] paid forty dollars at noon for [person carpenter's] lunch", tagger)


def test_partly_tagged_number_is_removed_whole():
    check_spans("it was [account two b twelve] there", FakeTagger(b="secret"))


@pytest.mark.parametrize(
    ("term", "transcript"),
    [
        ("Blue-Sky", "the [term blue sky's] plan and [term bluesky] but not the sky"),
        ("ACME Corp.", "at [term acme uh corp] and [term ack~0.5 me~0.5 corp]"),
        ("Area 51", "in [term area fifty one] or [term area five one] or [term Area-51,] not area fifty two"),
        ("5th Column", "the [term fifth column]"),
        ("Zoë's", "with [term zoe]"),
        ("Novartis", "a job at [term novartus] and a novelty"),
        ("Knight", "the [term night] and the [term knights] but not the light"),
        ("Carter", "a charter or a [term charter~0.4]"),
        ("R&D", "in [term r and d]"),
        ("The Who", "[term the who] and who else"),
        ("red fox", "A: the [term red] B+ yes A+ [term fox]"),
        ("Москва", "в [term москва]"),
    ],
)
def test_terms_match_however_they_are_written(term, transcript):
    check_spans(transcript, kinds=(), terms=[term])


def test_allow_list_wins_over_everything_except_terms():
    transcript = "my name is jennifer [person stone] call 555 0100 or [term acme]"
    check_spans(transcript, terms=["Acme"], allowed=["Jennifer", "5550100", "acme"])


def test_only_the_chosen_kinds_are_removed():
    check_spans("my name is jennifer and my phone is [phone five five five oh one two two]", kinds=["phone"])
    check_spans("my name is [person jennifer] and my phone is five five five oh one two two", kinds=["person"])


@pytest.mark.parametrize("kind", ["phone", "account", "address"])
def test_number_of_unknown_kind_is_removed_under_any_kind_that_it_may_be(kind):
    check_spans(f"it is [{kind} six two eight one four]", kinds=[kind])


def test_unknown_kind_is_refused_with_a_suggestion():
    with pytest.raises(UsageError, match=r"got 'emails'.*`email`"):
        PiiRedactor(None, ["emails"])


@pytest.mark.parametrize("seed", range(20))
def test_every_digit_of_a_randomly_split_number_is_removed(seed):
    rng = np.random.default_rng(seed)
    separators = ["", "", "", "uh", "A:", "B: okay A:", "B+ mm hmm A+", "and then"]
    digits = rng.choice(CARDINALS[:10], rng.integers(5, 17))
    words, speakers, _ = parse_transcript("so " + " ".join(f"{digit} {rng.choice(separators)}" for digit in digits))
    spans = PiiRedactor(None).find_spans(words, speakers)
    removed_indices = {index for span in spans for index in range(span.first_index, span.end_index)}
    assert {index for index, word in enumerate(words) if word.text in CARDINALS} <= removed_indices


@pytest.mark.parametrize("seed", range(10))
def test_spans_of_random_words_are_ordered_disjoint_and_of_one_speaker(seed):
    rng = np.random.default_rng(seed)
    vocabulary = (
        "my name is mister at dot com born may first street address double hundred and oh a b as in one twenty 7 3rd - "
        "phone jennifer bank to uh A: B: A+ B+ what your spelled million point é 's x@y.z dollars."
    )
    redactor = PiiRedactor(FakeTagger(b="private_person"), terms=["first bank", "b 7"], allowed=["one"])
    for _ in range(100):
        words, speakers, _ = parse_transcript(" ".join(rng.choice(vocabulary.split(), rng.integers(1, 16))))
        end_index = 0
        for span in redactor.find_spans(words, speakers):
            assert end_index <= span.first_index < span.end_index <= len(words)
            assert span.kind in KINDS
            assert len(set(speakers[span.first_index : span.end_index])) == 1
            end_index = span.end_index


@pytest.mark.weights
def test_public_tagger_finds_a_name_that_no_rule_does():
    tagger = PiiTagger(HubWeights.from_name("pii_tagger"), InferenceRuntime())
    transcript = "i think the teacher was [person rose carpenter] and she paid twenty dollars"
    check_spans(transcript, tagger)
    assert PiiRedactor(None).find_spans(*parse_transcript(transcript)[:2]) == []
