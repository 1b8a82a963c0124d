"""Formats, tracks and the decoding options of a source."""

import sys

import av
import numpy as np
import pytest
import soundfile
from audio_fixtures import (
    DURATION,
    SAMPLE_RATE,
    decode_file,
    encode_file,
    encode_video,
    encode_waveform,
    generate_waveform,
    get_duration,
    locate_window,
)
from av.stream import Disposition

from vpjax import AudioError
from vpjax.audio.decode import AudioSource, DecodeDiagnostics, RawFormat


@pytest.mark.parametrize(
    ("container", "subtype", "sample_rate"),
    [
        ("WAV", "PCM_U8", 8000),
        ("WAV", "PCM_24", 96000),
        ("WAV", "PCM_32", 44100),
        ("WAV", "DOUBLE", 22050),
        ("WAV", "ULAW", 8000),
        ("WAV", "ALAW", 8000),
        ("WAV", "GSM610", 8000),
        ("WAV", "IMA_ADPCM", 8000),
        ("NIST", "PCM_16", 16000),
        ("NIST", "ULAW", 8000),
        ("FLAC", "PCM_24", 48000),
        ("OGG", "VORBIS", 16000),
        ("OGG", "OPUS", 48000),
        ("MP3", "MPEG_LAYER_III", 16000),
    ],
)
def test_format_is_detected_from_content(tmp_path, container, subtype, sample_rate):
    path = tmp_path / "an entrevue à 3.RAW"
    soundfile.write(path, generate_waveform(sample_rate), sample_rate, subtype, format=container)

    samples, diagnostics = decode_file(path)
    segment, _ = decode_file(path, 2.0, 3.0)

    assert diagnostics == DecodeDiagnostics()
    assert get_duration(samples) == pytest.approx(DURATION, abs=0.08)
    assert locate_window(samples, 9) == pytest.approx(9, abs=0.001)
    assert get_duration(segment) == 1
    assert locate_window(segment, 0) == pytest.approx(2, abs=0.001)


@pytest.mark.parametrize("platform", ["linux", "win32"])
@pytest.mark.parametrize(("container", "subtype"), [("WAV", "PCM_16"), ("FLAC", "PCM_16"), ("OGG", "OPUS")])
def test_healthy_file_gives_the_samples_of_libsndfile(tmp_path, monkeypatch, platform, container, subtype):
    path = tmp_path / "audio"
    soundfile.write(path, generate_waveform()[:48000], SAMPLE_RATE, subtype, format=container)
    expected = soundfile.read(path, dtype="float32", always_2d=True)[0]
    monkeypatch.setattr(sys, "platform", platform)

    np.testing.assert_array_equal(decode_file(path)[0], expected)


def test_mp3_in_blocks_equals_one_read(tmp_path):
    path = tmp_path / "a.mp3"
    soundfile.write(path, generate_waveform(), SAMPLE_RATE)

    np.testing.assert_allclose(decode_file(path)[0][:, 0], soundfile.read(path)[0], atol=1e-4)


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.mkv", "flac")])
def test_ffmpeg_keeps_channels_separate(tmp_path, name, codec):
    waveform = generate_waveform()[:32000]
    with av.open(tmp_path / name, "w") as container:
        stream = container.add_stream(codec, rate=SAMPLE_RATE, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.stack([waveform, 0 * waveform]), "fltp", "stereo")
        frame.rate = SAMPLE_RATE
        frame.pts = 0
        container.mux(stream.encode(frame) + stream.encode())

    samples, _ = decode_file(tmp_path / name)

    assert locate_window(samples, 1) == pytest.approx(1, abs=0.001)
    assert np.abs(samples[:, 1]).max() < 0.01


@pytest.mark.parametrize(
    "content", [b"", b"some notes\n", b"RIFF\0\0\0\0WAVE", b"ffconcat version 1.0\nfile real.wav\n"]
)
def test_other_content_is_not_audio(tmp_path, monkeypatch, content):
    monkeypatch.chdir(tmp_path)
    soundfile.write("real.wav", generate_waveform(), SAMPLE_RATE)
    (tmp_path / "a.wav").write_bytes(content)

    with pytest.raises(AudioError, match="not audio"):
        decode_file(tmp_path / "a.wav")


