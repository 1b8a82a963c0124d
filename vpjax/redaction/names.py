"""Rules that find a name in the lexicon or by the words before it, even if the ASR model wrote ordinary words."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from vpjax.redaction.dialogue import Dialogue, Finding
from vpjax.redaction.number_words import is_number_word
from vpjax.redaction.vocabulary import (
    ACKNOWLEDGEMENTS,
    FILLERS,
    STOP_WORDS,
    TITLES,
    is_common_word,
    is_first_name,
    is_unknown_word,
    split_words,
)

# Whatever follows one of these is a name.
_INTRODUCTIONS = r"(sur|nick)?names? (is|was)|(my|his|her|first|last|middle|maiden|full) names?|surname|i go by"
_ABBREVIATED_TITLES = r"mr|mrs|ms|mx|mister|missus"
# What follows one of these is a name if the lexicon or the tagger suggests it.
_WEAK_CUES = (
    rf"{'|'.join(sorted(TITLES))}|this is|i'm|i am|call me|named"
    r"|(guy|man|woman|lady|girl|boy|someone) called|hi|hello|hey|dear|thanks|thank you|bye|goodbye"
    r"|(speak|speaking|spoke|talk|talking|talked) (to|with)|ask for|good (morning|afternoon|evening)"
    r"|(my|his|her|our|your) (wife|husband|partner|son|daughter|mother|mom|mum|father|dad|brother|sister|aunt|uncle"
    r"|cousin|friend|colleague|boss|manager|neighbou?r)"
)
_QUESTIONS = (
    r"(what|have|get|take|state|confirm|verify|me|with|and)( is| was)? (your|his|her) (\S+ ){0,3}?(sur)?name"
    r"|your (\S+ )?name please|name on the (account|card)|who am i (speaking|talking) (to|with)|who( is)? calling"
)
_ORGANIZATION_TYPES = (
    r"bank|credit union|insurance|company|corporation|incorporated|limited|airlines|university|college|hospital|hotel"
)
_NAMED_THINGS = split_words(
    "company business product brand file street town city project bank store shop school band pet dog cat whose its"
)
_PREAMBLE = FILLERS | split_words("is was also actually just")
_ANSWER_PREAMBLE = ACKNOWLEDGEMENTS | _PREAMBLE | split_words("it that this i'm i am my name of course certainly")
# After an introduction, these show that no name follows, as in "my name is on the card".
_NON_NAMES = split_words("not on in at the a an spelled spelt wrong there that what and i to for it of")
_AMBIGUOUS_NAMES = split_words("will may good")
_NAME_PARTICLES = split_words("van von de del della der di da du la le bin al el mc mac o")
_PLACE_PREFIXES = split_words("in st saint san santa fort lake mount port north south east west")
_DOUBLED_LETTER = re.compile(r"(.)\1")
_MAX_NAME_TOKENS = 4
_MAX_QUESTION_TAIL = 8
_MAX_PREAMBLE_TOKENS = 8
_HINT_PROBABILITY = 0.02
_GARBLED_CONFIDENCE = 0.5


def find_introduced_names(dialogue: Dialogue, person_probabilities: np.ndarray) -> Iterator[Finding]:
    """Yields the names in `dialogue` that follow a cue, given the tagger's `person_probabilities` of its tokens."""
    for cue in dialogue.find_phrases(_INTRODUCTIONS):
        if dialogue.get_text(cue.start - 1) not in _NAMED_THINGS:
            candidates = _skip_preamble(dialogue, dialogue.follow_speaker(cue[-1]), _PREAMBLE)
            has_verb = not {"is", "was"}.isdisjoint(dialogue.texts[cue[-1] : cue.stop + 1])
            if has_verb or not dialogue.ends_phrase(cue[-1]):
                yield Finding(_read_name(dialogue, candidates, is_certain=has_verb), "person")
    for cue in dialogue.find_phrases(_ABBREVIATED_TITLES):
        candidates = _skip_preamble(dialogue, dialogue.follow_speaker(cue[-1]), FILLERS)
        yield Finding(_read_name(dialogue, candidates[:1], is_certain=False), "person")
    for cue in dialogue.find_phrases(_QUESTIONS):
        candidates = _skip_preamble(dialogue, _follow_answer(dialogue, cue[-1]), _ANSWER_PREAMBLE)
        yield Finding(_read_name(dialogue, candidates, is_certain=False), "person")
    organization_indices = find_organizations(dialogue)
    for cue in dialogue.find_phrases(_WEAK_CUES):
        for index in _skip_preamble(dialogue, dialogue.follow_speaker(cue[-1]), FILLERS)[:1]:
            is_same_turn = dialogue.tokens[index].turn_index == dialogue.tokens[cue[-1]].turn_index
            if not is_same_turn or index in organization_indices:
                continue
            if _fits_weak_cue(dialogue, dialogue.texts[cue[-1]], index, person_probabilities):
                yield Finding([index], "person")


def find_listed_names(dialogue: Dialogue, person_probabilities: np.ndarray) -> Iterator[Finding]:
    """Yields the first names in `dialogue` that are no common word, and proper nouns that the tagger suspects.

    A first name that is used as a place, as in "in virginia", needs a hint from `person_probabilities` too.
    """
    for index, text in enumerate(dialogue.texts):
        if not is_common_word(text) and text not in TITLES:
            is_place = dialogue.get_text(index - 1) in _PLACE_PREFIXES
            if is_hinted_name(person_probabilities[index]) or (is_first_name(text) and not is_place):
                yield Finding([index], "person")


