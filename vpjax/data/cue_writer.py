"""Formats cues as a transcript for review, or as an output's captions. Each is a WebVTT file and an RTTM file."""

import dataclasses
import html
import itertools
import re
from collections.abc import Callable, Iterable, Sequence

from vpjax.data import transcript_notation as notation
from vpjax.data.cues import Cue, CueWord
from vpjax.data.rttm import Turn
from vpjax.data.rttm_writer import format_rttm
from vpjax.data.webvtt import format_webvtt

_LOW_CONFIDENCE = 0.7
_MIN_CUE_SECONDS = 0.001
_INSTRUCTIONS = f"""This file holds the names that were spoken. Never hand it over.
Correct it, then run vpjax anonymize with the transcripts flag.
Square brackets mark what is removed: [person: ann lee], or just [ann lee].
Type them around anything else that must go. To keep words, delete the brackets and the kind.
The kinds are {", ".join(notation.KINDS)}.
{notation.UNCERTAIN_MARK} follows a word that may be wrong. It is not spoken, so it can stay.
To change who speaks, change the label at the start of a cue, or type one, as in "Ann: hello".
Each label gets its own voice, and no label reaches the output.
Type numbers, abbreviations and punctuation as usual.
{notation.WORDLESS_TEXT} is loud sound that becomes silence. If it is speech, type the words instead."""
_CAPTION_NOTE = "The speech is synthetic, and its words come from a transcript that may have errors."


def format_transcript(recording_name: str, cues: Sequence[Cue], audio_digest: str) -> dict[str, bytes]:
    """Returns a transcript's two files by suffix.

    Args:
        recording_name: The recording's name in the RTTM file.
        cues: The words, with their proposed redactions.
        audio_digest: Identifies the audio, so that the transcript is never applied to another recording.
    """
    labels = choose_typable_labels(cue.speaker for cue in cues if cue.words)
    cues = _prepare_cues(cues, labels)
    turns = _list_turns(cues)
    # Many editors hide or drop voice tags, so the label is in the text too.
    has_prefixes = len(labels) > 1 or any(cue.channel is not None for cue in cues if cue.words)

    def format_text(cue: Cue) -> str:
        prefix = notation.format_speaker_prefix(cue.speaker, cue.channel) if has_prefixes else ""
        return prefix + _format_words(cue.words, _format_proposed_span, mark_uncertain=True)

    header = notation.Header(audio_digest, notation.compute_turn_digest(turns))
    return {
        ".vtt": _format_cues([header.format_note(), _INSTRUCTIONS], cues, format_text),
        ".rttm": format_rttm(recording_name, turns),
    }


def format_captions(recording_name: str, cues: Sequence[Cue]) -> dict[str, bytes]:
    """Returns the two caption files of the output `recording_name` by suffix.

    Whatever labels `cues` have, the speakers are numbered in the order in which they first speak.
    """
    speakers = dict.fromkeys(cue.speaker for cue in sorted(cues, key=lambda cue: cue.start) if cue.words)
    cues = _prepare_cues(cues, {speaker: f"speaker{number}" for number, speaker in enumerate(speakers, 1)})
    return {
        ".vtt": _format_cues([_CAPTION_NOTE], cues, lambda cue: _format_words(cue.words, _format_removed_span)),
        ".rttm": format_rttm(recording_name, _list_turns(cues)),
    }


def choose_typable_labels(speakers: Iterable[str]) -> dict[str, str]:
    """Returns for each of the `speakers` a label that has no markup, and that a reader can tell from the others."""
    labels: dict[str, str] = {}
    used_labels: set[str] = set()
    for speaker in dict.fromkeys(speakers):
        stem = re.sub(r"^Speaker (?=\d+$)", "speaker", speaker)
        stem = re.sub(r"[^\w.'-]+", "_", stem).strip("_.'-")[: notation.MAX_LABEL_CHARACTERS - 8]
        if not stem or stem.isdecimal() or notation.parse_kind(stem):
            stem = f"speaker{stem}"
        candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        labels[speaker] = next(label for label in candidates if notation.fold_label(label) not in used_labels)
        used_labels.add(notation.fold_label(labels[speaker]))
    return labels


def _prepare_cues(cues: Sequence[Cue], labels: dict[str, str]) -> list[Cue]:
    """Returns `cues` under their new `labels`, in order of time, in whole milliseconds and with a positive duration."""
    prepared_cues = []
    for cue in sorted(cues, key=lambda cue: cue.start):
        start = round(max(cue.start, 0.0), 3)
        end = round(max(cue.end, start + _MIN_CUE_SECONDS), 3)
        prepared_cues.append(dataclasses.replace(cue, start=start, end=end, speaker=labels.get(cue.speaker, "")))
    return prepared_cues


def _list_turns(cues: Sequence[Cue]) -> list[Turn]:
    return [Turn(cue.start, cue.end, cue.speaker, cue.channel or 0) for cue in cues if cue.words]


def _format_cues(notes: list[str], cues: Sequence[Cue], format_text: Callable[[Cue], str]) -> bytes:
    texts = (f"<v {cue.speaker}>{format_text(cue)}" if cue.words else notation.WORDLESS_TEXT for cue in cues)
    return format_webvtt(notes, [(cue.start, cue.end, text) for cue, text in zip(cues, texts, strict=True)])


def _format_words(
    words: Sequence[CueWord], format_span: Callable[[str, str], str], mark_uncertain: bool = False
) -> str:
    parts = []
    for kind, group in itertools.groupby(words, lambda word: word.redaction):
        text = " ".join(_format_word(word, mark_uncertain) for word in group if word.text)
        parts.append(format_span(kind, text) if kind else text)
    return " ".join(filter(None, parts))


def _format_word(word: CueWord, mark_uncertain: bool) -> str:
    # A user's ASR model may write `[noise]`, which would read as a redaction.
    text = html.escape(" ".join(re.sub(r"[][{}:]", " ", word.text).split()), quote=False)
    return text + notation.UNCERTAIN_MARK if mark_uncertain and word.confidence < _LOW_CONFIDENCE else text


def _format_proposed_span(kind: str, text: str) -> str:
    return f"[{kind}: {text}]"


def _format_removed_span(kind: str, pseudonym: str) -> str:
    return f"[pseudonym: {pseudonym}]" if pseudonym else f"[redacted: {kind.replace('_', ' ')}]"
