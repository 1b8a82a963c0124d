"""Writes 16-bit audio files that hold samples and nothing else."""

import os
import sys
from pathlib import Path

import numpy as np
import soundfile

from vpjax.audio.stream import AudioStream
from vpjax.errors import AudioError

OUTPUT_SUFFIXES = (".wav", ".flac")
_MAX_WAV_BYTES = 2**32
_MAX_FLAC_CHANNELS = 8
_BYTES_PER_SAMPLE = 2
_DURATION_SAFETY_FACTOR = 3  # synthesized speech can be much longer than its source
_PROBE_BYTES = 1 << 20


def write_audio(path: Path, audio: AudioStream, suffix: str, expected_seconds: float) -> float:
    """Writes `audio` to `path` as 16-bit PCM, clipped to full scale.

    Args:
        path: The file to create. Its name does not select the format.
        audio: The samples.
        suffix: ".flac" for FLAC. Any other value gives WAV.
        expected_seconds: An estimate of the duration. A WAV that might pass 4 GiB is written in its 64-bit form, RF64.

    Returns:
        The duration written, in seconds.

    Raises:
        AudioError: The format cannot hold this audio.
        OSError: The file system refused the data, for example because the disk is full.
    """
    container = _select_container(audio, suffix, expected_seconds)
    # soundfile passes a str to libsndfile's wide-character API on Windows, where bytes fail for non-ASCII names.
    # Elsewhere it encodes a str strictly, which fails for a name that is not valid in the locale's encoding.
    name = str(path) if sys.platform == "win32" else os.fsencode(path)
    sample_count = 0
    try:
        with soundfile.SoundFile(name, "w", audio.sample_rate, audio.channel_count, "PCM_16", format=container) as file:
            for block in audio.blocks:
                file.write(np.round(np.clip(block, -1, 1) * 32767).astype(np.int16))
                sample_count += len(block)
        if _is_complete(name, sample_count):
            return sample_count / audio.sample_rate
        cause = "the file is incomplete"
    except soundfile.LibsndfileError as error:
        cause = error.error_string
    _check_writable(path)
    raise AudioError(
        f"{container} output with {sample_count} samples, {audio.channel_count} channels "
        f"and sample rate {audio.sample_rate} "
        f"could not be written ({cause})"
    )


def _select_container(audio: AudioStream, suffix: str, expected_seconds: float) -> str:
    if suffix.lower() == ".flac":
        if audio.channel_count > _MAX_FLAC_CHANNELS:
            raise AudioError(
                f"it has {audio.channel_count} channels, and FLAC holds at most {_MAX_FLAC_CHANNELS}; write WAV instead"
            )
        return "FLAC"
    expected_bytes = expected_seconds * audio.sample_rate * audio.channel_count * _BYTES_PER_SAMPLE
    return "RF64" if _DURATION_SAFETY_FACTOR * expected_bytes > _MAX_WAV_BYTES else "WAV"


def _is_complete(name: str | bytes, sample_count: int) -> bool:
    """libsndfile doesn't report a failure of the last write, which it makes while closing."""
    with soundfile.SoundFile(name) as file:
        file.seek(max(sample_count - 1, 0))
        return file.frames == sample_count and len(file.read()) == min(sample_count, 1)


def _check_writable(path: Path) -> None:
    """Raises the file system's error if `path`, which failed, cannot grow. libsndfile does not pass on errno."""
    try:
        with path.open("ab") as file:
            file.write(os.urandom(_PROBE_BYTES))  # a file system that compresses would store zeros in no space
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
