"""The audio after a hole or a gap is decoded, and keeps its time."""

import numpy as np
import pytest
from audio_fixtures import DURATION, SAMPLE_RATE, decode_file, encode_file, get_duration, locate_window, overwrite_bytes

from vpjax.audio.damage import DamageLog
from vpjax.audio.timeline import Continuity, Timeline

FRAGMENTS = {"sample_rate": SAMPLE_RATE, "container_options": {"movflags": "empty_moov", "frag_duration": "1000000"}}
ENCODERS = {
    "a.ts": ("mp2", {}),  # the hole is longer than the 64 KiB that the demuxer searches
    "video.asf": ("wmav2", {"video_seconds": DURATION}),
    "video.nut": ("mp2", {"video_seconds": DURATION}),
    "fragmented.mp4": ("aac", FRAGMENTS),
    "fragmented_video.mp4": ("alac", FRAGMENTS | {"video_seconds": DURATION}),
    "mono.wv": ("wavpack", {}),
    "surround.wv": ("wavpack", {"sample_rate": SAMPLE_RATE, "layout": "5.1"}),
}


@pytest.mark.parametrize("is_random", [False, True])
@pytest.mark.parametrize("name", ENCODERS)
def test_audio_after_a_long_hole_keeps_its_time(tmp_path, name, is_random):
    codec, options = ENCODERS[name]
    path = encode_file(tmp_path / name, codec, **options)
    expected_time = locate_window(decode_file(path)[0], 11)
    overwrite_bytes(path, 0.375, 0.625, is_random)

    samples, diagnostics = decode_file(path)
    segment, segment_diagnostics = decode_file(path, 11, 11.75)

    assert 2.5 < diagnostics.lost_seconds < 5.1
    assert get_duration(samples) == pytest.approx(DURATION, abs=0.25)
    assert locate_window(samples, 11) == pytest.approx(expected_time, abs=0.005)
    assert locate_window(segment, 0) == pytest.approx(expected_time, abs=0.05)
    assert not segment_diagnostics.damage


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", ["fragmented.mp4", "mono.wv"])
def test_hole_at_any_position_is_reported(tmp_path, name, seed):
    codec, options = ENCODERS[name]
    path = encode_file(tmp_path / name, codec, spans=[(0, 5)], **options)
    start_fraction = np.random.default_rng(seed).uniform(0.25, 0.8)
    overwrite_bytes(path, start_fraction, start_fraction + 0.1)

    assert decode_file(path)[1].damage


def test_corrupt_timestamp_does_not_shift_later_audio():
    span = range(100 * SAMPLE_RATE)
    damage_log = DamageLog(span, SAMPLE_RATE)
    timeline = Timeline(span, SAMPLE_RATE, 1, damage_log)

    for time in (0, 0.25, -3, -3, 2):
        list(timeline.advance_to(time, Continuity.SUSPECT))
        list(timeline.append_block(np.zeros((SAMPLE_RATE // 4, 1), np.float32)))

    assert timeline.position == 2.25 * SAMPLE_RATE
    assert damage_log.get_lost_seconds() == 1


@pytest.mark.parametrize("spans", [[(2, 6)], [(0, 1), (3, 6)]], ids=["offset", "gap"])
@pytest.mark.parametrize("codec", ["libmp3lame", "aac"])
def test_empty_avi_chunks_are_filled_with_silence(tmp_path, codec, spans):
    path = encode_file(tmp_path / "a.avi", codec, spans=spans, video_seconds=6)

    samples, diagnostics = decode_file(path)

    assert not diagnostics.damage
    assert locate_window(samples, 4) == pytest.approx(4, abs=0.05)
    assert locate_window(decode_file(path, 4, 5)[0], 0) == pytest.approx(4, abs=0.05)
