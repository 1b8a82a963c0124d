"""Finds the earlier and later mentions of a name that was found once."""

from collections.abc import Iterable, Iterator

import numpy as np

from vpjax.redaction.dialogue import Dialogue, Finding
from vpjax.redaction.matching import PhraseMatcher
from vpjax.redaction.names import is_hinted_name
from vpjax.redaction.number_words import is_number_word
from vpjax.redaction.vocabulary import DETERMINERS, STOP_WORDS, TITLES, is_common_word

# After one of these, a common word is a noun or a verb.
_NON_NAME_CUES = (DETERMINERS - {"this", "that", "no"}) | {"i", "we", "they"}


def find_mentions(dialogue: Dialogue, names: Iterable[str], person_probabilities: np.ndarray) -> Iterator[Finding]:
    """Yields the tokens of `dialogue` that say one of the words `names`, or a near spelling of it.

    A name that is also a common word is kept where it is used as one: "bill" after an article, and "will" unless the
    tagger's `person_probabilities` hint otherwise.
    """
    words = {name for name in names if len(name) > 1 and name not in TITLES and not is_number_word(name)}
    matches = [
        *PhraseMatcher(words).find_exact(dialogue),
        *PhraseMatcher(words - STOP_WORDS).find_near(dialogue),
    ]
    for indices in matches:
        texts = [dialogue.texts[index] for index in indices]
        previous_index = indices[0] - 1
        is_common_use = (
            dialogue.get_text(previous_index) in _NON_NAME_CUES
            and not dialogue.ends_phrase(previous_index)
            and all(is_common_word(text) and is_common_word(text.removesuffix("s")) for text in texts)
        )
        is_ambiguous = is_common_use or STOP_WORDS.issuperset(texts)
        if not is_ambiguous or is_hinted_name(person_probabilities[indices].max()):
            yield Finding(indices, "person")
