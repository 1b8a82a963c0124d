"""Rules for phone numbers, account numbers and postcodes, in words or in digits."""

import bisect
import itertools
import re
from collections.abc import Collection, Iterator, Sequence

from vpjax.redaction.dialogue import Dialogue, Finding
from vpjax.redaction.digit_runs import DIGIT_HOMOPHONES, DigitRun
from vpjax.redaction.vocabulary import ACKNOWLEDGEMENTS, STOP_WORDS, split_words

_QUANTITY = "quantity"
_CUES = {
    "phone": r"(tele|cell)?phone( number)?|(mobile|cell|fax|contact|home|work|callback) number|mobile|cell|landline"
    r"|extension|area code|(call|reach|text|ring|contact) (me|us|you|him|her|them)( back)? (at|on)|dial"
    r"|number (to|i can|we can) (call|reach|contact)",
    "account": r"(account|card|routing|policy|member|membership|customer|reference|confirmation|order|case|claim"
    r"|ticket|tracking|serial|license|licence|insurance|patient|record|employee|student|tax|security|id|pin) number"
    r"|(sort|security|verification|access|confirmation) code|(ending|ends)( in| with)?|last (\S+ )?digits|last four"
    r"|pin|passcode|password|cvv|cvc|c v v|iban|ssn|social security|passport|id|(license|licence|number) plate",
    "address": r"address|zip( code)?|zipcode|post(al)? code|postcode|(live|lives|living|lived) at|apartment|apt|suite"
    r"|(house|flat|unit) number|p o box|po box",
    _QUANTITY: r"balance|amount|total|costs?|price|fee|pay|paid|owe|charged?|transfer|deposit|withdraw|salary|hours"
    r"|time|how (much|many|long|old)|aged?|page|chapter",
}
# These are cues only for a number that directly follows them.
_ADJACENT_CUES = {"account": r"account|card", "address": r"flat|unit", "": r"(my|your|his|her|their|the) number"}
_UNKNOWN_KINDS = ("account", "phone", "address")
_CUE_REACH = 20  # in tokens; enough for a question, and the start of its answer
_CLOSE_CUE_REACH = 3
_READ_BACK_REACH = 40
_MAX_CHAIN_GAP = 6
_MAX_LETTER_COUNT = 4
_MAX_READ_BACK_DIGITS = 20
_CONNECTIVES = ACKNOWLEDGEMENTS | DIGIT_HOMOPHONES | split_words("then and it that is got no i mean dash go ahead on")
_YEARS = re.compile(r"((1[5-9]|20)\d\d)+")
_TIME = re.compile(r"(1[0-2]|[1-9])[0-5]\d")


def find_numbers(dialogue: Dialogue, runs: Sequence[DigitRun], findings: Collection[Finding]) -> list[Finding]:
    """Returns the identifying numbers among the digit `runs` of `dialogue`.

    A number identifies if it has the form of a digit string, follows a cue such as "account number", continues or
    repeats another such number, or is partly in one of the other rules' `findings`.
    """
    cues = _find_cues(dialogue)
    known_kinds = {index: kind for indices, kind in findings if kind in _UNKNOWN_KINDS for index in indices}
    birth_date_indices = {index for indices, kind in findings if kind == "date_of_birth" for index in indices}
    candidates = [run for run in runs if not run.is_quantity and run.indices.start not in birth_date_indices]
    chains = _chain_runs(dialogue, candidates)
    chain_kinds = [_classify_chain(dialogue, chain, cues, known_kinds) for chain in chains]
    _add_read_backs(chains, chain_kinds)
    return [
        Finding(_extend_run(dialogue, run), kind)
        for chain, kinds in zip(chains, chain_kinds, strict=True)
        for kind in kinds
        for run in chain
    ]


