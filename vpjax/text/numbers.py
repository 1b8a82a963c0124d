"""Spells out the numbers in English text: amounts, dates, times, ordinals and strings of digits."""

import functools
import re
from collections.abc import Callable
from typing import Any

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
# "may" and "march" are verbs too, so those two need a capital.
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|(?-i:M)ar(?:ch)?|apr(?:il)?|(?-i:M)ay|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY = r"(?P<day>3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?\b"
_AMOUNT = r"(?<![\d.])(?P<amount>\d{1,3}(?:,\d{3}){1,4}(?:\.\d+)?|\d+(?:\.\d+)?|\.\d+)"
_MERIDIEM = r"(?P<meridiem>[ap])\.?m\b\.?"
# The unit and its hundredth, each in the singular and the plural.
_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "€": ("euro", "euros", "cent", "cents"),
    "¥": ("yen", "yen", "sen", "sen"),
    "₹": ("rupee", "rupees", "paisa", "paise"),
}
_CURRENCY = f"(?P<currency>[{''.join(_CURRENCIES)}])"
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
# In the singular. The first word takes the plural's "s".
_UNITS = {
    "mg": "milligram", "mcg": "microgram", "kg": "kilogram", "ml": "milliliter", "mm": "millimeter",
    "cm": "centimeter", "km": "kilometer", "lb": "pound", "lbs": "pound", "oz": "ounce", "mph": "mile per hour",
    "km/h": "kilometer per hour", "hr": "hour", "hrs": "hour", "min": "minute", "mins": "minute", "sec": "second",
    "secs": "second", "yr": "year", "yrs": "year", "mb": "megabyte", "gb": "gigabyte", "¢": "cent", "°": "degree",
    "°c": "degree celsius", "°f": "degree fahrenheit",
}  # fmt: skip
_UNIT = f"(?P<unit>{'|'.join(sorted(_UNITS, key=len, reverse=True))})"
_DENOMINATORS = {2: ("half", "halves"), 4: ("quarter", "quarters")}
_EMERGENCY_NUMBERS = ("911", "999")
_MAX_CARDINAL_DIGITS = 15
_MIN_IDENTIFIER_DIGITS = 5
_MIN_PHONE_DIGITS = 7
_MIN_SPACED_PHONE_DIGITS = 9


def spell_numbers(text: str) -> str:
    """Returns `text` with words in place of its digits, and of the currency signs and units that go with them."""
    for pattern, spell_match in _RULES:
        if not re.search(r"\d", text):
            break
        text = re.sub(pattern, functools.partial(_pad_words, spell_match), text, flags=re.IGNORECASE)
    return text


def _pad_words(spell_match: Callable[[re.Match[str]], str], match: re.Match[str]) -> str:
    words = spell_match(match)
    return words if words == match[0] else f" {words} "


@functools.cache
def _load_engine() -> Any:
    import inflect  # It takes a second to import, and most transcripts have no digit.

    return inflect.engine()


@functools.lru_cache(1 << 10)
def _spell_cardinal(digits: str) -> str:
    if len(digits) > _MAX_CARDINAL_DIGITS:
        return _spell_digits(digits)
    return str(_load_engine().number_to_words(int(digits), andword="")).replace(",", "")


def _spell_ordinal(digits: str) -> str:
    return str(_load_engine().ordinal(_spell_cardinal(digits)))


def _spell_digits(text: str) -> str:
    return " ".join(map(_spell_cardinal, re.findall(r"\d", text)))


def _spell_pair(digits: str) -> str:
    """Spells the minutes of a time, or the last two digits of a year."""
    return f"oh {_spell_cardinal(digits)}" if len(digits) == 2 and int(digits) < 10 else _spell_cardinal(digits)


def _spell_amount(amount: str) -> str:
    whole_digits, _, decimal_digits = amount.replace(",", "").partition(".")
    whole_words = _spell_cardinal(whole_digits) if whole_digits else ""
    return f"{whole_words} point {_spell_digits(decimal_digits)}" if decimal_digits else whole_words


