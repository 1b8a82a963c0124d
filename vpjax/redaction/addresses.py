"""Rules for street addresses: the number, the street, and the town and postcode that follow them."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from vpjax.redaction.dialogue import Dialogue, Finding
from vpjax.redaction.digit_runs import DIGIT_HOMOPHONES, DigitRun
from vpjax.redaction.vocabulary import ACKNOWLEDGEMENTS, FILLERS, STOP_WORDS, is_common_word, split_words

_STREET_TYPES = "street|st|road|rd|avenue|ave|boulevard|blvd|lane|crescent|terrace|parkway"
# These are more often ordinary nouns, so they need a cue, or a proper noun before them.
_AMBIGUOUS_STREET_TYPES = "drive|dr|way|place|court|close|circle|square|highway|trail|row|gardens|grove|hill|park|loop"
_CUES = r"address|(live|lives|living|lived|located) (at|on)|moved to|(send|mail|ship|deliver) (it|that|them) to"
_CUE_REACH = 12
_PREAMBLE = ACKNOWLEDGEMENTS | split_words("is it that please")
_MAX_STREET_NAME_TOKENS = 3
_MAX_LOCALITY_TOKENS = 8
_MAX_ABBREVIATION_LETTERS = 4
_MAX_PART_GAP = 20
_READ_BACK_REACH = 40
_FIELD_WORDS = split_words("address city town state zip code zipcode post postal postcode number repeat")
_TOWN_CUE = re.compile(r"(and )?((that|which|it) )?(is )?in (?P<town>\S+)")
_MEASURE_WORDS = split_words("way lane mile miles minute minutes hour hours day year years")


def find_addresses(dialogue: Dialogue, runs: Sequence[DigitRun]) -> Iterator[Finding]:
    """Yields the addresses in `dialogue`, whose numbers are among the digit `runs`."""
    runs_by_index = {index: run for run in runs for index in run.indices}
    cue_ends = {indices.stop for indices in dialogue.find_phrases(_CUES)}

    def follows_cue(index: int, reach: int) -> bool:
        return not cue_ends.isdisjoint(range(index - reach, index + 1))

    for pattern in (_STREET_TYPES, _AMBIGUOUS_STREET_TYPES):
        for (type_index,) in dialogue.find_phrases(pattern):
            name_indices, number_indices = _read_street_backwards(dialogue, type_index, runs_by_index)
            indices = [*number_indices, *name_indices, type_index]
            names = [dialogue.texts[index] for index in name_indices]
            if not _MEASURE_WORDS.isdisjoint(names) or not (names or len(number_indices) > 1):
                continue
            is_street = pattern == _STREET_TYPES or not all(map(is_common_word, names)) or len(number_indices) > 2
            if (number_indices and is_street) or follows_cue(indices[0], _CUE_REACH if number_indices else 2):
                yield Finding([*indices, *_read_locality(dialogue, type_index, runs_by_index)], "address")

    # After a cue, a number starts an address even if the street's type is missing or misrecognized.
    for run in runs:
        first_index = run.indices.start
        while first_index not in cue_ends and dialogue.get_text(first_index - 1) in _PREAMBLE:
            first_index -= 1
        if len(run.digits) > 1 and not run.is_quantity and first_index in cue_ends:
            yield Finding([*run.indices, *_read_locality(dialogue, run.indices[-1], runs_by_index)], "address")


def complete_addresses(dialogue: Dialogue, findings: Iterable[Finding]) -> Iterator[Finding]:
    """Yields the rest of an address that is told in several sentences, given the `findings` of its other parts.

    These are the speaker's content words between two parts, and a proper noun of the address that is soon repeated.
    """
    indices = {index for finding in findings if finding.kind == "address" for index in finding.indices}
    for first_index in sorted(indices):
        following = list(itertools.islice(dialogue.follow_speaker(first_index), _MAX_PART_GAP))
        gap = list(itertools.takewhile(lambda index: index not in indices, following))
        if len(gap) < len(following):
            indices.update(index for index in gap if _is_content_word(dialogue, index))
    yield Finding(sorted(indices), "address")
    for first_index in indices:
        text = dialogue.texts[first_index]
        if not is_common_word(text):
            nearby = range(first_index, first_index + _READ_BACK_REACH)
            yield Finding([index for index in nearby if dialogue.get_text(index) == text], "address")


def _is_content_word(dialogue: Dialogue, index: int) -> bool:
    text = dialogue.texts[index]
    is_spelled = len(text) == 1 and 1 in (len(dialogue.get_text(index - 1)), len(dialogue.get_text(index + 1)))
    return is_spelled or (text not in STOP_WORDS and text not in _FIELD_WORDS)


def _read_street_backwards(
    dialogue: Dialogue, type_index: int, runs_by_index: dict[int, DigitRun]
) -> tuple[list[int], list[int]]:
    """Returns the indices of the street's name before `type_index`, and of the house number. Either may be empty."""
    name_indices: list[int] = []
    homophone_indices: list[int] = []
    for index in itertools.islice(dialogue.follow_speaker(type_index, -1), _MAX_STREET_NAME_TOKENS + 2):
        text = dialogue.texts[index]
        if index in runs_by_index:
            return name_indices, [*runs_by_index[index].indices, *homophone_indices]
        if text in DIGIT_HOMOPHONES:
            homophone_indices.insert(0, index)
        elif text not in FILLERS:
            if homophone_indices or _ends_address(text) or len(name_indices) == _MAX_STREET_NAME_TOKENS:
                break
            name_indices.insert(0, index)
    return name_indices, []


def _read_locality(dialogue: Dialogue, last_index: int, runs_by_index: dict[int, DigitRun]) -> list[int]:
    """Returns the indices after `last_index` of an apartment, town, state and postcode."""
    indices: list[int] = []
    word_count = 0
    for index in dialogue.follow_speaker(last_index):
        text = dialogue.texts[index]
        if run := runs_by_index.get(index):
            if run.is_quantity and len(run.digits) < 5:
                break
            indices.append(index)
            if index == run.indices[-1] and len(run.digits) >= 5:
                break
        elif text in FILLERS or _introduces_town(dialogue, index):
            continue
        elif _ends_address(text) and not _is_misrecognized_digit(dialogue, index, runs_by_index):
            break
        else:
            indices.append(index)
            word_count += 1
            if len(text) > _MAX_ABBREVIATION_LETTERS and dialogue.tokens[index].word.text.endswith((".", "?", "!")):
                break
        if word_count == _MAX_LOCALITY_TOKENS or len(indices) == 4 * _MAX_LOCALITY_TOKENS:
            break
    return indices


def _introduces_town(dialogue: Dialogue, index: int) -> bool:
    """Returns whether the token `index` is in a phrase such as "and that's in", which a content word follows."""
    match = _TOWN_CUE.match(" ".join(dialogue.texts[index : index + 5]))
    return match is not None and not _ends_address(match["town"])


def _is_misrecognized_digit(dialogue: Dialogue, index: int, runs_by_index: dict[int, DigitRun]) -> bool:
    next_run = runs_by_index.get(index + 1)
    is_suspect = dialogue.tokens[index].is_uncertain or dialogue.texts[index] in DIGIT_HOMOPHONES
    return is_suspect and next_run is not None and not next_run.is_quantity


def _ends_address(text: str) -> bool:
    return not text or (text in STOP_WORDS and text != "first")