def _find_cues(dialogue: Dialogue) -> list[tuple[int, str, int]]:
    """Returns each cue's end index, kind and reach, in order."""
    cues = [(cue.stop, kind, _CUE_REACH) for kind, pattern in _CUES.items() for cue in dialogue.find_phrases(pattern)]
    quantity_ends = {end_index for end_index, kind, _ in cues if kind == _QUANTITY}
    for kind, pattern in _ADJACENT_CUES.items():
        for cue in dialogue.find_phrases(pattern):
            # "The balance on that account is" announces an amount.
            follows_quantity = not quantity_ends.isdisjoint(range(cue.start - _CLOSE_CUE_REACH, cue.start))
            cues.append((cue.stop, kind, 0 if follows_quantity else _CLOSE_CUE_REACH))
    return sorted(cues)


def _chain_runs(dialogue: Dialogue, runs: Sequence[DigitRun]) -> list[list[DigitRun]]:
    """Groups the runs that are parts of one number, between which there are only pauses and acknowledgements."""
    chains: list[list[DigitRun]] = []
    for run in runs:
        if chains and _continues_number(dialogue, chains[-1][-1], run):
            chains[-1].append(run)
        else:
            chains.append([run])
    return chains


def _continues_number(dialogue: Dialogue, previous: DigitRun, run: DigitRun) -> bool:
    gap = range(previous.indices.stop, run.indices.start)
    if len(gap) > _MAX_CHAIN_GAP:
        return False
    speaker = dialogue.tokens[run.indices.start].speaker
    resumes = dialogue.tokens[previous.indices.start].speaker == speaker
    tokens = [dialogue.tokens[index] for index in gap if not resumes or dialogue.tokens[index].speaker == speaker]
    if len(tokens) == 1 and tokens[0].is_uncertain and tokens[0].text not in STOP_WORDS:
        return True  # a misrecognized digit
    return all(token.text in _CONNECTIVES for token in tokens)


def _classify_chain(
    dialogue: Dialogue, chain: Sequence[DigitRun], cues: Sequence[tuple[int, str, int]], known_kinds: dict[int, str]
) -> tuple[str, ...]:
    """Returns the kinds that the number `chain` may be, likeliest first, or none if it identifies nobody."""
    first_index = chain[0].indices.start
    digits = _join_digits(chain)
    cue_kind, cue_distance = _find_nearest_cue(cues, first_index)
    has_phone_length = len(digits) in (7, 10, 11)
    unknown_kinds = ("phone", "account") if has_phone_length else _UNKNOWN_KINDS
    if cue_kind not in (None, _QUANTITY) and _fits_cue(dialogue, chain, cue_distance):
        if has_phone_length and cue_distance > _CLOSE_CUE_REACH:
            return ("phone", cue_kind or "account")
        return (cue_kind,) if cue_kind else unknown_kinds
    is_digit_string = _is_digit_string(dialogue, chain, cue_kind == _QUANTITY)
    if not (is_digit_string and has_phone_length):
        for index in itertools.chain.from_iterable(run.indices for run in chain):
            if index in known_kinds:
                return (known_kinds[index],)
    return unknown_kinds if is_digit_string else ()


def _find_nearest_cue(cues: Sequence[tuple[int, str, int]], index: int) -> tuple[str | None, int]:
    """Returns the kind of the last cue that reaches the token `index`, or None, and the count of tokens between."""
    for cue_index in reversed(range(bisect.bisect(cues, index, key=lambda cue: cue[0]))):
        end_index, kind, reach = cues[cue_index]
        if index - end_index <= reach:
            return kind, index - end_index
        if index - end_index > _CUE_REACH:
            break
    return None, 0


def _fits_cue(dialogue: Dialogue, chain: Sequence[DigitRun], cue_distance: int) -> bool:
    """Returns whether the number `chain`, `cue_distance` tokens after a cue, can be what the cue announces."""
    first_index = chain[0].indices.start
    digits = _join_digits(chain)
    if len(digits) == 1:
        return cue_distance == 0 and dialogue.texts[first_index - 1] in ("apartment", "flat", "suite", "extension")
    if cue_distance == 0:
        return True
    previous_text = dialogue.texts[first_index - 1]
    if previous_text in ("about", "around", "until", "since", "in") and len(digits) <= 4:
        return False
    starts_answer = dialogue.ends_turn(first_index - 1) or previous_text in _CONNECTIVES
    return starts_answer or cue_distance <= _CLOSE_CUE_REACH or len(chain[0].groups) > 2


