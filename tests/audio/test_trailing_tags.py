"""A tag after the audio changes no sample and is no damage."""

import struct

import numpy as np
import pytest
import soundfile
from audio_fixtures import SAMPLE_RATE, build_id3_tag, decode_file, encode_file, generate_waveform

PCM_NAMES = ["a.wav", "a.aiff", "a.au", "a.caf", "a.w64", "a.rf64", "a.nist"]
ID3V1_TAG = b"TAG" + b"x" * 125


def build_ape_tag(has_header):
    """Returns an APEv2 tag with 20 kB of text."""
    item = struct.pack("<II", 20_000, 0) + b"Comment\0" + b"text" * 5000
    fields = b"APETAGEX" + struct.pack("<III", 2000, len(item) + 32, 1)
    header = fields + struct.pack("<I8x", 0xA0000000) if has_header else b""
    return header + item + fields + struct.pack("<I8x", 0x80000000 if has_header else 0)


TAGS = {
    "id3v1": ID3V1_TAG,
    "id3v2": build_id3_tag(100_000),
    "ape": build_ape_tag(has_header=True),
    "ape without header": build_ape_tag(has_header=False) + ID3V1_TAG,
    "lyrics3": b"LYRICSBEGINLYR05000" + b"a b c" * 1000 + b"005019LYRICS200" + ID3V1_TAG,
}


@pytest.mark.parametrize("tag", TAGS.values(), ids=TAGS)
@pytest.mark.parametrize("name", PCM_NAMES)
def test_tag_after_pcm_is_not_decoded(tmp_path, name, tag):
    path = tmp_path / name
    soundfile.write(path, generate_waveform()[:30_001], SAMPLE_RATE)
    expected, _ = decode_file(path)
    path.write_bytes(path.read_bytes() + tag)

    samples, diagnostics = decode_file(path)

    assert not diagnostics.damage
    np.testing.assert_array_equal(samples, expected)


@pytest.mark.parametrize("lost_seconds", [1, 6])
@pytest.mark.parametrize("name", PCM_NAMES)
def test_tag_after_truncated_pcm_does_not_hide_the_loss(tmp_path, name, lost_seconds):
    path = tmp_path / name
    soundfile.write(path, generate_waveform(), SAMPLE_RATE)
    expected, _ = decode_file(path)
    lost_count = lost_seconds * SAMPLE_RATE
    path.write_bytes(path.read_bytes()[: -2 * lost_count] + TAGS["id3v2"])

    samples, diagnostics = decode_file(path)

    assert diagnostics.lost_seconds == pytest.approx(lost_seconds, abs=0.01)
    np.testing.assert_array_equal(samples, expected[:-lost_count])


@pytest.mark.parametrize("name", ["a.wav", "a.w64", "a.nist"])
def test_concatenated_file_is_not_taken_for_a_tag(tmp_path, name):
    path = tmp_path / name
    soundfile.write(path, generate_waveform()[:SAMPLE_RATE], SAMPLE_RATE)
    path.write_bytes(2 * path.read_bytes())

    assert len(decode_file(path)[0]) >= 2 * SAMPLE_RATE


@pytest.mark.parametrize("movflags", ["empty_moov", "empty_moov+skip_trailer"])
@pytest.mark.parametrize("tag_name", ["id3v1", "id3v2", "ape"])
def test_tag_after_a_fragmented_mp4_is_not_damage(tmp_path, tag_name, movflags):
    path = encode_file(tmp_path / "a.mp4", "aac", spans=[(0, 1)], container_options={"movflags": movflags})
    path.write_bytes(path.read_bytes() + TAGS[tag_name])

    assert not decode_file(path)[1].damage
