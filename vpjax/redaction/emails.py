"""Rules for e-mail addresses, typed or spoken."""

import itertools
import re
from collections.abc import Iterator

from vpjax.redaction.dialogue import Dialogue, Finding
from vpjax.redaction.number_words import is_number_word
from vpjax.redaction.vocabulary import FILLERS, STOP_WORDS, split_words

_TYPED_ADDRESS = re.compile(r"\w@\w")
_TOP_LEVEL_DOMAIN = r"com|org|net|edu|gov|mil|info|biz|io|co|ac|uk|ca|au|nz|ie|de|fr|eu|u k|e d u"
_TYPED_DOMAIN = re.compile(rf"\w\.({_TOP_LEVEL_DOMAIN})\W*$", re.IGNORECASE)
_ENDING = rf"(dot ({_TOP_LEVEL_DOMAIN})|dotcom)"
_PROVIDER = r"g ?mail|hot ?mail|yahoo|outlook|i ?cloud|aol|a o l|proton ?mail"
_SPOKEN_DOMAIN = rf"at ((?!at )\S+ ){{1,12}}?{_ENDING}( {_ENDING})*|at ({_PROVIDER})( com)?"
_LOCAL_PART_BOUNDARIES = split_words("email mail address")
_SYMBOLS = split_words("dot period underscore dash hyphen plus")
_MAX_LOCAL_PART_WORDS = 4
_MAX_LOCAL_PART_TOKENS = 64


def find_emails(dialogue: Dialogue) -> Iterator[Finding]:
    """Yields the e-mail addresses in `dialogue`."""
    domains = list(dialogue.find_phrases(_SPOKEN_DOMAIN))
    for _, group in itertools.groupby(range(len(dialogue.tokens)), lambda index: dialogue.tokens[index].word_index):
        indices = list(group)
        text = dialogue.tokens[indices[0]].word.text
        if _TYPED_ADDRESS.search(text):
            yield Finding(indices, "email")
        elif dialogue.get_text(indices[0] - 1) == "at" and _TYPED_DOMAIN.search(text):
            domains.append(range(indices[0] - 1, indices[-1] + 1))
    for domain_indices in domains:
        # Without a local part, as in "find us at example dot com", it is a web site.
        if local_indices := _read_local_part(dialogue, domain_indices.start):
            yield Finding([*local_indices, *domain_indices], "email")


def _read_local_part(dialogue: Dialogue, at_index: int) -> list[int]:
    indices: list[int] = []
    word_count = 0
    for index in itertools.islice(dialogue.follow_speaker(at_index, -1), _MAX_LOCAL_PART_TOKENS):
        text = dialogue.texts[index]
        if text in _SYMBOLS:
            word_count = 0
        elif len(text) > 1 and text not in FILLERS and not is_number_word(text):
            precedes_symbol = dialogue.texts[index + 1] in _SYMBOLS
            is_boundary = text in STOP_WORDS or text in _LOCAL_PART_BOUNDARIES or word_count == _MAX_LOCAL_PART_WORDS
            if is_boundary and not precedes_symbol:
                break
            word_count += 1
        indices.append(index)
    return indices[::-1]
