"""Splits a cue's text at its speaker labels, and removes the styling that subtitle editors add."""

import dataclasses
import html
import re
import unicodedata
from collections.abc import Iterator, Sequence, Set
from pathlib import Path

from vpjax.data import transcript_notation as notation
from vpjax.data.text_io import format_location
from vpjax.data.webvtt import CueBlock
from vpjax.errors import UsageError

_VOICE_TAG = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>", re.IGNORECASE)
_LINE_BREAK = re.compile(r"<br ?/?>|\\N", re.IGNORECASE)
_STYLE = re.compile(
    r"</?(?:[vcbius]|ruby|rt|em|strong)(?:\.[^\s<>]*)?\s*>|</?(?:lang|font|span)\b[^<>]*>|<[\d:.]+>|\{\\[^{}]*\}",
    re.IGNORECASE,
)
_CHANNEL = r"(?: ?\((?:channel|ch)\.? ?(?P<channel>[1-9]\d?)\))?"
_LABEL_WORD = rf"\w[\w.'’-]{{0,{notation.MAX_LABEL_CHARACTERS}}}"
# A colon between digits is a time's.
_LABEL_END = rf"{_CHANNEL} ?:(?!(?<=\d:)\d\d)"
_LEADING_LABEL = re.compile(rf"[-–—>\s]*(?P<label>{_LABEL_WORD}(?: {_LABEL_WORD}){{0,3}}){_LABEL_END}", re.IGNORECASE)
_ANY_LABEL = re.compile(rf"(?<![\w.'’-])(?P<label>{_LABEL_WORD}(?: {_LABEL_WORD}){{0,3}}){_LABEL_END}", re.IGNORECASE)
_GENERIC_LABEL = re.compile(r"(?:speaker|spk)\d+")
# Words that precede a colon in a sentence, and that end no name.
_INTRODUCTORY_WORDS = frozenset(
    "again answer are ask asked asks example finally first follows here is it know like listen look me mean no note "  # noqa: SIM905
    "now oh ok okay point problem question reason remember right said say says second see so that then thing things "
    "think third this thought us was well were wrote yeah yes you".split()
)


@dataclasses.dataclass
class Passage:
    """The part of a cue that one label covers.

    Attributes:
        tag: The folded label of its voice tag, or "".
        prefix: The folded label that its text began with, or "".
        channel: The 0-based channel that the prefix gives, if any.
        lines: The 1-based number and the plain text of each line.
    """

    tag: str = dataclasses.field(default="", repr=False)
    prefix: str = dataclasses.field(default="", repr=False)
    channel: int | None = None
    lines: list[tuple[int, str]] = dataclasses.field(default_factory=list, repr=False)


def split_passages(path: Path, cues: Sequence[CueBlock], known_labels: Set[str]) -> list[list[Passage]]:
    """Returns the passages of each of the `cues` of the file `path`. A merged cue has several.

    Args:
        path: The file, for error messages.
        cues: Its cues.
        known_labels: Folded labels that are known from elsewhere to be speakers'.

    Raises:
        UsageError: A tag is unknown, or the text before a colon could be either a label or speech.
    """
    runs_by_cue = [list(_iter_runs(path, cue)) for cue in cues]
    runs = [run for cue_runs in runs_by_cue for run in cue_runs]
    labels = {*known_labels, *(tag for _, tag, _ in runs if tag)}
    labels |= {_find_new_label(format_location(path, number), text, labels) for number, _, text in runs}
    return [_split_runs(cue_runs, labels - {""}) for cue_runs in runs_by_cue]


def _iter_runs(path: Path, cue: CueBlock) -> Iterator[tuple[int, str, str]]:
    """Yields each run of plain text with its line number, and the label of the voice tag before it or ""."""
    for line_number, line in cue.lines:
        # An editor that doesn't know voice tags escapes them.
        line = re.sub(r"&lt;(/?v\b[^&<>]{0,200})(?:&gt;|>)", r"<\1>", line)
        for visual_line in _LINE_BREAK.split(line):
            parts = ["", *_VOICE_TAG.split(visual_line)]
            for tag, markup in zip(parts[::2], parts[1::2], strict=True):
                text = _STYLE.sub("", markup)
                if re.search(r"<[^\s\d]", text):
                    raise UsageError(
                        f"{format_location(path, line_number)}: a tag in angle brackets is unknown or unclosed. "
                        "To remove words, put them in square brackets."
                    )
                text = " ".join(unicodedata.normalize("NFC", html.unescape(text)).replace("：", ":").split())
                yield line_number, notation.fold_label(html.unescape(tag)), text


def _find_new_label(location: str, text: str, labels: Set[str]) -> str:
    """Returns the folded label that `text` begins with, or "" if it has none or one of the known `labels`."""
    match = _LEADING_LABEL.match(text)
    if not match or notation.parse_kind(match["label"].split()[-1]) or notation.parse_kind(match["label"]):
        return ""
    words = match["label"].split()
    if _count_label_words(words, labels) or (words[-1].lower() in _INTRODUCTORY_WORDS and not match["channel"]):
        return ""
    is_name = len(words) == 1 or not (words[0][0].islower() or words[-1][0].islower())
    is_numbered_role = len(words) == 2 and words[1].isdecimal()
    if not (is_name or is_numbered_role or match["channel"]):
        raise UsageError(
            f"{location}: the words before the colon could be a speaker's label or speech. "
            "Capitalize each word of a label, or replace the colon with a comma."
        )
    return notation.fold_label(match["label"])


def _count_label_words(words: list[str], labels: Set[str]) -> int:
    """Returns how many of the last `words` form one of the `labels` or a numbered speaker; 0 if none do."""
    for count in range(len(words), 0, -1):
        label = notation.fold_label("".join(words[-count:]))
        if label in labels or _GENERIC_LABEL.fullmatch(label):
            return count
    return 0


def _split_runs(runs: list[tuple[int, str, str]], labels: Set[str]) -> list[Passage]:
    passages = [Passage()]

    def add_text(line_number: int, text: str) -> None:
        if text.strip("-–—> "):
            passages[-1].lines.append((line_number, text))

    for line_number, tag, text in runs:
        if tag:
            passages.append(Passage(tag))
        position = 0
        for match in _ANY_LABEL.finditer(text):
            words = match["label"].split()
            if word_count := _count_label_words(words, labels):
                label = " ".join(words[-word_count:])
                add_text(line_number, text[position : match.end("label") - len(label)])
                if passages[-1].lines or passages[-1].prefix:
                    passages.append(Passage())
                passages[-1].prefix = notation.fold_label(label)
                passages[-1].channel = int(match["channel"]) - 1 if match["channel"] else None
                position = match.end()
        add_text(line_number, text[position:])
    return [passage for passage in passages if passage.lines]