@pytest.mark.parametrize(("name", "subtype"), [("a.ul", "ULAW"), ("a.AL", "ALAW"), ("a.gsm", "GSM610")])
def test_headerless_telephony_format_is_known_by_extension(tmp_path, name, subtype):
    path = tmp_path / name
    soundfile.write(path, generate_waveform(8000), 8000, subtype, format="RAW")

    assert get_duration(decode_file(path)[0]) == DURATION
    assert locate_window(decode_file(path, 8, 9)[0], 0) == pytest.approx(8, abs=0.001)


def test_g722_is_known_by_extension(tmp_path):
    samples, _ = decode_file(encode_file(tmp_path / "a.g722", "g722", sample_rate=16000))

    assert get_duration(samples) == DURATION
    assert locate_window(samples, 9) == pytest.approx(9, abs=0.005)


def test_header_overrides_a_headerless_extension(tmp_path):
    soundfile.write(tmp_path / "a.gsm", generate_waveform(), SAMPLE_RATE, format="WAV")

    assert locate_window(decode_file(tmp_path / "a.gsm")[0], 9) == 9


def build_sphere_header(coding, sample_count):
    fields = f"sample_count -i {sample_count}\nsample_n_bytes -i 2\nchannel_count -i 1\nsample_rate -i {SAMPLE_RATE}\n"
    return f"NIST_1A\n   1024\n{fields}sample_coding -s{len(coding)} {coding}\nend_head\n".encode().ljust(1024)


def compress_with_shorten(samples):
    """Returns int16 `samples` as a version 2 shorten stream that uses no prediction."""

    def encode_rice(value, width):
        low_bits = f"{value % (1 << width):0{width}b}" if width else ""
        return "0" * (value >> width) + "1" + low_bits

    def encode_field(value):
        return encode_rice(value.bit_length(), 2) + encode_rice(value, value.bit_length())

    # Little-endian int16, 1 channel, blocks of 256, no LPC, no running mean, no skipped bytes.
    bits = [encode_field(value) for value in (5, 1, 256, 0, 0, 0)]
    for block in samples.reshape(-1, 256).tolist():
        bits += [encode_rice(0, 2), encode_rice(11, 3)]  # the DIFF0 command and its residual width
        bits += [encode_rice(2 * sample if sample >= 0 else -2 * sample - 1, 12) for sample in block]
    stream = "".join([*bits, encode_rice(4, 2)])  # the QUIT command
    stream += "0" * (-len(stream) % 32)
    return b"ajkg\2" + int(stream, 2).to_bytes(len(stream) // 8, "big")


def test_sphere_with_shorten_is_decoded(tmp_path):
    expected = (generate_waveform()[:64000] * 32768).astype(np.int16)
    path = tmp_path / "a.sph"
    path.write_bytes(build_sphere_header("pcm,embedded-shorten-v2.00", len(expected)) + compress_with_shorten(expected))

    samples, diagnostics = decode_file(path)

    assert not diagnostics.damage
    np.testing.assert_array_equal(samples[:, 0] * 32768, expected)
    np.testing.assert_array_equal(decode_file(path, 2, 3)[0], samples[32000:48000])


def test_sphere_with_mu_law_shorten_names_the_remedy(tmp_path):
    path = tmp_path / "a.sph"
    path.write_bytes(build_sphere_header("ulaw,embedded-shorten-v2.00", 8000) + b"ajkg\2" + bytes(4000))

    with pytest.raises(AudioError, match=r"shorten.*sph2pipe"):
        decode_file(path)


def write_two_tracks(path, default_track):
    """Writes a video whose audio track 0 holds seconds 0 to 2 of the waveform, and track 1 seconds 5 to 7."""
    with av.open(path, "w") as container:
        streams = [container.add_stream(codec, SAMPLE_RATE, layout="mono") for codec in ("aac", "alac")]
        streams[default_track].disposition = Disposition.default
        packets = encode_video(container, 2)
        packets += encode_waveform(streams[0], 0, 2) + encode_waveform(streams[1], 5, 7, time_offset=-5)
        container.mux(packets)
    return path


@pytest.mark.parametrize(
    ("default_track", "track", "expected_track", "expected_time"),
    [(0, None, 0, 1), (1, None, 1, 6), (1, 0, 0, 1), (0, 1, 1, 6)],
)
def test_default_track_is_decoded_unless_one_is_named(tmp_path, default_track, track, expected_track, expected_time):
    samples, diagnostics = decode_file(write_two_tracks(tmp_path / "a.mkv", default_track), track=track)

    assert locate_window(samples, 1) == pytest.approx(expected_time, abs=0.002)
    assert f"audio track {expected_track} " in diagnostics.track


@pytest.fixture
def undecodable_default_track(tmp_path):
    path = write_two_tracks(tmp_path / "a.mov", default_track=1)
    path.write_bytes(path.read_bytes().replace(b"alac", b"apac"))  # an iPhone's spatial audio
    return path


def test_track_without_decoder_is_passed_over(undecodable_default_track):
    samples, diagnostics = decode_file(undecodable_default_track)

    assert locate_window(samples, 1) == pytest.approx(1, abs=0.002)
    assert "audio track 0 (aac)" in diagnostics.track


@pytest.mark.parametrize(("track", "message"), [(1, "track 1 has no decoder"), (2, "it has 2 audio tracks")])
def test_unusable_track_is_an_error(undecodable_default_track, track, message):
    with pytest.raises(AudioError, match=message):
        decode_file(undecodable_default_track, track=track)


@pytest.fixture
def stereo_path(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.tile([0.5, -0.25], (SAMPLE_RATE, 1)), SAMPLE_RATE)
    return tmp_path / "a.wav"


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"channel": 0}, 0.5), ({"channel": 1}, -0.25), ({"downmix": True}, 0.125), ({"channel": 1, "track": 0}, -0.25)],
)
def test_channel_options_give_mono(stereo_path, options, expected):
    np.testing.assert_array_equal(decode_file(stereo_path, **options)[0], np.full((SAMPLE_RATE, 1), expected))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channel": 2}, "it has 2 channels"),
        ({"track": 1}, "it has 1 audio track"),
        ({"byte_offset": 10**6}, "byte offset 1000000"),
        ({"raw_format": RawFormat(8000, 0)}, "channel count 0"),
        ({"start": 60, "end": 61}, "ends before 60"),
    ],
)
def test_option_out_of_range_is_an_error(stereo_path, options, message):
    with pytest.raises(AudioError, match=message):
        decode_file(stereo_path, **options)


