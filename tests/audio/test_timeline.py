"""Decoded audio is at the time at which a player plays it."""

import itertools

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
    locate_window,
)

# MPEG-TS and bare streams don't declare the encoder's delay, which is up to this long.
ENCODER_DELAY = 0.03


@pytest.mark.parametrize(
    ("name", "codec", "video_seconds"),
    [("a.mp4", "aac", 6), ("a.mkv", "libopus", 6), ("a.ts", "mp2", 6), ("a.m4a", "alac", 0), ("a.mka", "flac", 0)],
)
def test_start_offset_is_filled_with_silence(tmp_path, name, codec, video_seconds):
    path = encode_file(tmp_path / name, codec, spans=[(2, 6)], video_seconds=video_seconds)

    samples, diagnostics = decode_file(path)
    segment, _ = decode_file(path, 1.5, 4)

    assert not diagnostics.damage
    assert get_duration(samples) == pytest.approx(6, abs=0.05)
    assert not samples[: int(1.9 * SAMPLE_RATE)].any()
    assert locate_window(samples, 3) == pytest.approx(3, abs=ENCODER_DELAY)
    assert locate_window(segment, 1.5) == pytest.approx(3, abs=ENCODER_DELAY)


@pytest.mark.parametrize(
    ("name", "codec", "video_seconds"),
    [("a.mkv", "libopus", 12), ("a.webm", "libopus", 0), ("a.mp4", "alac", 12), ("a.ts", "ac3", 12)],
)
def test_gap_is_filled_with_silence(tmp_path, name, codec, video_seconds):
    path = encode_file(tmp_path / name, codec, spans=[(0, 4), (8, 12)], video_seconds=video_seconds)

    samples, diagnostics = decode_file(path)

    assert not diagnostics.damage
    assert get_duration(samples) == pytest.approx(DURATION, abs=0.05)
    assert locate_window(samples, 1) == pytest.approx(1, abs=ENCODER_DELAY)
    assert locate_window(samples, 9) == pytest.approx(9, abs=ENCODER_DELAY)
    for start in (3, 6, 9):
        segment, _ = decode_file(path, start, 11)
        assert get_duration(segment) == 11 - start
        assert locate_window(segment, 10 - start) == pytest.approx(10, abs=ENCODER_DELAY)


def test_gap_in_ogg_opus_is_not_damage(tmp_path):
    path = encode_file(tmp_path / "a.opus", "libopus", spans=[(0, 4), (8, 12)])

    samples, diagnostics = decode_file(path)

    assert not diagnostics.damage
    assert get_duration(samples) == pytest.approx(DURATION, abs=0.02)
    assert locate_window(samples, 10) == pytest.approx(10, abs=0.002)


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "mp2"), ("a.mkv", "flac"), ("a.opus", "libopus")])
def test_clock_of_a_live_stream_is_not_a_gap(tmp_path, name, codec):
    path = encode_file(tmp_path / name, codec, spans=[(0, 6)], time_offset=5000)

    samples, diagnostics = decode_file(path)

    assert not diagnostics.damage
    assert get_duration(samples) == pytest.approx(6, abs=0.05)
    assert locate_window(decode_file(path, 4, 5)[0], 0) == pytest.approx(4, abs=ENCODER_DELAY)


def write_with_shifted_timestamps(path, get_shift):
    """Writes 4 s of FLAC in 100 ms packets. `get_shift` maps a packet's index to seconds added to its timestamp."""
    with av.open(path, "w") as container:
        stream = container.add_stream("flac", SAMPLE_RATE, {"frame_size": "1600"}, layout="mono")
        for index, packet in enumerate(encode_waveform(stream, 0, 4)):
            packet.pts = packet.dts = packet.pts + round(get_shift(index) / packet.time_base)
            container.mux(packet)
    return path


@pytest.mark.parametrize("seed", range(3))
def test_timestamp_jitter_changes_no_sample(tmp_path, seed):
    rng = np.random.default_rng(seed)
    path = write_with_shifted_timestamps(tmp_path / "a.mka", lambda index: rng.uniform(-0.04, 0.04) if index else 0)

    samples, diagnostics = decode_file(path)

    assert not diagnostics.damage
    np.testing.assert_allclose(samples[:, 0], generate_waveform()[: 4 * SAMPLE_RATE], atol=1e-4)


def test_absurd_timestamp_is_reported_and_not_filled(tmp_path):
    path = write_with_shifted_timestamps(tmp_path / "a.mka", lambda index: 10**7 if index >= 20 else 0)

    samples, diagnostics = decode_file(path)

    assert get_duration(samples) == 4
    assert "a gap of 10000000.0 s at 2.0 s" in diagnostics.damage
    assert diagnostics.lost_seconds == 0