def _spell_number(number: str) -> str:
    """Spells a `number` that has no unit, and so may be a year or an identifier."""
    if not number.isdecimal():
        return _spell_amount(number)
    is_identifier = len(number) >= _MIN_IDENTIFIER_DIGITS and not number.endswith("000")
    if is_identifier or number.startswith("0") or number in _EMERGENCY_NUMBERS:
        return _spell_digits(number)
    if len(number) == 4 and (1100 <= int(number) < 2000 or 2010 <= int(number) < 2100):
        return f"{_spell_cardinal(number[:2])} {'hundred' if number.endswith('00') else _spell_pair(number[2:])}"
    return _spell_cardinal(number)


def _spell_money(match: re.Match[str]) -> str:
    unit, units, subunit, subunits = _CURRENCIES[match["currency"]]
    if scale := (match.groupdict().get("scale") or "").lower():
        return f"{_spell_amount(match['amount'])} {_SCALES.get(scale, scale)} {units}"
    whole_digits, _, decimal_digits = match["amount"].replace(",", "").partition(".")
    if len(decimal_digits) not in (0, 2):
        return f"{_spell_amount(match['amount'])} {units}"
    parts = [
        f"{_spell_cardinal(digits)} {singular if digits.lstrip('0') == '1' else plural}"
        for digits, singular, plural in ((whole_digits, unit, units), (decimal_digits, subunit, subunits))
        if digits.strip("0")
    ]
    return " and ".join(parts) or f"zero {units}"


def _spell_measurement(match: re.Match[str]) -> str:
    noun, _, qualifier = _UNITS[match["unit"].lower()].partition(" ")
    return f"{_spell_amount(match['amount'])} {noun}{'' if match['amount'] == '1' else 's'} {qualifier}"


def _spell_time(match: re.Match[str]) -> str:
    fields = match.groupdict()
    words = [_spell_cardinal(fields["hour"])]
    if int(fields["minute"] or 0):
        words.append(_spell_pair(fields["minute"]))
    elif not fields["meridiem"]:
        words.append("o'clock" if 1 <= int(fields["hour"]) <= 12 else "hundred")
    if fields["meridiem"]:
        words.append(f"{fields['meridiem'].lower()} m")
    return " ".join(words)


def _get_month_name(match: re.Match[str]) -> str:
    return next(name for name in _MONTHS if name.startswith(match["month"].casefold()[:3]))


def _spell_iso_date(match: re.Match[str]) -> str:
    return f"{_MONTHS[int(match['month']) - 1]} {_spell_ordinal(match['day'])} {_spell_number(match['year'])}"


def _spell_numeric_date(match: re.Match[str]) -> str:
    """Keeps the typed order, since 1/2/2024 is in January or in February, depending on the country."""
    year = _spell_pair(match[4]) if len(match[4]) == 2 else _spell_number(match[4])
    return f"{_spell_cardinal(match[1])} {_spell_cardinal(match[3])} {year}"


def _spell_digit_groups(match: re.Match[str]) -> str:
    """Spells a phone or account number. Fewer digits are left to the later rules."""
    digit_count = len(re.findall(r"\d", match[0]))
    has_only_spaces = match[0].replace(" ", "").isdecimal()
    is_local_number = re.fullmatch(r"\d{3} \d{4}", match[0])
    is_series = has_only_spaces and re.fullmatch(r"(?:(?:19|20)\d\d ?)+|(?:\d\d? )+\d\d?", match[0])
    min_digits = _MIN_SPACED_PHONE_DIGITS if has_only_spaces and not is_local_number else _MIN_PHONE_DIGITS
    if digit_count < min_digits or is_series:
        return match[0]
    return f"{'plus ' if match[0].startswith('+') else ''}{_spell_digits(match[0])}"


