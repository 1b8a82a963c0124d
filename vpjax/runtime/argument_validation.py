"""Validation of the arguments that the public model classes have in common."""

import os
from collections.abc import Iterable, Sequence

import numpy as np

from vpjax.audio.chunking import AudioInput
from vpjax.errors import UsageError
from vpjax.text import articulation

_MAX_SHARPENING = 2
_BREAK_TOKENS = frozenset({articulation.SILENCE, articulation.PAUSE, articulation.WORD_BREAK})


def check_recording_list(recordings: Iterable[AudioInput]) -> None:
    """Raises a `UsageError` if `recordings` is a single path or array, which would be iterated by element."""
    if isinstance(recordings, np.ndarray):
        raise UsageError(f"recordings is an array of shape {recordings.shape}. Pass a list, even for one recording.")
    if isinstance(recordings, str | os.PathLike):
        raise UsageError(f"recordings is the single path {recordings}. Pass a list, even for one recording.")


def validate_recordings(recordings: Iterable[AudioInput]) -> list[AudioInput]:
    """Returns `recordings` as a list, after `check_recording_list`."""
    check_recording_list(recordings)
    return list(recordings)


def validate_strings(strings: Iterable[str], parameter: str) -> list[str]:
    """Returns `strings` as a list, or raises a `UsageError` that names `parameter` if it is a single string."""
    if isinstance(strings, str):
        raise UsageError(f"{parameter} is the single string {strings!r:.40}. Pass a list, even for one utterance.")
    return list(strings)


def validate_phones(phones: Iterable[str]) -> list[str]:
    """Returns `phones` as a list of strings, each with known tokens only and at least one phone."""
    phones = validate_strings(phones, "phones")
    for index, tokens in enumerate(phones):
        if unknown_tokens := set(tokens) - articulation.SYMBOLS:
            raise UsageError(
                f"phones[{index}] contains {min(unknown_tokens)!r}, which is not a phone. "
                "Convert text with `TextToSpeech.phones`."
            )
        if set(tokens) <= _BREAK_TOKENS:
            raise UsageError(f"Utterance {index} has no phones to synthesize: its tokens are {tokens!r:.40}.")
    return phones


def validate_speaker_embeddings(voices: np.ndarray, utterance_count: int, embedding_size: int) -> np.ndarray:
    """Returns `voices` as a finite float32 array of shape `[utterance_count, embedding_size]`."""
    embeddings = np.asarray(voices, np.float32)
    expected_shape = (utterance_count, embedding_size)
    if embeddings.shape != expected_shape:
        raise UsageError(
            f"voices needs one embedding per utterance, so shape {expected_shape} and not {embeddings.shape}."
        )
    for index, embedding in enumerate(embeddings):
        if not np.isfinite(embedding).all():
            raise UsageError(f"voices[{index}] contains NaN or infinite values.")
    return embeddings


def validate_f0_contours(tracks: Sequence[np.ndarray], utterance_count: int) -> list[np.ndarray]:
    """Returns `tracks` as `utterance_count` one-dimensional float32 arrays of finite, non-negative F0 in Hz."""
    contours = [np.asarray(track, np.float32) for track in tracks]
    if len(contours) != utterance_count:
        raise UsageError(f"tracks needs one F0 contour per utterance, so {utterance_count} and not {len(contours)}.")
    for index, contour in enumerate(contours):
        if contour.ndim != 1:
            raise UsageError(f"tracks[{index}] must be one-dimensional, got shape {contour.shape}.")
        invalid_values = contour[~np.isfinite(contour) | (contour < 0)]
        if invalid_values.size:
            raise UsageError(f"tracks[{index}] must contain F0 in Hz, with 0 where unvoiced, got {invalid_values[0]}.")
    return contours


def validate_sharpening(sharpening: float) -> float:
    """Returns `sharpening` if it is from 0 to 2."""
    if not 0 <= sharpening <= _MAX_SHARPENING:
        raise UsageError(f"sharpening must be from 0 to {_MAX_SHARPENING}, got {sharpening}.")
    return sharpening
