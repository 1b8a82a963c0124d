"""Decides which words of a published text, such as a Kaldi `text` line, are removed with those of its audio."""

import itertools
import re
from collections.abc import Hashable, Sequence

from rapidfuzz.distance import LCSseq

from vpjax.asr.types import Word
from vpjax.diarization.types import SpeakerTrack
from vpjax.pipeline.redaction import Passage, mark_passages
from vpjax.redaction.dialogue import split_text
from vpjax.redaction.types import Redactor, Span
from vpjax.text.normalization import normalize_text

_TAG = re.compile(r"[\[<{(+].*[\]>})+]")  # such as [noise] and <unk>
_DELETED_KIND = "term"


def build_text_passage(text: str, seconds: float, start_seconds: float, speaker: Hashable) -> Passage:
    """Returns the words of `text`, spread evenly over the `seconds` of a recording. See `Passage` for the rest."""
    texts = text.split()
    step = seconds / max(len(texts), 1)
    return Passage(
        [Word(text, index * step, (index + 1) * step) for index, text in enumerate(texts)], start_seconds, speaker
    )


def mark_text_passages(passages: Sequence[Passage], redactors: Sequence[Redactor]) -> list[list[str]]:
    """Returns the kind that `redactors` give each word of each of the `passages`, or "" for a word that is kept."""
    kinds = [[word.redaction for word in words] for words in mark_passages(passages, redactors)]
    # A tag between digits would divide a number, and brackets may also hold a name, so both forms are read.
    indices = [
        [index for index, word in enumerate(passage.words) if not _TAG.fullmatch(word.text)] for passage in passages
    ]
    untagged = [
        passage._replace(words=[passage.words[index] for index in word_indices])
        for passage, word_indices in zip(passages, indices, strict=True)
    ]
    if untagged != list(passages):
        for passage_kinds, word_indices, words in zip(kinds, indices, mark_passages(untagged, redactors), strict=True):
            for index, word in zip(word_indices, words, strict=True):
                passage_kinds[index] = passage_kinds[index] or word.redaction
    return kinds


def find_text_spans(text: str, kinds: Sequence[str], tracks: Sequence[SpeakerTrack], is_reviewed: bool) -> list[Span]:
    """Returns the spans of `text.split()` to remove.

    Args:
        text: The text.
        kinds: What `mark_text_passages` found for each of its words.
        tracks: The spoken words. Whatever aligns with a marked one is removed too.
        is_reviewed: Whether a person edited the spoken words, so that any word which they lack is removed too.
    """
    texts = text.split()
    if not texts:
        return []
    kinds = list(kinds)
    spoken_words = sorted((word for track in tracks for word in track.words), key=lambda word: word.start)
    written = [(token, index) for index, word in enumerate(texts) for token in _split_spoken_form(word)]
    spoken = [(token, word.redaction) for word in spoken_words for token in split_text(word.text)]
    for (_, index), kind in zip(
        written, _align_kinds([token for token, _ in written], spoken, is_reviewed), strict=True
    ):
        kinds[index] = kinds[index] or kind

    spans: list[Span] = []
    for index, kind in enumerate(kinds):
        if not kind:
            continue
        first_index = index
        if spans and spans[-1].kind == kind and all(map(_TAG.fullmatch, texts[spans[-1].end_index : index])):
            first_index = spans.pop().first_index
        spans.append(Span(first_index, index + 1, kind))
    return spans


def _split_spoken_form(word: str) -> list[str]:
    return split_text(" ".join(normalize_text(word.lower())))


def _align_kinds(written: list[str], spoken: list[tuple[str, str]], is_reviewed: bool) -> list[str]:
    """Returns a kind or "" for each of the `written` tokens, given the `spoken` tokens with their kinds."""
    marked_tokens = {token: kind for token, kind in spoken if kind}
    opcodes = LCSseq.opcodes(written, [token for token, _ in spoken])
    kinds = []
    for is_equal, group in itertools.groupby(opcodes, key=lambda opcode: opcode.tag == "equal"):
        block = list(group)
        first_index, end_index = block[0].dest_start, block[-1].dest_end
        spoken_kinds = [kind for _, kind in spoken[first_index:end_index]]
        if is_equal:
            kinds += spoken_kinds
            continue
        # The two differ here. A marked word may have been misrecognized, or a word next to it may have been missed.
        neighbors = spoken[max(first_index - 1, 0) : end_index + 1] if not spoken_kinds else []
        candidates = [*spoken_kinds, *(kind for _, kind in neighbors), _DELETED_KIND if is_reviewed else ""]
        block_kind = next(filter(None, candidates), "")
        # Overlapping speakers can put a marked word in another order than the text's.
        kinds += [
            block_kind or marked_tokens.get(token, "") for token in written[block[0].src_start : block[-1].src_end]
        ]
    return kinds
