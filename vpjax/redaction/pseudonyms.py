"""Chooses the words that are spoken in place of a removed span."""

import itertools
from collections.abc import Iterator, Sequence

from vpjax.errors import UsageError
from vpjax.pseudo_speakers.types import KeyedRandom
from vpjax.redaction.dialogue import split_text
from vpjax.redaction.matching import compute_phrase_key
from vpjax.redaction.number_words import CARDINALS, ORDINALS, TENS
from vpjax.redaction.types import KINDS
from vpjax.redaction.vocabulary import FILLERS, MONTHS, split_words

# Each serves as a first name of either sex and as a surname. Changing a list changes the pseudonyms of existing keys.
_NAMES = sorted(split_words("""
    addison adrian ainsley alden alex allison amory anderson arden ashby ashley ashton aubrey austin avery bailey
    barrett baxter beckett bellamy bennett bentley blaine blair blake bradley brady brennan brett brody cameron campbell
    carey carlisle carroll carson carter casey cassidy chandler clancy clayton cody colby collins connor corbin corey
    courtney dakota dallas dalton dana darby darcy dawson delaney devon donovan dorsey douglas doyle duncan dylan
    elliott ellis ellison emerson emery everett farrell finley fletcher flynn franklin garrett gordon grady graham
    gregory hadley haley harley harlow harrison hayden holden hollis hudson irving jackson jamie jensen jordan keaton
    keegan kelly kelsey kendall kennedy kerry kimberly kingsley kirby landon lawson lennon lennox leslie lincoln lindsay
    logan mackenzie madison mallory marley marlowe maxwell meredith mitchell monroe morgan murphy murray nelson nolan
    oakley palmer parker perry peyton preston quincy quinn ramsey reagan reese remy riley ripley rory rowan russell ryan
    sawyer shannon shelby sheldon sheridan sherman sidney sinclair sloane spencer stanley sullivan sutton taylor tracy
    tyler vaughan wallace warren wesley whitney wilder winslow winston wyatt
"""))  # fmt: skip
_DIGITS = CARDINALS[:10]
# For each word of a replacement, the words that it is drawn from.
_TEMPLATES: dict[str, Sequence[Sequence[str]]] = {
    "address": (TENS, _DIGITS[1:], _NAMES, ("street", "road", "avenue", "lane")),
    "phone": (("five",), ("five",), ("five",), ("zero",), ("one",), _DIGITS, _DIGITS),  # reserved for fiction
    "account": (_DIGITS,) * 6,
    "email": (_NAMES, ("at",), ("example",), ("dot",), ("com",)),
    "date_of_birth": (MONTHS, ORDINALS[1:], ("nineteen",), TENS[3:], _DIGITS[1:]),
    "term": (_NAMES,),
}


def choose_pseudonym(kind: str, words: Sequence[str], rng: KeyedRandom) -> list[str]:
    """Returns speakable lower-case words to replace a span. They depend on it only through a keyed hash.

    A name's first and last words are each replaced by a name, so "smith" alone matches the end of "john smith". Every
    other kind has a fixed form and length.

    Args:
        kind: One of `KINDS`.
        words: The span's words. Their case and punctuation, and whether numbers are in digits, don't matter.
        rng: The source of random numbers. Under one `rng`, the same words get the same replacement.

    Raises:
        UsageError: `kind` is unknown.
    """
    if kind not in KINDS:
        raise UsageError(f"kind must be one of {', '.join(KINDS)}, got {kind!r}")
    texts = [text for word in words for text in split_text(word) if text not in FILLERS]
    if kind == "person":
        names = _join_letters(texts) or [""]
        ends = [names[0], names[-1]] if len(names) > 1 else names
        replacement = [_draw_words(kind, name, (_NAMES,), names, rng)[0] for name in ends]
    else:
        replacement = _draw_words(kind, compute_phrase_key(" ".join(texts)), _TEMPLATES[kind], texts, rng)
    if kind in ("person", "term") and words and words[-1].lower().rstrip(",.;:?!").endswith(("'s", "’s")):
        replacement[-1] += "'s"
    return replacement


def _join_letters(texts: Sequence[str]) -> list[str]:
    """Returns the distinct words of `texts`, with each run of single letters as the word that it spells."""
    words: list[str] = []
    for is_letter, group in itertools.groupby(texts, lambda text: len(text) == 1):
        run = list(group)
        words += ["".join(run)] if is_letter else run
    return list(dict.fromkeys(words))


def _draw_words(
    kind: str, key: str, template: Sequence[Sequence[str]], originals: Sequence[str], rng: KeyedRandom
) -> list[str]:
    """Returns the first draw from `template` that differs from `key` and has no name that is among `originals`."""
    excluded_names = set(originals).intersection(_NAMES)
    if len(excluded_names) == len(_NAMES):
        excluded_names = set()

    def generate_draws() -> Iterator[list[str]]:
        for attempt in itertools.count():
            fractions = rng.sample_uniform(len(template), "pseudonym", kind, key, str(attempt))
            yield [choices[int(fraction * len(choices))] for choices, fraction in zip(template, fractions, strict=True)]

    return next(
        draw
        for draw in generate_draws()
        if excluded_names.isdisjoint(draw) and compute_phrase_key(" ".join(draw)) != key
    )
