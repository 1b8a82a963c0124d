"""Decodes and trims the mono 16 kHz waveforms that the evaluation's models take."""

from collections.abc import Iterator, Sequence

import numpy as np

from vpjax.audio.chunking import SAMPLE_RATE, split_into_chunks
from vpjax.audio.decode import AudioSource
from vpjax.errors import AudioError
from vpjax.utils.iterators import parallel_map, prefetch_batches

_MIN_TRIMMED_SAMPLES = SAMPLE_RATE // 5


def load_waveform(audio: AudioSource) -> np.ndarray:
    """Decodes `audio` to a float32 waveform of shape [samples], or raises an `AudioError` that names its file."""
    try:
        return np.concatenate(list(split_into_chunks(audio)))
    except AudioError as error:
        raise AudioError(f"{audio.path}: {error}.") from None


def iter_waveform_batches(
    audio: Sequence[AudioSource], batch_seconds: float
) -> Iterator[tuple[list[AudioSource], list[np.ndarray]]]:
    """Yields consecutive batches of `audio` with their waveforms, about `batch_seconds` each. Threads decode ahead."""

    def get_seconds(item: tuple[AudioSource, np.ndarray]) -> float:
        _, waveform = item
        return len(waveform) / SAMPLE_RATE

    decoded = zip(audio, parallel_map(load_waveform, audio), strict=True)
    for batch in prefetch_batches(decoded, get_seconds, batch_seconds):
        yield [audio_source for audio_source, _ in batch], [waveform for _, waveform in batch]


def count_silent_margins(waveform: np.ndarray) -> np.ndarray:
    """Returns the numbers of samples that `trim_and_normalize` cuts from the start and end of `waveform`, [2]."""
    span = _find_nonzero_span(waveform)
    if span is None:
        return np.zeros(2, int)
    return np.array([span.start, len(waveform) - span.stop])


def trim_and_normalize(waveform: np.ndarray) -> np.ndarray:
    """Cuts digital silence from both ends of `waveform` and scales it to peak 1, so that neither hides a speaker.

    A waveform with under 0.2 s of signal is returned unchanged.
    """
    span = _find_nonzero_span(waveform)
    if span is None:
        return waveform
    return waveform[span] / np.abs(waveform).max()


def _find_nonzero_span(waveform: np.ndarray) -> slice | None:
    indices = np.flatnonzero(waveform)
    if not len(indices) or np.ptp(indices) < _MIN_TRIMMED_SAMPLES:
        return None
    return slice(indices[0], indices[-1] + 1)
