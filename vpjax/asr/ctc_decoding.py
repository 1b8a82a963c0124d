"""Turns the best token of each CTC frame into words with times and confidences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vpjax.asr.types import Transcript, Word
from vpjax.text.lexicon import STRESS_MARKS

WORD_START = "▁"
_SILENT_CHARACTERS = f"'{STRESS_MARKS}"


class TokenRun(NamedTuple):
    """The consecutive frames of one `token`, from `start_frame` up to the exclusive `end_frame`."""

    token: int
    start_frame: int
    end_frame: int


def collapse_path(tokens: np.ndarray) -> list[TokenRun]:
    """Merges the repeats in the CTC path `tokens`, `[T]`, and drops the blank, which is token 0."""
    start_frames = np.flatnonzero(np.append(True, tokens[1:] != tokens[:-1])[: len(tokens)]).tolist()
    runs = zip(tokens[start_frames].tolist(), start_frames, [*start_frames[1:], len(tokens)], strict=False)
    return [TokenRun(*run) for run in runs if run[0] > 0]


def decode_greedy(
    tokens: np.ndarray, probabilities: np.ndarray, vocabulary: Sequence[str], frame_seconds: float, max_pieces: int
) -> Transcript:
    """Returns the transcript of one waveform. A word's confidence is the probability of its least certain piece.

    Args:
        tokens: The likeliest token of each frame, `[T]`. Token 0 and tokens past `vocabulary` are not text.
        probabilities: That token's probability, `[T]`.
        vocabulary: Each token's text. A piece that begins with `WORD_START` begins a word.
        frame_seconds: The duration of a frame.
        max_pieces: A longer word is a recognition error, and is split so that it fits the TTS model.
    """
    if not np.isfinite(probabilities).all():
        return Transcript("", np.nan)
    frame_probabilities = probabilities.tolist()
    word_runs: list[list[TokenRun]] = []
    for run in collapse_path(tokens):
        if run.token >= len(vocabulary):
            continue
        if vocabulary[run.token].startswith(WORD_START) or not word_runs or len(word_runs[-1]) == max_pieces:
            word_runs.append([])
        word_runs[-1].append(run)

    words = []
    for runs in word_runs:
        text = "".join([vocabulary[run.token] for run in runs]).removeprefix(WORD_START)
        if text.strip(_SILENT_CHARACTERS):
            confidence = min([max(frame_probabilities[start:end]) for _, start, end in runs])
            words.append(
                Word(text, runs[0].start_frame * frame_seconds, runs[-1].end_frame * frame_seconds, confidence)
            )
    return Transcript.from_words(words)