def _spell_fraction(match: re.Match[str]) -> str:
    numerator, denominator = int(match["numerator"]), int(match["denominator"])
    if numerator >= denominator:
        return match[0]
    ordinal = _spell_ordinal(match["denominator"])
    singular, plural = _DENOMINATORS.get(denominator, (ordinal, f"{ordinal}s"))
    words = f"{_spell_cardinal(match['numerator'])} {singular if numerator == 1 else plural}"
    return f"{_spell_cardinal(match['whole'])} and {words.replace('one', 'a')}" if match["whole"] else words


def _spell_decade(match: re.Match[str]) -> str:
    return re.sub("y$", "ie", _spell_number(match[1])) + "s"


# Each pattern, and the function that spells its match. An earlier rule takes precedence.
_RULES: list[tuple[str, Callable[[re.Match[str]], str]]] = [
    (r"\b(?P<year>[12]\d{3})-(?P<month>0[1-9]|1[0-2])-(?P<day>3[01]|[12]\d|0[1-9])\b(?!-\d)", _spell_iso_date),
    (r"(?<![\d./-])([0-3]?\d)([./-])([0-3]?\d)\2((?:19|20)?\d\d)\b(?![./-]\d)", _spell_numeric_date),
    (r"(?<![\d-])((?:19|20)\d\d|\d{1,3}00)-(?=(?:(?:19|20)\d\d|\d{1,3}00)\b(?!-))", lambda match: f"{match[1]} to"),
    (r"(?<![\d.])\d{3}\.\d{3}\.\d{4}\b", _spell_digit_groups),
    (r"(?<![\w.,:$£€])\+?\(?\d+(?:(?:-|\) ?| \(?)\d+)+\b(?![.,:/]\d)", _spell_digit_groups),
    (r"(?<=\d)[-–](?=[$£€]?\d)", lambda _: "to"),
    (r"(?<![^\s(])[-−](?=[$£€]?\d)", lambda _: "minus"),
    (rf"{_CURRENCY} ?{_AMOUNT}(?:(?:\s(?=\w{{7}}))?(?P<scale>thousand|[mb]illion|trillion|bn|[kmb])\b)?", _spell_money),
    (rf"{_AMOUNT} ?{_CURRENCY}", _spell_money),
    (rf"\b(?P<hour>1[0-2]|0?[1-9])(?:[:.](?P<minute>[0-5]\d))? ?{_MERIDIEM}", _spell_time),
    (r"\b(?P<hour>2[0-4]|[01]?\d):(?P<minute>[0-5]\d)\b(?P<meridiem>)", _spell_time),
    (rf"\b{_DAY} (?:of )?{_MONTH}\.?", lambda match: f"{_spell_ordinal(match['day'])} of {_get_month_name(match)}"),
    (rf"\b{_MONTH}\.? {_DAY}", lambda match: f"{_get_month_name(match)} {_spell_ordinal(match['day'])}"),
    (rf"\b{_MONTH}\.?(?= \d{{4}}\b)", _get_month_name),
    (r"\b(\d{1,3}(?:,\d{3}){1,4}|\d+)(?:st|nd|rd|th)\b", lambda match: _spell_ordinal(match[1].replace(",", ""))),
    (r"\b((?:1\d|20)?\d0)'?s\b", _spell_decade),
    (r"\b(?:(?P<whole>\d{1,3}) +)?(?P<numerator>[1-9])[/⁄](?P<denominator>[2-8]|10)\b(?!/)", _spell_fraction),
    (rf"{_AMOUNT} ?{_UNIT}(?![a-z-])", _spell_measurement),
    (rf"{_AMOUNT}k\b", lambda match: f"{_spell_amount(match['amount'])} thousand"),
    (r"(?:#|\bno\.) ?(?=\d)", lambda match: "number" if match[0][0] in "#N" else match[0]),
    (r"(?<=\d)\.(?=\d+\.\d)", lambda _: "point"),
    (r"\d{1,3}(?:,\d{3}){1,4}(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<!\S)\.\d+", lambda match: _spell_number(match[0])),
]