def extend_names(
    dialogue: Dialogue, name_indices: Collection[int], person_probabilities: np.ndarray
) -> Iterator[Finding]:
    """Yields the neighbours of the tokens `name_indices` that may be the rest of the name, such as a surname."""
    for name_index, step in itertools.product(name_indices, (-1, 1)):
        indices = []
        for index in range(name_index + step, name_index + step * _MAX_NAME_TOKENS, step):
            if index < 0 or index in name_indices or dialogue.ends_phrase(min(index, index - step)):
                break
            text = dialogue.texts[index]
            is_garbled = step > 0 and dialogue.tokens[index].is_uncertain and not _ends_name(dialogue, index)
            is_name_part = text in _NAME_PARTICLES or (is_first_name(text) and text not in STOP_WORDS)
            if not (is_garbled or is_name_part or _may_be_name(dialogue, index, person_probabilities)):
                break
            indices.append(index)
        yield Finding(sorted(indices), "person")


def find_organizations(dialogue: Dialogue) -> set[int]:
    """Returns the token indices of names such as "baker hill hospital", except those that hold a first name."""
    indices: set[int] = set()
    for suffix in dialogue.find_phrases(_ORGANIZATION_TYPES):
        candidates = range(suffix.start - 1, max(suffix.start - _MAX_NAME_TOKENS, 0) - 1, -1)
        name = list(itertools.takewhile(lambda i: not (dialogue.ends_phrase(i) or _ends_name(dialogue, i)), candidates))
        if not any(is_first_name(dialogue.texts[index]) for index in name):
            indices.update(name, suffix)
    return indices


def is_hinted_name(probability: float) -> bool:
    """Returns whether the tagger's `probability` suffices for a word that a rule also suspects."""
    return probability >= _HINT_PROBABILITY


def _may_be_name(dialogue: Dialogue, index: int, person_probabilities: np.ndarray) -> bool:
    text = dialogue.texts[index]
    if text in TITLES or (text in STOP_WORDS and text not in _AMBIGUOUS_NAMES):
        return False
    return not is_common_word(text) or is_hinted_name(person_probabilities[index])


def _fits_weak_cue(dialogue: Dialogue, cue_text: str, index: int, person_probabilities: np.ndarray) -> bool:
    """Returns whether the token `index`, after a cue that ends in `cue_text`, is a name: "i'm french" holds none."""
    text = dialogue.texts[index]
    if text in STOP_WORDS and not is_hinted_name(person_probabilities[index]):
        return is_first_name(text) and dialogue.ends_phrase(index)
    if is_first_name(text):
        return True
    if _DOUBLED_LETTER.sub(r"\1", text) in STOP_WORDS:  # a CTC model's "byye"
        return False
    is_possible = cue_text in TITLES or is_unknown_word(text) or is_hinted_name(person_probabilities[index])
    return is_possible and _may_be_name(dialogue, index, person_probabilities)


def _skip_preamble(dialogue: Dialogue, indices: Iterable[int], preamble: Collection[str]) -> list[int]:
    """Returns the first few of `indices`, from the first whose token is not in `preamble`."""
    first_indices = itertools.islice(indices, _MAX_PREAMBLE_TOKENS + _MAX_NAME_TOKENS)
    return list(itertools.dropwhile(lambda index: dialogue.texts[index] in preamble, first_indices))


def _follow_answer(dialogue: Dialogue, question_index: int) -> Iterator[int]:
    """Yields the token indices of the turn that answers the question at `question_index`, if it starts soon."""
    for index in range(question_index, min(question_index + _MAX_QUESTION_TAIL, len(dialogue.tokens) - 1)):
        if dialogue.ends_turn(index) or dialogue.tokens[index].word.text.endswith("?"):
            yield index + 1
            yield from dialogue.follow_speaker(index + 1)
            return


def _read_name(dialogue: Dialogue, candidates: list[int], is_certain: bool) -> list[int]:
    """Returns the leading `candidates` that form a name. If `is_certain` that one follows, it may be a stop word."""
    indices: list[int] = []
    for index in candidates:
        text = dialogue.texts[index]
        if text in FILLERS or text in TITLES:
            continue
        if indices:
            is_new_phrase = dialogue.ends_phrase(indices[-1]) and len(dialogue.texts[indices[-1]]) > 1
            if _ends_name(dialogue, index) or (is_new_phrase and is_common_word(text)):
                break
        elif is_certain:
            if text in _NON_NAMES and not dialogue.tokens[index].is_uncertain and not _precedes_name(dialogue, index):
                break
        elif _ends_name(dialogue, index):
            break
        indices.append(index)
    return indices[:_MAX_NAME_TOKENS]


def _precedes_name(dialogue: Dialogue, index: int) -> bool:
    """Returns whether the token `index` may be a name's first syllable, as in "a lisa beth"."""
    return dialogue.texts[index] in ("a", "an", "and", "the") and not is_common_word(dialogue.get_text(index + 1))


def _ends_name(dialogue: Dialogue, index: int) -> bool:
    token = dialogue.tokens[index]
    if token.text in STOP_WORDS or is_number_word(token.text):
        return token.word.confidence >= _GARBLED_CONFIDENCE and token.text not in _NAME_PARTICLES
    return False
