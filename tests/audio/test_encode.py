"""Writing WAV and FLAC files."""

import errno
import os
import resource

import numpy as np
import pytest
import soundfile

from vpjax import AudioError
from vpjax.audio import encode
from vpjax.audio.stream import AudioStream


def create_noise(channel_count=1):
    samples = np.random.default_rng(0).normal(scale=0.1, size=(40000, channel_count))
    return AudioStream.from_array(samples.astype(np.float32), 16000)


@pytest.mark.parametrize(("expected_seconds", "container"), [(1, "WAV"), (40 * 3600, "RF64")])
def test_written_file_holds_clipped_samples_and_no_metadata(tmp_path, expected_seconds, container):
    samples = np.array([[0.0], [0.5], [2.0], [-2.0]], np.float32)

    duration = encode.write_audio(tmp_path / "a", AudioStream.from_array(samples, 16000), ".wav", expected_seconds)

    assert duration == 4 / 16000
    with soundfile.SoundFile(tmp_path / "a") as file:
        assert (file.format, file.subtype, file.copy_metadata()) == (container, "PCM_16", {})
        assert file.read(dtype="int16").tolist() == [0, 16384, 32767, -32767]


@pytest.mark.parametrize("suffix", [".flac", ".wav"])
@pytest.mark.parametrize("missing_bytes", [200, 40000])
def test_failed_write_raises_the_file_systems_error(tmp_path, suffix, missing_bytes):
    encode.write_audio(tmp_path / "complete", create_noise(), suffix, 3)
    size_limit = (tmp_path / "complete").stat().st_size - missing_bytes
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size_limit, original_limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            encode.write_audio(tmp_path / "incomplete", create_noise(), suffix, 3)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


def test_missing_directory_is_not_blamed_on_a_full_disk(tmp_path):
    with pytest.raises(FileNotFoundError):
        encode.write_audio(tmp_path / "missing" / "a", create_noise(), ".wav", 3)


def test_flac_channel_limit_is_named(tmp_path):
    with pytest.raises(AudioError, match="9 channels, and FLAC holds at most 8"):
        encode.write_audio(tmp_path / "a", create_noise(channel_count=9), ".flac", 3)


def test_sample_rate_that_flac_cannot_hold_is_named(tmp_path):
    with pytest.raises(AudioError, match="sample rate 2000000"):
        encode.write_audio(tmp_path / "a", AudioStream(2_000_000, 1, create_noise().blocks), ".flac", 3)
