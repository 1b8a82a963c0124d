"""The classes of English words that the rules share."""

import functools
import gzip
import importlib.resources
import json
import re

from vpjax.text import lexicon


def split_words(text: str) -> frozenset[str]:
    """Returns the set of the words in `text`, which are separated by white space."""
    return frozenset(text.split())


FILLERS = split_words("uh um uhm umm er erm ah eh hm hmm mm mmm mhm huh")
ACKNOWLEDGEMENTS = FILLERS | split_words("yes yeah yep yup okay ok alright right sure correct oh so well sorry")
DETERMINERS = split_words("a an the my your his her its our their this that these those some any no each every another")
MONTHS = (
    "january", "february", "march", "april", "may", "june", "july", "august", "september", "october", "november",
    "december",
)  # fmt: skip
WEEKDAYS = split_words("monday tuesday wednesday thursday friday saturday sunday")
TITLES = split_words("mr mrs ms mx mister missus misses miss dr doctor prof professor")
# Function words, and the words that commonly follow a name or an address in conversation. One of them ends it.
STOP_WORDS = (
    ACKNOWLEDGEMENTS
    | DETERMINERS
    | split_words("""
    i me you he him she it we us they them mine yours myself who whom whose what which when where why how there here
    i'm i'd i'll i've you're you'd you'll you've he'd he'll she'd she'll it'll we're we'd we'll we've they're they'd
    they'll they've that'll let am is are was were be been being do does did have has had can could will would shall
    should may might must don't doesn't didn't isn't aren't wasn't weren't haven't hasn't can't cannot couldn't won't
    wouldn't shouldn't and or but nor if because as than then though although while since until not never of to in on
    at by for from with without about into over under after before between through up down out off near like also
    just only very really too again actually still already always now today tomorrow yesterday all both one much many
    more most other such same something anything nothing everything everyone everybody someone somebody hello hi hey
    bye goodbye please thank thanks welcome good great fine nice perfect nope morning afternoon evening sir madam
    ma'am speaking calling looking trying wondering going gonna need needs want wants wanted said says say tell told
    ask asked know think get got see help speak call called spell spelled spelt name first last
    """)
)

_INFLECTIONS = (
    ("s", ""), ("es", ""), ("ies", "y"), ("ed", ""), ("ed", "e"), ("ied", "y"), ("ing", ""), ("ing", "e"),
)  # fmt: skip
_SPELLING = re.compile(r"([od]')?[^\W\d_]+")  # not a number or a contraction
_MIN_FIRST_NAME_PERCENT = 0.015
_MIN_RARE_NAME_LETTERS = 4


@functools.lru_cache(1 << 14)
def is_common_word(word: str) -> bool:
    """Returns whether the lower-case `word` has a use other than as a proper noun, as "brown" does."""
    if word in STOP_WORDS or word in WEEKDAYS or word in MONTHS or len(word) == 1 or not _SPELLING.fullmatch(word):
        return True
    # The first lexicon lists proper nouns capitalized. The second has many of them in lower case, beside inflections.
    curated, generated = lexicon.load_lexicons()
    if word in curated or (word in generated and word.capitalize() not in curated):
        return True
    # Both omit many regular inflections.
    stems = [word.removesuffix(suffix) + ending for suffix, ending in _INFLECTIONS if word.endswith(suffix)]
    return word not in _load_first_names() and any(len(stem) > 2 and stem in curated for stem in stems)


def is_unknown_word(word: str) -> bool:
    """Returns whether the lexicon lacks the lower-case `word`, even as a proper noun or an initialism."""
    return not is_common_word(word) and not lexicon.look_up_word(word) and not lexicon.look_up_word(word.upper())


def is_first_name(word: str) -> bool:
    """Returns whether the lower-case `word` is a frequent first name, or a rare one with no other meaning."""
    percent = _load_first_names().get(word)
    if percent is None:
        return False
    return percent >= _MIN_FIRST_NAME_PERCENT or (len(word) >= _MIN_RARE_NAME_LETTERS and is_unknown_word(word))


@functools.cache
def _load_first_names() -> dict[str, float]:
    """Returns each first name of the 1990 US census, with the greater of its percentages among men and women."""
    file = importlib.resources.files("vpjax.redaction") / "first_names.json.gz"
    return json.loads(gzip.decompress(file.read_bytes()))
