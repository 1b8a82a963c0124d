"""Audio that falls short of the declared length is reported, and a wrong or generous length is no damage."""

import av
import numpy as np
import pytest
import soundfile
from audio_fixtures import (
    DURATION,
    SAMPLE_RATE,
    build_id3_tag,
    decode_file,
    encode_file,
    encode_waveform,
    generate_waveform,
    get_duration,
    overwrite_bytes,
    truncate_file,
)

from vpjax.audio.file_view import FileView
from vpjax.audio.flac_frames import count_flac_samples

FAST_START = {"container_options": {"movflags": "faststart"}}
VIDEO = {"video_seconds": DURATION}


def encode_mxf(path, audio_seconds=DURATION):
    """Writes an MXF file, which requires MPEG-2 video at a broadcast frame rate, and returns `path`."""
    with av.open(path, "w") as container:
        video = container.add_stream("mpeg2video", rate=25, width=16, height=16)
        audio = container.add_stream("pcm_s16le", 48000, layout="mono")
        packets = encode_waveform(audio, 0, audio_seconds)
        for index in range(25 * DURATION):
            frame = av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), "yuv420p")
            frame.pts = index
            packets += video.encode(frame)
        container.mux(packets + video.encode())
    return path


ENCODERS = {
    "mp3.mp4": lambda path: encode_file(path, "libmp3lame", **FAST_START),
    "ac3.mp4": lambda path: encode_file(path, "ac3", **FAST_START),
    "video.mp4": lambda path: encode_file(path, "libmp3lame", **FAST_START, **VIDEO),
    "a.wma": lambda path: encode_file(path, "wmav2"),
    "video.asf": lambda path: encode_file(path, "wmav2", **VIDEO),
    "video.flv": lambda path: encode_file(path, "aac", sample_rate=SAMPLE_RATE, **VIDEO),
    "video.mxf": encode_mxf,
}


@pytest.mark.parametrize("is_zeroed", [False, True])
@pytest.mark.parametrize("name", ENCODERS)
def test_lost_end_is_reported_with_the_seconds_lost(tmp_path, name, is_zeroed):
    path = ENCODERS[name](tmp_path / name)
    assert not decode_file(path)[1].damage
    if is_zeroed:
        overwrite_bytes(path, 0.75, 1)
    else:
        truncate_file(path, 0.75)

    samples, diagnostics = decode_file(path)

    assert diagnostics.lost_seconds == pytest.approx(3, abs=0.5)
    assert get_duration(samples) + diagnostics.lost_seconds == pytest.approx(DURATION, abs=0.25)
    assert not decode_file(path, 2, 4)[1].damage


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.ts", "mp2", {}), ("a.nut", "mp2", VIDEO), ("a.webm", "libopus", {"container_options": {"live": "1"}})],
)
def test_zeroed_end_without_a_declared_length_is_reported(tmp_path, name, codec, options):
    path = encode_file(tmp_path / name, codec, **options)
    overwrite_bytes(path, 0.75, 1)

    samples, diagnostics = decode_file(path)

    assert get_duration(samples) == pytest.approx(9, abs=0.5)
    assert diagnostics.damage.count("truncated") == 1


@pytest.mark.parametrize("time_offset", [0, 5])
@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libmp3lame"), ("a.flv", "aac"), ("a.asf", "wmav2")])
def test_audio_inside_a_longer_video_is_not_damage(tmp_path, name, codec, time_offset):
    path = encode_file(tmp_path / name, codec, spans=[(1, 4)], video_seconds=8, time_offset=time_offset)

    assert not decode_file(path)[1].damage


def test_mxf_audio_that_ends_before_the_video_is_not_damage(tmp_path):
    assert not decode_file(encode_mxf(tmp_path / "a.mxf", audio_seconds=4))[1].damage


@pytest.mark.parametrize("edit_seconds", [2, 20])
def test_edit_list_of_another_length_than_the_samples_is_not_damage(tmp_path, edit_seconds):
    options = {"movie_timescale": "1000"}
    path = encode_file(tmp_path / "a.m4a", "aac", sample_rate=SAMPLE_RATE, spans=[(0, 6)], container_options=options)
    content = bytearray(path.read_bytes())
    duration_offset = content.rindex(b"elst") + 12
    content[duration_offset : duration_offset + 4] = (1000 * edit_seconds).to_bytes(4, "big")
    path.write_bytes(content)

    samples, diagnostics = decode_file(path)

    assert not diagnostics.damage
    assert get_duration(samples) == pytest.approx(min(edit_seconds, 6), abs=0.1)


@pytest.mark.parametrize("trailer", [b"", build_id3_tag(50_000)], ids=["untagged", "tagged"])
@pytest.mark.parametrize("declared_count", [1, 4096, SAMPLE_RATE, DURATION * SAMPLE_RATE - 1])
def test_flac_with_a_stale_sample_count_gives_all_samples(tmp_path, declared_count, trailer):
    path = tmp_path / "a.flac"
    soundfile.write(path, generate_waveform(), SAMPLE_RATE)
    expected, _ = decode_file(path)
    content = path.read_bytes()
    path.write_bytes(content[:22] + declared_count.to_bytes(4, "big") + content[26:] + trailer)

    samples, diagnostics = decode_file(path)

    assert not diagnostics.damage
    np.testing.assert_array_equal(samples, expected)
    np.testing.assert_array_equal(decode_file(path, 8, 9)[0], expected[8 * SAMPLE_RATE : 9 * SAMPLE_RATE])


@pytest.mark.parametrize("seed", range(12))
def test_flac_frames_give_the_exact_sample_count(tmp_path, seed):
    rng = np.random.default_rng(seed)
    sample_count = int(2 ** rng.uniform(1, 20))
    sample_rate = int(rng.choice([8000, 11025, 12000, 44100, 50010]))
    path = tmp_path / "a.flac"
    soundfile.write(path, rng.uniform(-1, 1, (sample_count, rng.integers(1, 3))), sample_rate)

    with path.open("rb") as file:
        assert count_flac_samples(FileView.from_file(file)) == sample_count
