"""Reads speaker verification trials, and the scores that an attacker gave them."""

import csv
import dataclasses
import math
import re
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np
from absl import logging

from vpjax.data.text_io import read_lines
from vpjax.errors import UsageError

type TrialPair = tuple[str, str]  # the enrolled speaker (or enrollment utterance), and the trial utterance

_WORD_LABELS = {
    **dict.fromkeys(["target", "tgt", "true"], True),
    **dict.fromkeys(["nontarget", "non-target", "imp", "false"], False),
}
_LABELS = _WORD_LABELS | {"1": True, "0": False}
_FIELD_COUNT = 3
_FIRST_COLUMN = 0
_LAST_COLUMN = 2
_MAX_CSV_LINE_CHARACTERS = 1 << 16
_COMMENT = re.compile(r"#(\s|$)|sep=.$")  # Excel writes `sep=;` above a table
_ENROLLMENT_NAME = re.compile(r"(enroll?(ment)?|model|speaker|spk)[_ ]?(id|name|file|path)?", re.IGNORECASE)
_TEST_NAME = re.compile(r"(test|trial|utt(erance)?|segment)[_ ]?(id|name|file|path)?", re.IGNORECASE)
_LABEL_NAME = re.compile(r"label|key|(is_)?target(_?type)?", re.IGNORECASE)
_SCORE_NAME = re.compile(r"score|llr|similarity", re.IGNORECASE)
_ID_PATTERN = re.compile(r"\d\d|\.\w")  # found in most ids and file names, and in no column name
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclasses.dataclass(frozen=True, slots=True)
class _Row:
    """The fields of a line, and its file and line number."""

    fields: list[str]
    location: str

    def get_pair(self, value_column: int) -> TrialPair:
        """Returns the two fields other than `value_column`."""
        first, second, third = self.fields
        return (first, second) if value_column == _LAST_COLUMN else (second, third)


def read_trials(path: Path) -> dict[TrialPair, bool]:
    """Reads the trial list at `path`, in Kaldi's layout (`a b target`) or VoxCeleb's (`1 a b`).

    Returns:
        Whether each pair is a target trial, in the order of the file.
    """
    layout = "`<speaker> <utterance> <target|nontarget>` or `<1|0> <enrollment> <utterance>`"
    rows = _read_rows(path, _is_label, _LABEL_NAME, layout)
    label_column = _find_label_column(path, rows)
    trials = _build_table(rows, label_column, lambda label: _LABELS.get(label.lower()), layout)
    if len(set(trials.values())) < 2:
        raise UsageError(f"{path} needs both target and nontarget trials.")
    return trials