def test_wav_in_an_archive_ends_where_its_header_says(tmp_path, stereo_path):
    wav = stereo_path.read_bytes()
    archive = tmp_path / "wav.ark"
    archive.write_bytes(b"first " + wav + b"second " + wav)

    for byte_offset in (6, 13 + len(wav)):
        samples, diagnostics = decode_file(archive, byte_offset=byte_offset)
        np.testing.assert_array_equal(samples, decode_file(stereo_path)[0])
        assert not diagnostics.damage


@pytest.mark.parametrize(("endianness", "dtype"), [("little", "<i2"), ("big", ">i2")])
def test_raw_format_describes_a_headerless_file(tmp_path, endianness, dtype):
    expected = np.random.default_rng(0).integers(-32768, 32768, (SAMPLE_RATE, 2))
    expected.astype(dtype).tofile(tmp_path / "a.raw")

    samples, _ = decode_file(tmp_path / "a.raw", 0.5, raw_format=RawFormat(SAMPLE_RATE, 2, "PCM_16", endianness))

    np.testing.assert_array_equal(samples * 32768, expected[SAMPLE_RATE // 2 :])


@pytest.mark.parametrize("name", ["a.wav", "a.mp3"])
def test_sample_rate_override_applies_to_times(tmp_path, name):
    soundfile.write(tmp_path / name, generate_waveform(), 2 * SAMPLE_RATE)

    samples, _ = decode_file(tmp_path / name, 8, 10, sample_rate_override=SAMPLE_RATE)

    assert locate_window(samples, 0) == 8
    assert AudioSource(tmp_path / name, sample_rate_override=SAMPLE_RATE).read_duration() == pytest.approx(DURATION)


def test_callers_error_passes_through_unchanged(stereo_path):
    with pytest.raises(OSError, match="output failed"), AudioSource(stereo_path).open():
        raise OSError("output failed")
