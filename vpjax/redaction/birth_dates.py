"""Rules for dates of birth. Other dates are kept."""

from collections.abc import Iterator

from vpjax.redaction.dialogue import Dialogue, Finding
from vpjax.redaction.number_words import ZERO_HOMONYMS, find_digit_groups
from vpjax.redaction.vocabulary import FILLERS, MONTHS, split_words

_CUES = r"born|birthday|birthdate|birth date|(date|day|year|month) of birth|data birth|dob|d o b"
_CUE_REACH = 16  # in tokens; enough for a question, and the start of its answer
_CORRECTION_REACH = 3
_MONTH_NAMES = frozenset(MONTHS) | split_words("jan feb mar apr jun jul aug sep sept oct nov dec")
_CONNECTIVES = FILLERS | split_words("of the in slash dash")
_MAX_CONNECTIVE_COUNT = 2
_DURATION_UNITS = split_words("years year months weeks days hours minutes pounds dollars o'clock")


def find_birth_dates(dialogue: Dialogue) -> Iterator[Finding]:
    """Yields the dates of `dialogue` that are near a word such as "born", or that continue or repeat such a date."""
    cues = list(dialogue.find_phrases(_CUES))
    if not cues:
        return
    # These follow the date, as in "march third is my birthday".
    reverse_cue_starts = {cue.start for cue in dialogue.find_phrases(rf"(is|was|that)( \S+){{1,3}} ({_CUES})")}
    cue_ends = {cue.stop for cue in cues}
    dates = _find_dates(dialogue)
    date_parts = [{part for _, part in date} for date in dates]
    birth_date_parts: set[frozenset[str]] = set()
    previous_parts: set[str] = set()
    previous_end_index = -_CUE_REACH - 1
    for date, parts in zip(dates, date_parts, strict=True):
        indices = range(date[0][0].start, date[-1][0].stop)
        # A cue announces only the first date after it.
        follows_cue = not cue_ends.isdisjoint(range(max(indices.start - _CUE_REACH, previous_end_index), indices.stop))
        precedes_cue = indices.stop in reverse_cue_starts
        gap = indices.start - previous_end_index
        is_correction = gap <= _CORRECTION_REACH and not parts.isdisjoint(previous_parts)
        is_read_back = gap <= _CUE_REACH and parts <= previous_parts
        if follows_cue or precedes_cue or is_correction or is_read_back or gap <= _MAX_CONNECTIVE_COUNT:
            previous_parts = parts
            previous_end_index = indices.stop
            birth_date_parts.add(frozenset(parts))
            yield Finding(indices, "date_of_birth")
    for date, parts in zip(dates, date_parts, strict=True):
        if len(parts) > 1 and frozenset(parts) in birth_date_parts:
            yield Finding(range(date[0][0].start, date[-1][0].stop), "date_of_birth")


def _find_dates(dialogue: Dialogue) -> list[list[tuple[range, str]]]:
    """Returns each run of months and numbers that may be a date, as the indices and the value of each part."""
    parts = [(group.indices, group.digits) for group in find_digit_groups(dialogue.texts)]
    parts += [(range(index, index + 1), text[:3]) for index, text in enumerate(dialogue.texts) if text in _MONTH_NAMES]
    runs: list[list[tuple[range, str]]] = []
    for part in sorted(parts, key=lambda part: part[0].start):
        gap = range(runs[-1][-1][0].stop if runs else 0, part[0].start)
        is_connected = len(gap) <= _MAX_CONNECTIVE_COUNT and all(dialogue.texts[i] in _CONNECTIVES for i in gap)
        if runs and is_connected and not dialogue.ends_turn(gap.start - 1):
            runs[-1].append(part)
        else:
            runs.append([part])
    return [run for run in runs if _may_be_date(dialogue, run)]


def _may_be_date(dialogue: Dialogue, parts: list[tuple[range, str]]) -> bool:
    indices, value = parts[-1]
    if len(parts) <= 2 and not dialogue.ends_phrase(indices[-1]) and dialogue.texts[indices.stop] in _DURATION_UNITS:
        return False
    if len(parts) > 1:
        return True
    text = dialogue.texts[indices.start]
    previous_text = dialogue.get_text(indices.start - 1)
    if text == "may" or (len(value) == 1 and text not in ZERO_HOMONYMS):
        return previous_text in ("in", "the", "is") and dialogue.ends_phrase(indices[-1])
    return len(value) > 1