@pytest.mark.parametrize(
    ("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "aac"), ("a.avi", "mp2"), ("a.flv", "aac"), ("a.asf", "wmav2")]
)
def test_audio_that_ends_before_the_video_is_not_damage(tmp_path, name, codec):
    path = encode_file(tmp_path / name, codec, spans=[(0, 2)], video_seconds=6)

    assert not decode_file(path)[1].damage
    assert not decode_file(path, 1, 5)[1].damage


def concatenate_files(tmp_path, name, codec, options, separator=b""):
    """Returns a file that joins seconds 0 to 4 and 4 to 8 of the waveform, encoded with the two `options`."""
    first = encode_file(tmp_path / name, codec, spans=[(0, 4)], **options[0]).read_bytes()
    second = encode_file(tmp_path / name, codec, spans=[(4, 8)], time_offset=-4, **options[1]).read_bytes()
    (tmp_path / name).write_bytes(first + separator + second)
    return tmp_path / name


NO_XING = {"container_options": {"write_xing": "0"}}
CONCATENATIONS = {
    "mp3": ("a.mp3", "libmp3lame", [{}, {}]),
    "mp3 rate": ("a.mp3", "libmp3lame", [{"sample_rate": 44100}, {}]),
    "mp3 rate without xing": ("a.mp3", "libmp3lame", [{"sample_rate": 44100, **NO_XING}, NO_XING]),
    "mp3 layout": ("a.mp3", "libmp3lame", [NO_XING, {"layout": "stereo", **NO_XING}]),
    "adts rate": ("a.aac", "aac", [{}, {"sample_rate": 32000}]),
    "ac3 layout": ("a.ac3", "ac3", [{"layout": "stereo"}, {"layout": "5.1(side)"}]),
    "chained ogg": ("a.opus", "libopus", [{}, {}]),
    "chained ogg layout": ("a.opus", "libopus", [{"layout": "stereo"}, {}]),
    "chained ogg rate": ("a.oga", "flac", [{"sample_rate": 16000}, {}]),
    "timestamp reset": ("a.ts", "mp2", [{}, {}]),
}


@pytest.mark.parametrize(("name", "codec", "options"), CONCATENATIONS.values(), ids=CONCATENATIONS)
def test_concatenated_files_are_decoded_whole(tmp_path, name, codec, options):
    path = concatenate_files(tmp_path, name, codec, options)

    samples, diagnostics = decode_file(path)

    assert not diagnostics.damage
    assert get_duration(samples) == pytest.approx(8, abs=0.15)
    for time in (2, 6):
        expected = locate_window(samples, time)
        assert expected == pytest.approx(time, abs=0.1)
        assert locate_window(decode_file(path, time, time + 1)[0], 0) == pytest.approx(expected, abs=0.005)


def test_tags_between_concatenated_mp3_files_are_not_holes(tmp_path):
    for options in ({}, NO_XING):
        separator = b"TAG" + bytes(125) + build_id3_tag(100_000)
        path = concatenate_files(tmp_path, "a.mp3", "libmp3lame", [options, options], separator)

        samples, diagnostics = decode_file(path)

        assert not diagnostics.damage
        assert get_duration(samples) == pytest.approx(8, abs=0.15)


def test_chained_ogg_stream_without_its_header_is_reported(tmp_path):
    path = concatenate_files(tmp_path, "a.opus", "libopus", [{}, {}])
    head, _, tail = path.read_bytes().rpartition(b"OpusHead")
    path.write_bytes(head + bytes(8) + tail)

    assert "unreadable at 4.0 s" in decode_file(path)[1].damage


def test_adjacent_segments_cover_the_recording_exactly(tmp_path):
    path = tmp_path / "a.m4a"
    encode_file(path, "alac", sample_rate=SAMPLE_RATE, spans=[(1, 4), (8, 12)])
    boundaries = [0, *np.sort(np.random.default_rng(0).uniform(0, DURATION, 12)), DURATION]

    segments = [decode_file(path, start, end)[0] for start, end in itertools.pairwise(boundaries)]

    np.testing.assert_array_equal(np.concatenate(segments), decode_file(path)[0])


@pytest.mark.parametrize("name", ["a.wav", "a.mp3"])
@pytest.mark.parametrize(("end", "expected_lost_seconds"), [(12.4, 0), (20, 8)])
def test_segment_end_past_the_recording_is_reported(tmp_path, name, end, expected_lost_seconds):
    soundfile.write(tmp_path / name, generate_waveform(), SAMPLE_RATE)

    samples, diagnostics = decode_file(tmp_path / name, 10, end)

    assert get_duration(samples) == 2
    assert ("the recording ends at 12.0 s" in diagnostics.damage) == (expected_lost_seconds != 0)
    assert diagnostics.lost_seconds == expected_lost_seconds