def _is_digit_string(dialogue: Dialogue, chain: Sequence[DigitRun], expects_quantity: bool) -> bool:
    """Returns whether the form of `chain` alone shows that it is an identifier."""
    groups = [group for run in chain for group in run.groups]
    digits = _join_digits(chain)
    texts = [dialogue.texts[group.indices.start] for group in groups]
    single_digit_count = sum(
        len(group.digits)
        for group, text in zip(groups, texts, strict=True)
        if len(group.digits) == 1 or text in ("double", "triple", "treble")
    )
    if _YEARS.fullmatch(digits) and single_digit_count < len(digits) / 2 + 1:
        return False
    if single_digit_count >= 4:
        return True
    if len(chain) == 1 and single_digit_count == len(digits) == len(chain[0].indices) == 3:
        # Not a time, counting or a stutter.
        return not (digits[1] == "0" and _TIME.fullmatch(digits)) and digits not in ("123", "321", "111")
    if any(text.isdecimal() for text in texts):
        return any(len(run.digits) >= 7 or (len(run.digits.rstrip("0")) >= 5) for run in chain)
    if expects_quantity:
        return len(digits) >= 7 and len(groups) >= 4
    if len(groups) == 1:
        return len(digits.rstrip("0")) >= 5
    is_repetition = len({run.digits for run in chain}) < len(chain)
    has_long_run = any(len(run.groups) >= 3 and len(run.digits) >= 5 for run in chain)
    return has_long_run or (len(groups) >= 5 and not is_repetition)


def _add_read_backs(chains: Sequence[Sequence[DigitRun]], chain_kinds: list[tuple[str, ...]]) -> None:
    """Sets the `chain_kinds` of each of `chains` that repeats part of an identifying number."""
    sources_by_digits: dict[str, list[tuple[int, tuple[str, ...]]]] = {}
    for chain, kinds in zip(chains, chain_kinds, strict=True):
        if kinds:
            for digits in _list_substrings(_join_digits(chain)):
                sources_by_digits.setdefault(digits, []).append((chain[-1].indices.stop, kinds))
    for chain_index, chain in enumerate(chains):
        digits = _join_digits(chain)
        if chain_kinds[chain_index] or digits not in sources_by_digits:
            continue
        sources = sources_by_digits[digits]
        source_index = bisect.bisect(sources, chain[0].indices.start, key=lambda source: source[0])
        end_index, kinds = sources[max(source_index - 1, 0)]
        if len(digits) > 2 or 0 <= chain[0].indices.start - end_index <= _READ_BACK_REACH:
            chain_kinds[chain_index] = kinds


def _list_substrings(digits: str) -> set[str]:
    return {
        digits[start : start + length]
        for start in range(len(digits) - 1)
        for length in range(2, _MAX_READ_BACK_DIGITS + 1)
    }


def _join_digits(chain: Sequence[DigitRun]) -> str:
    return "".join(run.digits for run in chain)


def _extend_run(dialogue: Dialogue, run: DigitRun) -> range:
    """Returns the indices of `run` with the letters of a code, and the misrecognized digits, on either side."""
    before = list(itertools.islice(_follow_code(dialogue, run.indices[0], -1), _MAX_LETTER_COUNT))
    after = list(itertools.islice(_follow_code(dialogue, run.indices[-1], 1), _MAX_LETTER_COUNT))
    return range(run.indices.start - len(before), run.indices.stop + len(after))


def _follow_code(dialogue: Dialogue, index: int, step: int) -> Iterator[int]:
    while index + step >= 0 and not dialogue.ends_phrase(min(index, index + step)):
        index += step
        text = dialogue.texts[index]
        is_at_boundary = index == 0 or dialogue.ends_phrase(min(index, index + step))
        precedes_letter = len(dialogue.get_text(index + 1)) == 1 and dialogue.texts[index + 1].isalpha()
        is_letter = len(text) == 1 and (text not in "ai" or is_at_boundary or precedes_letter)
        is_digit = text in DIGIT_HOMOPHONES and (is_at_boundary or dialogue.tokens[index].is_uncertain)
        if not (is_letter or is_digit):
            return
        yield index
