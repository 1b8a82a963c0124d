"""Reads a reviewed transcript. Its RTTM file supplies the speakers and channels that an editor has dropped."""

import bisect
import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from vpjax.data import transcript_notation as notation
from vpjax.data.cue_labels import Passage, split_passages
from vpjax.data.cues import Cue
from vpjax.data.redaction_marks import MarkParser
from vpjax.data.rttm import Turn, read_rttm
from vpjax.data.text_io import format_location, read_lines
from vpjax.data.webvtt import CueBlock, read_webvtt
from vpjax.errors import UsageError
from vpjax.utils import path_checks

_DEFAULT_LABEL = "speaker1"
_TIME_TOLERANCE_SECONDS = 0.02  # Some editors round times to 10 ms.


@dataclasses.dataclass(frozen=True)
class _TimedPassage:
    """A passage with its times in seconds, and the RTTM file's turn at those times, if any."""

    passage: Passage
    start: float
    end: float
    turn: Turn | None


class _TurnIndex:
    """Finds those of the sorted `turns` that overlap an interval."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        self._turns = turns
        self._starts = [turn.start for turn in turns]
        self._latest_ends = list(itertools.accumulate((turn.end for turn in turns), max))

    def list_overlapping(self, start: float, end: float) -> list[Turn]:
        candidates = self._turns[bisect.bisect_right(self._latest_ends, start) : bisect.bisect_left(self._starts, end)]
        return [turn for turn in candidates if turn.end > start]

    def find_closest(self, start: float, end: float, labels: set[str]) -> Turn | None:
        """Returns the turn that covers most of the interval. In a tie, one with these `labels`, then the shortest."""

        def rank_turn(turn: Turn) -> tuple[float, bool, float]:
            return round(min(turn.end, end) - max(turn.start, start), 2), turn.speaker in labels, turn.start - turn.end

        return max(self.list_overlapping(start, end), key=rank_turn, default=None)


def read_transcript(path: Path, audio_digest: str = "") -> tuple[Cue, ...]:
    """Reads the transcript at `path`, as `vpjax transcribe` wrote it and a person edited it.

    Args:
        path: A WebVTT or SubRip file. The RTTM file beside it is optional.
        audio_digest: Identifies the audio that it is for, or is empty to accept any.

    Returns:
        The cues in order of time, with speakable words and folded labels.

    Raises:
        UsageError: The file is malformed or ambiguous, or is of other audio. No message quotes its text.
    """
    notes, blocks = read_webvtt(path)
    header = notation.Header.parse(notes, path)
    check_audio_digest(path, header, audio_digest)
    turns = _read_turns(path.with_suffix(".rttm"))
    turn_index = _TurnIndex(turns)
    passages: list[_TimedPassage] = []
    for block, block_passages in zip(
        blocks, split_passages(path, blocks, {turn.speaker for turn in turns}), strict=True
    ):
        passages += _time_passages(block, block_passages, turn_index)
    passages.sort(key=lambda timed: (timed.start, timed.end, timed.passage.prefix, timed.passage.tag))

    cues = [Cue(timed.start, timed.end) for timed in passages if _is_wordless(timed.passage)]
    passages = [timed for timed in passages if not _is_wordless(timed.passage)]
    speakers = _choose_speakers(path, passages)
    if turns and header.turn_digest not in ("", notation.compute_turn_digest(turns)):
        speakers = _apply_edited_turns(path, passages, speakers, header.turn_digest)
    channels = _choose_channels(passages, speakers, turns)
    parsers: dict[str, MarkParser] = collections.defaultdict(lambda: MarkParser(path))
    for timed, speaker, channel in zip(passages, speakers, channels, strict=True):
        if words := parsers[speaker].parse_lines(timed.passage.lines):
            cues.append(Cue(timed.start, timed.end, speaker, tuple(words), channel))
    for parser in parsers.values():
        parser.check_closed()
    return tuple(sorted(cues, key=lambda cue: (cue.start, cue.end, cue.speaker)))


def check_audio_digest(path: Path, header: notation.Header, audio_digest: str) -> None:
    """Refuses the transcript `path` if its `header` names other audio than `audio_digest`, and neither is empty."""
    if audio_digest and header.audio_digest not in ("", audio_digest):
        raise UsageError(
            f"{path} was made from other audio, or from another track. Move it away and transcribe again or, "
            f"if it does fit, delete `audio {header.audio_digest}` from its first NOTE."
        )


def _read_turns(path: Path) -> list[Turn]:
    if not path_checks.is_file(path) or not any(read_lines(path)):
        return []
    turns = itertools.chain.from_iterable(read_rttm(path).values())
    return sorted(
        Turn(turn.start, round(turn.end, 3), notation.fold_label(turn.speaker), turn.channel) for turn in turns
    )


def _is_wordless(passage: Passage) -> bool:
    return " ".join(text for _, text in passage.lines).lower() == notation.WORDLESS_TEXT


def _time_passages(block: CueBlock, passages: list[Passage], turn_index: _TurnIndex) -> Iterator[_TimedPassage]:
    """The passages of a merged cue get their turns' times back or, failing that, times in proportion to their text."""
    if len(passages) > 1:
        turns = [
            turn
            for turn in turn_index.list_overlapping(block.start, block.end)
            if turn.start > block.start - _TIME_TOLERANCE_SECONDS and turn.end < block.end + _TIME_TOLERANCE_SECONDS
        ]
        if len(turns) == len(passages):
            for passage, turn in zip(passages, turns, strict=True):
                yield _TimedPassage(passage, turn.start, turn.end, turn)
            return
    lengths = [sum(len(text) for _, text in passage.lines) for passage in passages]
    offsets = [0, *itertools.accumulate(lengths)]
    times = [round(block.start + (block.end - block.start) * offset / max(offsets[-1], 1), 3) for offset in offsets]
    for passage, (start, end) in zip(passages, itertools.pairwise(times), strict=True):
        yield _TimedPassage(passage, start, end, turn_index.find_closest(start, end, {passage.tag, passage.prefix}))


