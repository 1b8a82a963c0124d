"""Lists the pronunciations of an English word that differ in meaning, each with a prior from its context.

The ASR model writes lower-case text, so "us" may be "U.S." and "read" may be either tense. The aligner scores each
variant against the source audio. Variants that differ only by accent are never listed, or the accent would leak.
"""

import re
from collections.abc import Sequence

from vpjax.text import lexicon
from vpjax.text.heteronyms import HETERONYMS
from vpjax.text.types import Variant


def _parse_words(words: str) -> frozenset[str]:
    return frozenset(words.split())


_ARTICLES = _parse_words("the a an")
_DETERMINERS = _ARTICLES | _parse_words("my your his its our their no any some every another each whose")
_PREPOSITIONS = _parse_words("of in on at by for from with without into about under over through between")
_MODALS = _parse_words(
    "will would shall should can could may might must do does did don't doesn't didn't won't wouldn't can't cannot "
    "couldn't shouldn't please let's i'll we'll you'll they'll he'll she'll"
)
_PERFECT_AUXILIARIES = _parse_words("have has had having i've we've you've they've haven't hasn't hadn't")
_COPULAS = _parse_words(
    "is are am was were be been being it's that's isn't wasn't i'm we're you're they're seem seems seemed"
)
_DEGREE_ADVERBS = _parse_words("very too so quite pretty fairly extremely most more as how")
_SKIPPED_ADVERBS = _parse_words("not never always also just still often both really usually already ever only actually")
_OBJECT_STARTS = _ARTICLES | _parse_words("my your his her its our their me him them us it this these those")
_NUMBERS = _parse_words(
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety o'clock"
)

# Previous words, the tags that may follow them, and the penalty in nats for a sense without such a tag.
_TAGS_AFTER = (
    (_DETERMINERS, "NA", 6.0),
    (_PREPOSITIONS, "NA", 4.0),
    (_MODALS, "V", 5.0),
    (_parse_words("to"), "V", 2.5),
    (_parse_words("i we they"), "VP", 6.0),
    (_parse_words("you who"), "VPS", 3.0),
    (_parse_words("he she"), "SP", 6.0),
    (_PERFECT_AUXILIARIES, "PNA", 4.0),
    (_COPULAS, "APN", 4.0),
    (_DEGREE_ADVERBS, "A", 3.0),
)
_VERB_BEFORE_OBJECT_PENALTY = 3.0
_NOUN_BEFORE_OF_PENALTY = 2.0

# Nouns that take a letter as their label, as in "vitamin A".
_LABELLED_NOUNS = _parse_words(
    "vitamin vitamins hepatitis influenza flu strep hemoglobin apolipoprotein immunoglobulin type plan grade class "
    "group category option choice answer letter capital lowercase uppercase initial exhibit appendix annex schedule "
    "section subsection part paragraph clause item figure table chart form version model series phase stage level tier "
    "point line column row side zone area block building wing ward unit suite apartment flat room hall floor gate "
    "terminal concourse platform track lane lot seat door exit entrance route avenue team company squad division "
    "patient subject participant speaker person client customer student sample site test product drug treatment "
    "scenario case method drive channel key note triple double single straight size cup rated serie medicare"
)
# Words that cannot follow the article "a".
_NOT_AFTER_ARTICLE = (
    _PREPOSITIONS | _parse_words("is was are were and or to has had will would as than versus plus minus")
) - {"through", "under", "over"}

# Common words that are also initialisms. Without a determiner before them, the audio must be decisive.
_FUNCTION_WORD_INITIALISMS = _parse_words("us it who or am")
# Words that the lexicon has, and that are about as common as initialisms.
_LIKELY_INITIALISMS = _parse_words(
    "id er la pa ma ad ba aa ai eu un iv os od ot pi gi da ira ups eta sat act abs cia ada ami ed em oj al ip ac ar ok"
)
# Words that are never spelled out. Most are so short in running speech that the audio says little.
_NEVER_SPELLED = _parse_words(
    "an as at be by do go he if in is me my no of oh on so to up we the and but for not you her his him she was are "
    "had has our out all any can did how now one two six ten too yes yet why its own off get got say see let may way "
    "uh um ah eh huh hm hmm mm mmm mhm mr mrs ms dr"
)
_MAX_LEXICON_INITIALISM_LETTERS = 3
_INITIALISM = re.compile(r"([a-z]{2,6})('s)?")
_RARE_LOG_PRIOR = -9.0
_ARTICLE_PHONES = "ɐ"


def list_variants(words: Sequence[str], index: int, default_phones: str) -> list[Variant]:
    """Returns the variants of one word, likeliest first, or an empty list if it has only one meaning.

    Args:
        words: The lower-case words of a phrase.
        index: The word's index in `words`.
        default_phones: Its pronunciation as an ordinary word.
    """
    word = words[index]
    if word in HETERONYMS:
        variants = _list_senses(words, index)
    elif word == "a":
        variants = _list_letter_a_variants(words, index)
    else:
        variants = _list_initialism_variants(words, index, default_phones)
    return sorted(variants, key=lambda variant: -variant.log_prior)