def read_scored_trials(trials_path: Path, scores_path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Reads the score of each trial. Scores of pairs that are not trials are ignored.

    Args:
        trials_path: The trial list.
        scores_path: Lines of `a b score` or `score a b`, in any order.

    Returns:
        The scores of the target trials, [targets], and those of the non-target trials, [non_targets].
    """
    trials = read_trials(trials_path)
    scores = _read_scores(scores_path, trials)
    if missing := [pair for pair in trials if pair not in scores]:
        raise UsageError(f"{scores_path} has no score for {len(missing)} trial(s), such as {' '.join(missing[0])}.")
    values = np.array([scores[pair] for pair in trials])
    is_target = np.array(list(trials.values()))
    return values[is_target], values[~is_target]


def _read_scores(path: Path, trial_pairs: Collection[TrialPair]) -> dict[TrialPair, float]:
    layout = "`<speaker> <utterance> <score>`, with a finite score"
    rows = _read_rows(path, _is_score, _SCORE_NAME, layout)
    # Ids may be numbers too, so the score column is the one that leaves the most pairs of the trial list.
    score_column = max(
        (_LAST_COLUMN, _FIRST_COLUMN), key=lambda column: sum(row.get_pair(column) in trial_pairs for row in rows)
    )
    _check_decimal_commas(rows, score_column)
    return _build_table(rows, score_column, _parse_score, layout)


def _read_rows(path: Path, is_value: Callable[[str], bool], value_name: re.Pattern[str], layout: str) -> list[_Row]:
    """Reads the data rows of a trial list or a score list.

    Args:
        path: The file.
        is_value: Recognizes a label or a score.
        value_name: Matches the header of the column of labels or scores.
        layout: A description of a valid line, for error messages.
    """
    rows = [_Row(_split_fields(line), location) for location, line in read_lines(path) if not _COMMENT.match(line)]
    rows = [row for row in rows if row.fields]
    if len(rows) > 1 and _is_header(rows, is_value):
        header = rows.pop(0)
        logging.info("%s is a header.", header.location)
        rows = _select_named_columns(header, rows, value_name)
    for row in rows:
        if len(row.fields) != _FIELD_COUNT or not all(row.fields):
            raise UsageError(f"{row.location} must read {layout}, but has {sum(map(bool, row.fields))} field(s).")
    return rows


def _split_fields(line: str) -> list[str]:
    """Splits `line` at whitespace or, if that doesn't give three plain fields, as CSV. Drops empty outer cells."""
    words = line.split()
    if len(words) == _FIELD_COUNT and not any(word.endswith((",", ";", '"')) for word in words):
        return words
    for delimiter in "\t;,|":
        if line.count(delimiter) >= _FIELD_COUNT - 1 and len(line) < _MAX_CSV_LINE_CHARACTERS:
            [cells] = csv.reader([line.strip(f"{delimiter} ")], delimiter=delimiter, skipinitialspace=True)
            return [cell.strip() for cell in cells] if any(cells) else []
    return [word.strip('"') for word in words]


def _is_header(rows: list[_Row], is_value: Callable[[str], bool]) -> bool:
    """Returns whether the first of `rows` names the columns, as opposed to being a trial, possibly a mistyped one."""
    fields = rows[0].fields
    if any(_ID_PATTERN.search(field) for field in fields):
        return False
    value_fields = [field for field in fields if is_value(field)]
    id_fields = set(fields) - set(value_fields)
    if any(id_fields.intersection(row.fields) for row in rows[1:]):
        return False
    # The label column may itself be named `target`.
    has_id_name = any(_ENROLLMENT_NAME.fullmatch(field) or _TEST_NAME.fullmatch(field) for field in id_fields)
    return not value_fields or (value_fields[0].lower() == "target" and has_id_name)


def _select_named_columns(header: _Row, rows: list[_Row], value_name: re.Pattern[str]) -> list[_Row]:
    """Reduces `rows` to the enrollment, test and value columns, if `header` names exactly one of each."""
    column_count = len(rows[0].fields)
    if column_count - len(header.fields) not in (0, 1) or any(len(row.fields) != column_count for row in rows):
        return rows
    first_named_column = column_count - len(header.fields)  # pandas writes an index column without a name
    columns = []
    for pattern in (_ENROLLMENT_NAME, _TEST_NAME, value_name):
        matches = [column for column, name in enumerate(header.fields, first_named_column) if pattern.fullmatch(name)]
        if len(matches) != 1:
            return rows
        columns += matches
    return [_Row([row.fields[column] for column in columns], row.location) for row in rows]


def _is_label(text: str) -> bool:
    return text.lower() in _LABELS


def _is_score(text: str) -> bool:
    return _parse_score(text) is not None


def _find_label_column(path: Path, rows: list[_Row]) -> int:
    """Returns the first or last column of `rows`, whichever has more labels. Ids may look like the labels 1 and 0."""
    first_count = sum(_is_label(row.fields[_FIRST_COLUMN]) for row in rows)
    last_count = sum(_is_label(row.fields[_LAST_COLUMN]) for row in rows)
    if not rows or first_count != last_count or first_count < len(rows):
        return _FIRST_COLUMN if first_count > last_count else _LAST_COLUMN
    for column in (_LAST_COLUMN, _FIRST_COLUMN):
        if rows[0].fields[column].lower() in _WORD_LABELS:
            return column
    raise UsageError(f"In {path}, the first or the last column could be the label. Write it as target or nontarget.")


def _parse_score(text: str) -> float | None:
    """Parses a finite number with a decimal point or a decimal comma, or returns None."""
    try:
        score = float(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        return None
    return score if math.isfinite(score) else None


def _check_decimal_commas(rows: list[_Row], score_column: int) -> None:
    """Refuses scores such as `1,234` unless another score shows that the comma is a decimal comma."""
    comma_rows = [row for row in rows if "," in row.fields[score_column]]
    if comma_rows and all(_THOUSANDS_COMMA.fullmatch(row.fields[score_column]) for row in comma_rows):
        row = comma_rows[0]
        raise UsageError(
            f"{row.location}: the comma in {row.fields[score_column]} could separate decimals or thousands. "
            "Write a decimal point, and no thousands separator."
        )


def _build_table[Value](
    rows: list[_Row], value_column: int, parse_value: Callable[[str], Value | None], layout: str
) -> dict[TrialPair, Value]:
    table: dict[TrialPair, Value] = {}
    for row in rows:
        value = parse_value(row.fields[value_column])
        if value is None:
            raise UsageError(f"{row.location} must read {layout}, got {row.fields[value_column]!r}.")
        pair = row.get_pair(value_column)
        if table.setdefault(pair, value) != value:
            raise UsageError(f"{row.location}: {' '.join(pair)} is listed twice, with different values.")
    return table
