"""Splits recordings into the mono 16 kHz chunks that the trained networks take."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vpjax.audio.decode import AudioSource
from vpjax.audio.stream import AudioStream, convert_to_float_samples
from vpjax.errors import AudioError

SAMPLE_RATE = 16000
MAX_CHUNK_SECONDS = 40  # above LibriSpeech's longest utterance
_MIN_CHUNK_SECONDS = 0.1
# A cut falls between these times, so that neither side of it is short.
_MIN_CUT_SECONDS = 15
_MAX_CUT_SECONDS = 30
_PAUSE_WINDOW_SAMPLES = 1600

AudioInput = str | os.PathLike[str] | AudioSource | np.ndarray


def split_into_chunks(audio: AudioInput, sample_rate: int = SAMPLE_RATE) -> Iterator[np.ndarray]:
    """Yields a recording whole if it is short enough, or else in chunks cut at pauses.

    Args:
        audio: A path, a part of a file, or an array shaped [samples] or [samples, channels].
        sample_rate: The sample rate in Hz of `audio` if it is an array.

    Yields:
        The loudest channel of each chunk, as float32 [samples] at 16 kHz.
    """
    with _open_audio(audio, sample_rate) as stream:
        for chunk in split_at_pauses(stream):
            if len(chunk) < _MIN_CHUNK_SECONDS * SAMPLE_RATE:
                raise AudioError(f"it is shorter than {_MIN_CHUNK_SECONDS} s")
            yield _select_loudest_channel(chunk)


def split_at_pauses(stream: AudioStream) -> Iterator[np.ndarray]:
    """Yields `stream` at 16 kHz in chunks shaped [samples, channels]. Every cut falls on a multiple of 10 ms."""
    buffer = np.zeros((0, stream.channel_count), np.float32)
    for block in stream.resample(SAMPLE_RATE).blocks:
        if not np.isfinite(block).all():
            raise AudioError("it holds NaN or infinite samples")
        buffer = np.concatenate([buffer, block])
        while len(buffer) > MAX_CHUNK_SECONDS * SAMPLE_RATE:
            chunk, buffer = np.split(buffer, [_find_cut_index(buffer)])
            yield chunk
    yield buffer


def _find_cut_index(samples: np.ndarray) -> int:
    """Returns the centre of the quietest window of `samples`, shaped [samples, channels], where a cut is allowed."""
    start = _MIN_CUT_SECONDS * SAMPLE_RATE
    stop = _MAX_CUT_SECONDS * SAMPLE_RATE
    windows = samples[start:stop].reshape(-1, _PAUSE_WINDOW_SAMPLES * samples.shape[1])
    energies = np.square(windows).sum(axis=1)
    return start + int((energies.argmin() + 0.5) * _PAUSE_WINDOW_SAMPLES)


def _select_loudest_channel(samples: np.ndarray) -> np.ndarray:
    """A downmix would cancel channels in opposite phase."""
    energies = np.square(samples).sum(axis=0)
    return np.ascontiguousarray(samples[:, energies.argmax()])


def _open_audio(audio: AudioInput, sample_rate: int) -> contextlib.AbstractContextManager[AudioStream]:
    if isinstance(audio, np.ndarray):
        return contextlib.nullcontext(AudioStream.from_array(convert_to_float_samples(audio, "it"), sample_rate))
    source = audio if isinstance(audio, AudioSource) else AudioSource(Path(audio).expanduser())
    return source.open()