def may_have_variants(word: str) -> bool:
    """Returns whether `list_variants` lists any for the lower-case `word` in some context."""
    # The context sets only the priors of an initialism's variants.
    return word in HETERONYMS or word == "a" or bool(_list_initialism_variants([word], 0, ""))


def _get_word(words: Sequence[str], index: int) -> str:
    return words[index] if 0 <= index < len(words) else ""


def _list_senses(words: Sequence[str], index: int) -> list[Variant]:
    previous_index = index - 1
    while _get_word(words, previous_index) in _SKIPPED_ADVERBS:
        previous_index -= 1
    previous_word = _get_word(words, previous_index)
    next_word = _get_word(words, index + 1)

    constraints = [(tags, penalty) for contexts, tags, penalty in _TAGS_AFTER if previous_word in contexts]
    if next_word in _OBJECT_STARTS:
        constraints.append(("VSP", _VERB_BEFORE_OBJECT_PENALTY))
    elif next_word == "of":
        constraints.append(("N", _NOUN_BEFORE_OF_PENALTY))

    variants = []
    for sense in HETERONYMS[words[index]]:
        total_penalty = sum(penalty for tags, penalty in constraints if set(tags).isdisjoint(sense.tags))
        variants.append(Variant(sense.phones, sense.log_prior - total_penalty))
    return variants


def _is_number(word: str) -> bool:
    """Returns whether `word` is a number or a time, in letters or in digits."""
    return word in _NUMBERS or word.replace(":", "").isdecimal()


def _is_letter(word: str) -> bool:
    """Returns whether `word` can only be a letter's name."""
    return len(word) == 1 and word.isalpha() and word not in "ai"


def _list_letter_a_variants(words: Sequence[str], index: int) -> list[Variant]:
    """Offers the letter only where the context suggests it, since some speakers say the article like the letter."""
    previous_word = _get_word(words, index - 1)
    next_word = _get_word(words, index + 1)
    nearby_words = words[max(index - 3, 0) : index + 4]
    if (_is_number(previous_word) and next_word == "m") or previous_word in ("an", "the"):
        log_prior = 5.0
    elif _is_letter(previous_word) or (_is_letter(next_word) and _is_letter(_get_word(words, index + 2))):
        log_prior = 3.0
    elif previous_word in _LABELLED_NOUNS and (not next_word or next_word in _NOT_AFTER_ARTICLE):
        log_prior = 4.0
    elif previous_word in _LABELLED_NOUNS or _is_letter(next_word):
        log_prior = 0.0
    elif any(map(_is_letter, nearby_words)) or next_word in _NOT_AFTER_ARTICLE or not next_word:
        log_prior = -1.0
    elif _is_number(previous_word) or _is_number(next_word) or next_word in ("i", "level", "levels"):
        log_prior = -3.0
    else:
        return []
    return [Variant(_ARTICLE_PHONES, 0.0), Variant(lexicon.spell_out("a"), log_prior)]


def _list_initialism_variants(words: Sequence[str], index: int, default_phones: str) -> list[Variant]:
    word = words[index]
    match = _INITIALISM.fullmatch(word)
    if not match or match[1] in _NEVER_SPELLED:
        return []
    letters, possessive_suffix = match.groups()
    # Each reading is the letters to spell, and whether a plural or possessive ending follows them.
    readings = [(letters, bool(possessive_suffix))]
    is_in_lexicon = lexicon.look_up_word(letters) is not None
    may_be_plural = not possessive_suffix and len(letters) > 2 and letters.endswith("s")
    if may_be_plural and (not is_in_lexicon or letters[:-1] in _LIKELY_INITIALISMS):
        readings.append((letters[:-1], True))

    variants = []
    for spelled_letters, has_suffix in readings:
        log_prior = _compute_initialism_prior(spelled_letters, is_in_lexicon, _get_word(words, index - 1))
        if log_prior is not None:
            phones = lexicon.spell_out(spelled_letters)
            variants.append(Variant(lexicon.append_s_suffix(phones) if has_suffix else phones, log_prior))
    return [Variant(default_phones, 0.0), *variants] if variants else []


def _compute_initialism_prior(letters: str, is_in_lexicon: bool, previous_word: str) -> float | None:
    """Returns the log odds that `letters` were spelled out, or None if they never are."""
    if letters == "am" and _is_number(previous_word):
        return 6.0
    if letters in _FUNCTION_WORD_INITIALISMS:
        return 4.0 if previous_word in _DETERMINERS - {"no"} else _RARE_LOG_PRIOR
    if letters in _LIKELY_INITIALISMS:
        return -1.0
    if is_in_lexicon:
        return _RARE_LOG_PRIOR if len(letters) <= _MAX_LEXICON_INITIALISM_LETTERS else None
    return 0.0 if len(letters) <= 4 else -4.0
