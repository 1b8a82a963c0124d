"""Runs the tagger on a dialogue, and turns its probabilities into findings."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from vpjax.redaction.dialogue import Dialogue, Finding, Token
from vpjax.redaction.digit_runs import DIGIT_HOMOPHONES, DigitRun
from vpjax.redaction.number_words import is_number_word
from vpjax.redaction.tagger import Tagger
from vpjax.redaction.vocabulary import FILLERS, STOP_WORDS, TITLES, is_first_name

# The tagger's `private_date` is any date, so dates of birth are left to their rule.
_KINDS_BY_CATEGORY = {
    "private_person": "person",
    "private_address": "address",
    "private_phone": "phone",
    "account_number": "account",
    "secret": "account",
    "private_email": "email",
    "private_url": "email",
}
_MIN_PROBABILITY = 0.3
_MIN_WRITTEN_DIGITS = 3


def compute_kind_probabilities(tagger: Tagger, dialogue: Dialogue, runs: Sequence[DigitRun]) -> dict[str, np.ndarray]:
    """Returns, by kind, the probability of each token of `dialogue`.

    The `tagger` was trained on written text, so it is given the digit `runs` as digits, and a full stop at each change
    of speaker.
    """
    written_runs = {index: run for run in runs if _needs_digits(dialogue, run) for index in run.indices}
    words: list[str] = []
    word_indices = []
    for index, token in enumerate(dialogue.tokens):
        if run := written_runs.get(index):
            if index == run.indices.start:
                words.append(run.digits)
        elif index == 0 or token.word_index != dialogue.tokens[index - 1].word_index:
            words.append(token.word.text.lower() if token.word.text.isupper() else token.word.text)
        word_indices.append(len(words) - 1)
        is_last = index + 1 == len(dialogue.tokens) or dialogue.tokens[index + 1].speaker != token.speaker
        if is_last and words[-1][-1].isalnum():
            words[-1] += "."
    category_probabilities = tagger.tag_words(words)
    probabilities = {kind: np.zeros(len(word_indices)) for kind in _KINDS_BY_CATEGORY.values()}
    for category, kind in _KINDS_BY_CATEGORY.items():
        if category in category_probabilities:
            probabilities[kind] += category_probabilities[category][word_indices]
    return probabilities


def find_tagged_tokens(
    dialogue: Dialogue, runs: Sequence[DigitRun], probabilities: Mapping[str, np.ndarray]
) -> Iterator[Finding]:
    """Yields the tokens with high `probabilities`, except function words and the quantities among `runs`."""
    kinds = list(probabilities)
    stacked = np.stack([probabilities[kind] for kind in kinds])
    quantity_indices = set(itertools.chain.from_iterable(run.indices for run in runs if run.is_quantity))
    for index in np.flatnonzero(stacked.sum(0) >= _MIN_PROBABILITY).tolist():
        kind = kinds[stacked[:, index].argmax()]
        if not (index in quantity_indices or _is_function_word(dialogue.tokens[index], kind)):
            yield Finding([index], kind)


def _is_function_word(token: Token, kind: str) -> bool:
    """Returns whether the `token`, which the tagger took for `kind`, can't be part of one."""
    if token.text in FILLERS or token.text in TITLES:
        return True
    if token.text not in STOP_WORDS or token.is_uncertain or kind == "email":
        return False
    if kind == "person":
        return not is_first_name(token.text)
    return not (len(token.text) == 1 or is_number_word(token.text) or token.text in DIGIT_HOMOPHONES)


def _needs_digits(dialogue: Dialogue, run: DigitRun) -> bool:
    is_spoken = all(dialogue.tokens[index].word.text.isalpha() for index in run.indices)
    has_letters = any(len(dialogue.texts[index]) == 1 and dialogue.texts[index] != "o" for index in run.indices)
    return is_spoken and not has_letters and not run.is_quantity and len(run.digits) >= _MIN_WRITTEN_DIGITS
