"""Turns English text, as people type it, into the lower-case words that are spoken."""

import re
import unicodedata

from vpjax.text import lexicon
from vpjax.text.numbers import spell_numbers
from vpjax.text.tokenization import tokenize_text

# These need their period or a capital, so that the lower-case words of an ASR model stay as they are.
_ABBREVIATIONS = {
    "mr": "mister", "mrs": "missus", "ms": "miz", "dr": "doctor", "prof": "professor", "st": "saint", "jr": "junior",
    "sr": "senior", "sgt": "sergeant", "capt": "captain", "lt": "lieutenant", "mt": "mount", "rd": "road",
    "ave": "avenue", "blvd": "boulevard", "hwy": "highway", "dept": "department", "ltd": "limited",
    "inc": "incorporated", "corp": "corporation", "govt": "government", "approx": "approximately",
    "appt": "appointment", "tues": "tuesday", "thurs": "thursday", "fri": "friday",
}  # fmt: skip
_ABBREVIATION = re.compile(rf"(?<![\w'])({'|'.join(_ABBREVIATIONS)})(?![\w'])(\.?)", re.IGNORECASE)
# What a title means after a street's name.
_STREET_TYPES = {"st": "street", "dr": "drive"}
_REPLACEMENTS = [
    (r"\be\.g\.?(?!\w)", "for example"),
    (r"\bi\.e\.?(?!\w)", "that is"),
    (r"\betc\b", "et cetera"),
    (r"\bvs\b", "versus"),
    (r"\bapt\.? (?=#?\d)", "apartment"),
    (r"\bw/o\b", "without"),
    (r"\bw/(?!\w)", "with"),
    (r"\bok\b", "okay"),
    (r"\bph\.?d\b", "p h d"),
]
_SYMBOLS = str.maketrans({"%": " percent ", "&": " and ", "@": " at ", "+": " plus ", "=": " equals ", "×": " times "})
_APOSTROPHES = str.maketrans("’‘ʼ`´", "'''''")
_INTERNET_ADDRESS = re.compile(r"(?<![\w.+@-])[\w.+@-]+")
_DOMAIN = re.compile(r"\w@\w|^www\.|\w\.(?:com|org|net|edu|gov|io|co\.uk)\.?$", re.IGNORECASE)
_ADDRESS_SYMBOLS = str.maketrans({".": " dot ", "_": " underscore ", "-": " dash "})
_CAPITALS = re.compile(r"(?<![\w'])([A-Z]{2,})('?s|'S)?(?![\w'])")
# Short words that are typed in capitals for emphasis. Any other pair of capitals is an initialism.
_TWO_LETTER_WORDS = frozenset("am an as at be by do go he hi if in is me my no of oh on or so to uh um up we".split())  # noqa: SIM905
_MAX_INITIALISM_LETTERS = 5
_MIN_UPPER_CASE_WORDS = 3


def normalize_text(text: str) -> list[str]:
    """Returns the words in which `text` is read aloud, in lower case and without digits or punctuation."""
    text = re.sub("[¼-¾⅐-⅞]", r" \g<0>", text.translate(_APOSTROPHES))  # NFKC alone would turn 1½ into 11/2.
    text = unicodedata.normalize("NFKC", text)
    text = " ".join("".join(symbol for symbol in text if unicodedata.category(symbol) != "Cf").split())
    if text.isupper() and len(text.split()) >= _MIN_UPPER_CASE_WORDS:
        text = text.lower()  # Capitals mark no initialism here.
    text = _INTERNET_ADDRESS.sub(_spell_internet_address, text)
    for pattern, words in _REPLACEMENTS:
        text = re.sub(pattern, f" {words} ", text, flags=re.IGNORECASE)
    text = _ABBREVIATION.sub(_expand_abbreviation, text)
    text = spell_numbers(text).translate(_SYMBOLS)
    text = _CAPITALS.sub(_spell_initialism, text)
    return tokenize_text(text, "characters", punctuation=False).split()


def _spell_internet_address(match: re.Match[str]) -> str:
    if not _DOMAIN.search(match[0]):
        return match[0]
    return re.sub("^www", "w w w", match[0].lower().rstrip(".")).translate(_ADDRESS_SYMBOLS)


def _expand_abbreviation(match: re.Match[str]) -> str:
    abbreviation, period = match.groups()
    name = abbreviation.casefold()
    if not (period or abbreviation.istitle()) or abbreviation == "MS":
        return match[0]
    text_before = match.string[max(match.start() - 40, 0) : match.start()]
    precedes_name = re.match(r" ?(?!I\b)[A-Z]", match.string[match.end() : match.end() + 3])
    has_house_number = re.search(r"\d\w* (?:[A-Z]\w* )*$", text_before)
    if name in _STREET_TYPES and (has_house_number or (re.search(r"\b[A-Z]\w+ $", text_before) and not precedes_name)):
        return f"{_STREET_TYPES[name]} "
    return f"{_ABBREVIATIONS[name]} "


def _spell_initialism(match: re.Match[str]) -> str:
    letters, suffix = match.groups()
    if not _is_initialism(letters):
        return match[0]
    return " ".join(letters) + ("'s" if suffix else "")


def _is_initialism(capitals: str) -> bool:
    """Returns whether `capitals` are read letter by letter, unlike an acronym or an emphasized word."""
    if len(capitals) == 2:
        return capitals.lower() not in _TWO_LETTER_WORDS
    if lexicon.look_up_word(capitals.lower()) or lexicon.look_up_word(capitals):
        return False
    # Any other may be a name, and is left to the G2P's variants.
    has_consonant_cluster = len(capitals) <= _MAX_INITIALISM_LETTERS and re.search("[^AEIOU]{3}", capitals)
    return len(capitals) == 3 or bool(has_consonant_cluster) or not re.search("[AEIOUY]", capitals)