def _choose_speakers(path: Path, passages: list[_TimedPassage]) -> list[str]:
    """Returns each passage's speaker. One without a label is the rest of a split cue, or has lost its tag."""
    speakers: list[str] = []
    latest_labels: dict[str, str] = {}  # The label that each of the RTTM file's speakers last had.
    for timed in passages:
        speaker = _choose_typed_label(path, timed)
        if timed.turn and speaker:
            latest_labels[timed.turn.speaker] = speaker
        elif timed.turn:
            speaker = latest_labels.get(timed.turn.speaker, timed.turn.speaker)
        speakers.append(speaker or (speakers[-1] if speakers else ""))
    first_speaker = next(filter(None, speakers), _DEFAULT_LABEL)
    return [speaker or first_speaker for speaker in speakers]


def _choose_typed_label(path: Path, timed: _TimedPassage) -> str:
    """Where a tag and a prefix differ, the one that was edited counts."""
    labels = {timed.passage.tag, timed.passage.prefix} - {""}
    if len(labels) > 1 and timed.turn:
        labels.discard(timed.turn.speaker)
    if len(labels) > 1:
        location = format_location(path, timed.passage.lines[0][0])
        raise UsageError(f"{location}: the `<v>` tag and the label after it name two speakers. Delete one of them.")
    return labels.pop() if labels else ""


def _apply_edited_turns(path: Path, passages: list[_TimedPassage], speakers: list[str], turn_digest: str) -> list[str]:
    """Returns the speakers of an edited RTTM file, provided that they contradict no edit of the transcript."""
    pairs = list(zip(passages, speakers, strict=True))
    edited_speakers = [timed.turn.speaker if timed.turn else speaker for timed, speaker in pairs]
    cue_turns = [Turn(timed.start, timed.end, speaker) for timed, speaker in pairs]
    if notation.compute_turn_digest(cue_turns) != turn_digest:
        for (timed, speaker), edited_speaker in zip(pairs, edited_speakers, strict=True):
            if speaker != edited_speaker:
                raise UsageError(
                    f"{format_location(path, timed.passage.lines[0][0])}: {path.with_suffix('.rttm').name} gives "
                    "another speaker, and both files were edited. Make them agree, or delete the RTTM file."
                )
    return edited_speakers


def _choose_channels(passages: list[_TimedPassage], speakers: list[str], turns: list[Turn]) -> list[int | None]:
    """Returns each passage's channel: the one that it gives, or its turn's, or that of its speaker's other cues."""
    pairs = list(zip(passages, speakers, strict=True))
    channels = {speaker: timed.passage.channel for timed, speaker in pairs if timed.passage.channel is not None}
    # RTTM has no way to say "all channels", and writes the first for it.
    has_channels = any(turn.channel > 0 for turn in turns)
    chosen_channels = []
    for timed, speaker in pairs:
        channel = timed.passage.channel
        is_unedited = bool(channels) and timed.turn is not None and timed.passage.prefix == timed.turn.speaker
        if channel is None and timed.turn and has_channels and not is_unedited:
            channel = timed.turn.channel
        chosen_channels.append(channels.get(speaker) if channel is None else channel)
    return chosen_channels
