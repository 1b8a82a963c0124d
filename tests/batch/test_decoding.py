"""Damaged inputs and audio tracks in a job, with the McAdams system, which decodes an input more than once."""

from pathlib import Path

import av
import numpy as np
import pytest
import soundfile
from helpers import write_noise

from vpjax import Anonymizer, UsageError

pytestmark = pytest.mark.filterwarnings("ignore::vpjax.WeakSystem")


@pytest.fixture(autouse=True)
def input_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_noise(Path("in/a.wav"), seconds=2)


def run_mcadams(source="in", **options):
    [row] = Anonymizer("mcadams").files(source, "out", keep_names=True, **options).rows
    return row


def truncate_file(path, fraction):
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * fraction)])


def write_two_track_file(path):
    """Track 0 lasts 1 s, and track 1 lasts 2 s."""
    with av.open(path, "w") as container:
        streams = [container.add_stream("pcm_s16le", 16000, layout="mono") for _ in range(2)]
        for seconds, stream in enumerate(streams, 1):
            samples = np.random.default_rng(0).integers(-9000, 9000, (1, 16000 * seconds), np.int16)
            frame = av.AudioFrame.from_ndarray(samples, format="s16", layout="mono")
            frame.sample_rate = 16000
            frame.pts = 0
            container.mux([*stream.encode(frame), *stream.encode(None)])


@pytest.mark.parametrize("gain", [0, 1])
def test_a_damaged_input_is_doubtful_with_the_seconds_lost(input_file, gain):
    soundfile.write(input_file, gain * soundfile.read(input_file)[0], 16000)
    truncate_file(input_file, 0.5)
    row = run_mcadams()
    assert row.status == "doubtful"
    assert "1.0" in row.cause


@pytest.mark.parametrize("degradation", ["truncated", "silent"])
def test_a_degraded_input_does_not_replace_its_output(input_file, degradation):
    run_mcadams()
    expected = Path("out/a.wav").read_bytes()
    if degradation == "truncated":
        truncate_file(input_file, 0.5)
    else:
        soundfile.write(input_file, np.zeros(32000), 16000)
    row = run_mcadams()
    assert (row.status, row.output) == ("failed", "a.wav")
    assert "was kept" in row.cause
    assert Path("out/a.wav").read_bytes() == expected


def test_a_repaired_input_replaces_its_output(input_file):
    truncate_file(input_file, 0.5)
    run_mcadams()
    write_noise(input_file, seconds=2)
    assert run_mcadams().status == "ok"
    assert soundfile.info("out/a.wav").duration == 2


def test_the_audio_track_is_reported_and_another_is_converted_anew():
    write_two_track_file("video.mkv")
    row = run_mcadams("video.mkv")
    assert (row.status, row.seconds) == ("ok", 1)
    assert "track 0" in row.cause
    row = run_mcadams("video.mkv", audio_track=1)
    assert (row.status, row.seconds) == ("ok", 2)
    assert "track 1" in row.cause


def test_a_negative_audio_track_is_refused():
    with pytest.raises(UsageError, match=r"audio_track must be .* got -1"):
        run_mcadams(audio_track=-1)
