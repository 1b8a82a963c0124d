"""Typed English becomes the words that are spoken."""

import random
import re

import pytest

from vpjax.text.normalization import normalize_text

CASES = {
    "Hello, “world” — it’s ME… isn't it?": "hello world it's me isn't it",
    "mm-hmm, the stu\u00addent's café": "mm hmm the student's café",
    "I have 3 cats, 21 fish and 1,204 ants": "i have three cats twenty one fish and one thousand two hundred four ants",
    "3.14 or .5 or -7": "three point one four or point five or minus seven",
    "it ended.5 came": "it ended five came",
    "$1, $12.50, $0.01 and £3": "one dollar twelve dollars and fifty cents one cent and three pounds",
    "$2.5 million, $40k, 20€": "two point five million dollars forty thousand dollars twenty euros",
    "$5 more": "five dollars more",
    "$1,500 or $1984": "one thousand five hundred dollars or one thousand nine hundred eighty four dollars",
    "in 1984, 2005, 1905 and 2024": "in nineteen eighty four two thousand five nineteen oh five and twenty twenty four",
    "the 1990s and '80s": "the nineteen nineties and eighties",
    "on March 5, 2021": "on march fifth twenty twenty one",
    "on the 3rd of Sept. 1999": "on the third of september nineteen ninety nine",
    "born 12 Jan 1970": "born twelfth of january nineteen seventy",
    "these 2 may help": "these two may help",
    "2024-03-05": "march fifth twenty twenty four",
    "01/02/2024": "one two twenty twenty four",
    "at 3:30 pm, 9am, 7:05 or 12:00": "at three thirty p m nine a m seven oh five or twelve o'clock",
    "at 10.15 P.M. or 14:00": "at ten fifteen p m or fourteen hundred",
    "1st, 22nd, 103rd": "first twenty second one hundred third",
    "call 555-0142": "call five five five zero one four two",
    "call (415) 555-0100": "call four one five five five five zero one zero zero",
    "call +44 20 7946 0958": "call plus four four two zero seven nine four six zero nine five eight",
    "call 415.555.0100 or 911": "call four one five five five five zero one zero zero or nine one one",
    "zip 90210, agent 007, 20000 people": "zip nine zero two one zero agent zero zero seven twenty thousand people",
    "10-15 days in 1990-1995": "ten to fifteen days in nineteen ninety to nineteen ninety five",
    "100-200 of them": "one hundred to two hundred of them",
    "a 5-year-old with COVID-19": "a five year old with covid nineteen",
    "1/2, 3/4, 1½ and 24/7": "one half three quarters one and a half and twenty four seven",
    "50% of 20mg & 1 kg at 37°C": "fifty percent of twenty milligrams and one kilogram at thirty seven degrees celsius",
    "B12 in room #4, No. 7": "b twelve in room number four number seven",
    "Dr. Lee met Mrs Ray and Mr. Po": "doctor lee met missus ray and mister po",
    "St. Louis, Main St. or 4 Elm Dr. Then": "saint louis main street or four elm drive then",
    "Ask Dr. Lee": "ask doctor lee",
    "e.g. tea vs. milk, etc. OK?": "for example tea versus milk et cetera okay",
    "the FBI's DNA and two MRIs": "the f b i's d n a and two m r i's",
    "NASA and the U.S., the US and us": "nasa and the u s the u s and us",
    "MARIA has ADHD": "maria has a d h d",
    "I said NO, NEVER": "i said no never",
    "IT WAS ALL OF US": "it was all of us",
    "write to ann.lee@example.org.": "write to ann dot lee at example dot org",
    "mr smith of the fbi saw dr who": "mr smith of the fbi saw dr who",
    "?!": "",
}


@pytest.mark.parametrize(("text", "expected"), CASES.items())
def test_typed_text_becomes_spoken_words(text, expected):
    assert " ".join(normalize_text(text)) == expected


def test_any_text_gives_plain_words_that_stay_the_same():
    rng = random.Random(0)
    fragments = [*"0123456789" * 3, *" .,:-/$€%()+#'½٣", " ", " ", "th", "pm", "May ", "Dr.", "kg", "AB", "s", "9" * 20]
    for _ in range(1000):
        text = "".join(rng.choices(fragments, k=rng.randint(1, 12)))
        words = normalize_text(text)
        assert all(re.fullmatch(r"[a-z]+('[a-z]+)*", word) for word in words), text
        assert words or not re.search(r"\d", text)
        assert normalize_text(" ".join(words)) == words, text
