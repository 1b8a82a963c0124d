"""Lost audio is always reported, and a healthy file never is."""

import contextlib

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
    generate_waveform,
    get_duration,
    locate_window,
    overwrite_bytes,
    truncate_file,
)

from vpjax import AudioError
from vpjax.audio.decode import AudioSource, DecodeDiagnostics

LOW_RATE = {"sample_rate": SAMPLE_RATE}
FAST_START = {"container_options": {"movflags": "faststart"}}
NO_XING = {"container_options": {"write_xing": "0"}}
# File names with FFmpeg's encoder and its options. libsndfile writes the names that are not listed.
ENCODERS = {
    "cbr.mp3": ("libmp3lame", LOW_RATE),
    "no_xing.mp3": ("libmp3lame", LOW_RATE | NO_XING),
    "mp3.wav": ("libmp3lame", LOW_RATE),
    "a.mp2": ("mp2", {}),
    "a.aac": ("aac", LOW_RATE),
    "a.ac3": ("ac3", {"sample_rate": 44100}),
    "a.eac3": ("eac3", {}),
    "a.opus": ("libopus", LOW_RATE),
    "flac.oga": ("flac", LOW_RATE),
    "a.wv": ("wavpack", LOW_RATE),
    "a.wma": ("wmav2", LOW_RATE),
    "aac.m4a": ("aac", LOW_RATE | FAST_START),
    "alac.m4a": ("alac", LOW_RATE | FAST_START),
    "a.webm": ("libopus", LOW_RATE),
    "a.flv": ("aac", LOW_RATE),
    "video.mkv": ("aac", LOW_RATE | {"video_seconds": DURATION}),
    "video.ts": ("aac", LOW_RATE | {"video_seconds": DURATION}),
    "video.avi": ("libmp3lame", LOW_RATE | {"video_seconds": DURATION}),
    "fragmented.mp4": ("aac", LOW_RATE | {"container_options": {"movflags": "empty_moov", "frag_duration": "2500000"}}),
}
SIZED_PCM_NAMES = ["a.wav", "a.aiff", "a.au", "a.caf", "a.w64", "a.rf64"]
ALL_NAMES = [*ENCODERS, *SIZED_PCM_NAMES, "a.nist", "a.flac", "vorbis.ogg", "vbr.mp3"]
RESYNCHRONIZING_NAMES = [
    *(name for name in ENCODERS if name not in ("video.avi", "fragmented.mp4")),
    *("a.flac", "vorbis.ogg", "vbr.mp3"),
]
DECLARED_LENGTH_NAMES = [
    *SIZED_PCM_NAMES,
    *("a.nist", "a.flac", "vbr.mp3", "cbr.mp3", "mp3.wav", "a.wv", "a.wma", "aac.m4a", "alac.m4a", "a.webm"),
    *("a.flv", "video.mkv", "video.avi"),
]


@pytest.fixture(scope="module")
def original_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("originals")


@pytest.fixture
def create_file(original_directory, tmp_path):
    """Returns a function that creates a healthy file with the given name. Each is encoded only once."""

    def copy_original(name):
        original = original_directory / name
        if not original.exists() and name in ENCODERS:
            codec, options = ENCODERS[name]
            encode_file(original, codec, **options)
        elif not original.exists():
            soundfile.write(original, generate_waveform(), SAMPLE_RATE)
        (tmp_path / name).write_bytes(original.read_bytes())
        return tmp_path / name

    return copy_original


@pytest.mark.parametrize("name", ALL_NAMES)
def test_healthy_file_has_no_damage(create_file, name):
    samples, diagnostics = decode_file(create_file(name))

    assert diagnostics == DecodeDiagnostics()
    assert get_duration(samples) == pytest.approx(DURATION, abs=0.1)


@pytest.mark.parametrize(("name", "codec"), [("a.mka", "aac"), ("a.mka", "libmp3lame"), ("a.wma", "wmav2")])
def test_long_encoder_delay_at_8_khz_is_not_damage(tmp_path, name, codec):
    path = encode_file(tmp_path / name, codec, sample_rate=8000, spans=[(0, 3.3)])

    assert not decode_file(path)[1].damage


@pytest.mark.parametrize("name", ["a.opus", "a.webm"])
def test_opus_discontinuous_transmission_is_not_damage(tmp_path, name):
    samples = generate_waveform()[: 6 * SAMPLE_RATE].copy()
    samples[SAMPLE_RATE : 5 * SAMPLE_RATE] = 0
    frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
    frame.rate = SAMPLE_RATE
    frame.pts = 0
    with av.open(tmp_path / name, "w") as container:
        stream = container.add_stream("libopus", SAMPLE_RATE, {"dtx": "1", "application": "voip"}, layout="mono")
        packets = stream.encode(frame) + stream.encode()
        assert sum(packet.size <= 2 for packet in packets) > 100
        container.mux(packets)

    decoded, diagnostics = decode_file(tmp_path / name)

    assert not diagnostics.damage
    assert get_duration(decoded) == pytest.approx(6, abs=0.01)


@pytest.mark.parametrize("is_random", [False, True])
@pytest.mark.parametrize("name", RESYNCHRONIZING_NAMES)
def test_hole_is_reported_and_later_audio_keeps_its_time(create_file, name, is_random):
    path = create_file(name)
    expected_time = locate_window(decode_file(path)[0], 11)
    overwrite_bytes(path, 0.4, 0.6, is_random)

    samples, diagnostics = decode_file(path)

    silent_seconds = np.mean(np.abs(samples[:, 0]) < 1e-6) * get_duration(samples)
    assert 2 < diagnostics.lost_seconds == pytest.approx(silent_seconds, abs=0.35)
    assert f"{diagnostics.lost_seconds:.1f} s lost" in diagnostics.damage
    # Without a frame count, the length of a hole in a variable bit rate is an estimate.
    assert locate_window(samples, 11) == pytest.approx(expected_time, abs=0.2 if name == "a.aac" else 0.005)


@pytest.mark.parametrize("name", ["video.avi", "fragmented.mp4"])
def test_hole_that_loses_the_timing_is_reported(create_file, name):
    path = create_file(name)
    overwrite_bytes(path, 0.4, 0.7)

    assert "s lost" in decode_file(path)[1].damage


@pytest.mark.parametrize("name", ["a.opus", "a.flac", "aac.m4a", "a.ac3"])
def test_hole_of_a_few_bytes_is_reported(create_file, name):
    path = create_file(name)
    overwrite_bytes(path, 0.5, 0.5 + 0.02 if name == "aac.m4a" else 0.5005)

    assert 0 < decode_file(path)[1].lost_seconds < 1.1


@pytest.mark.parametrize("name", ["vbr.mp3", "a.opus", "a.flac", "aac.m4a"])
def test_segment_reports_only_its_own_damage(create_file, name):
    path = create_file(name)
    overwrite_bytes(path, 0.4, 0.6)

    samples, diagnostics = decode_file(path, 10, 11)

    assert not diagnostics.damage
    assert locate_window(samples, 0) == pytest.approx(10, abs=0.002)
    assert not decode_file(path, 1, 2)[1].damage
    assert decode_file(path, 5.5, 6.5)[1].lost_seconds == 1


@pytest.mark.parametrize("name", DECLARED_LENGTH_NAMES)
def test_truncation_is_reported_with_the_seconds_lost(create_file, name):
    path = create_file(name)
    truncate_file(path, 0.5)

    samples, diagnostics = decode_file(path)

    assert get_duration(samples) > 3.5
    assert get_duration(samples) + diagnostics.lost_seconds == pytest.approx(DURATION, abs=0.25)
    assert f"truncated: {diagnostics.lost_seconds:.1f} s lost" in diagnostics.damage


@pytest.mark.parametrize("name", ["a.opus", "vorbis.ogg", "fragmented.mp4"])
def test_truncation_without_a_declared_length_is_reported(create_file, name):
    path = create_file(name)
    truncate_file(path, 0.55)

    assert "truncated: at least" in decode_file(path)[1].damage


@pytest.mark.parametrize("name", ["vbr.mp3", "no_xing.mp3", "a.opus", "a.flac", "aac.m4a", "a.webm", "video.mkv"])
def test_zeroed_end_of_an_unfinished_download_is_reported(create_file, name):
    path = create_file(name)
    overwrite_bytes(path, 0.6, 1)

    assert decode_file(path)[1].damage


def test_damage_raises_without_diagnostics(create_file):
    path = create_file("a.wav")
    truncate_file(path, 0.5)

    with pytest.raises(AudioError) as error, AudioSource(path).open() as audio:
        audio.to_array()

    assert str(error.value) == decode_file(path)[1].damage


def test_second_pass_does_not_add_to_the_diagnostics(create_file):
    path = create_file("a.wav")
    truncate_file(path, 0.5)
    diagnostics = DecodeDiagnostics()

    for _ in range(2):
        with AudioSource(path).open(diagnostics) as audio:
            audio.to_array()

    assert diagnostics.lost_seconds == pytest.approx(6, abs=0.01)


def set_wav_sizes(wav, data_size, riff_size=None):
    riff_size = min(data_size + 36, 2**32 - 1) if riff_size is None else riff_size
    return wav[:4] + riff_size.to_bytes(4, "little") + wav[8:40] + data_size.to_bytes(4, "little") + wav[44:]


def build_chunk(chunk_id, body):
    return chunk_id + len(body).to_bytes(4, "little") + body


WAV_CHANGES = {
    "stale sizes": lambda wav: set_wav_sizes(wav, 32000),
    "stale data size": lambda wav: set_wav_sizes(wav, 32000, len(wav) - 8),
    "zero size": lambda wav: set_wav_sizes(wav, 0),
    "zero sizes": lambda wav: set_wav_sizes(wav, 0, 0),
    "streamed by ffmpeg": lambda wav: set_wav_sizes(wav, 0xFFFFFFFF),
    "streamed by sox": lambda wav: set_wav_sizes(wav, 0x7FFFF000),
    "size includes the header": lambda wav: set_wav_sizes(wav, len(wav)),
    "id3 tag": lambda wav: wav + build_id3_tag(200_000),
    "id3 chunk": lambda wav: wav + build_chunk(b"id3 ", build_id3_tag(200_000)),
    "unknown chunk": lambda wav: wav + build_chunk(b"abcd", b"text" * 10_000),
    "incompressible junk": lambda wav: wav + np.random.default_rng(0).bytes(50_000),
    "zero padding": lambda wav: wav + bytes(4000),
    "stale size and tag": lambda wav: set_wav_sizes(wav, 32000) + build_id3_tag(200_000),
    "streamed and chunk": lambda wav: set_wav_sizes(wav, 0xFFFFFFFF) + build_chunk(b"LIST", b"INFO" * 100),
}


@pytest.mark.parametrize("change", WAV_CHANGES.values(), ids=WAV_CHANGES)
def test_wav_with_a_wrong_size_or_a_trailer_gives_exactly_its_samples(create_file, change):
    path = create_file("a.wav")
    expected, _ = decode_file(path)
    path.write_bytes(change(path.read_bytes()))

    samples, diagnostics = decode_file(path)

    assert not diagnostics.damage
    np.testing.assert_array_equal(samples, expected)


@pytest.mark.parametrize("name", [*SIZED_PCM_NAMES, "a.nist"])
def test_stale_header_gives_all_samples(create_file, name):
    path = create_file(name)
    expected, _ = decode_file(path)
    data = path.read_bytes()[-2 * len(expected) :]
    soundfile.write(path, generate_waveform()[:SAMPLE_RATE], SAMPLE_RATE)
    path.write_bytes(path.read_bytes() + data[2 * SAMPLE_RATE :])

    np.testing.assert_array_equal(decode_file(path)[0], expected)


def test_wav_above_4_gib_is_decoded_to_its_end(create_file):
    path = create_file("a.wav")
    wav = path.read_bytes()
    with path.open("wb") as file:  # sparse, so it takes no space
        file.write(set_wav_sizes(wav[:44], 0xFFFFFFFF))
        file.seek(44 + 140_000 * 2 * SAMPLE_RATE)
        file.write(wav[44:])

    samples, diagnostics = decode_file(path, 140_009)

    assert not diagnostics.damage
    assert locate_window(samples, 0) == 9


HARMLESS_CHANGES = {
    "junk": ("vbr.mp3", lambda mp3: mp3 + b"junk" * 100),
    "cut last frame": ("vbr.mp3", lambda mp3: mp3[:-50]),
    "latin-1 tag": ("vbr.mp3", lambda mp3: b"ID3\3\0\0\0\0\0\17TIT2\0\0\0\5\0\0\3caf\xe9" + mp3),
    "vbr without xing": ("vbr.mp3", lambda mp3: mp3.replace(b"Xing", bytes(4), 1)),
    "cover art": ("vbr.mp3", lambda mp3: build_id3_tag(200_000) + mp3),
    "trailing cover art": ("no_xing.mp3", lambda mp3: mp3 + build_id3_tag(200_000)),
    "adts with a tag": ("a.aac", lambda aac: build_id3_tag(20_000) + aac + b"TAG" + bytes(125)),
    "piped flac": ("a.flac", lambda flac: flac[:22] + bytes(4) + flac[26:]),
    "flac with tags": ("a.flac", lambda flac: build_id3_tag(20_000) + flac + b"TAG" + bytes(125)),
    "flac with a trailing tag": ("a.flac", lambda flac: flac + b"TAG" + bytes(125)),
    "ogg with a trailing tag": ("a.opus", lambda ogg: ogg + b"TAG" + bytes(125)),
}


@pytest.mark.parametrize(("name", "change"), HARMLESS_CHANGES.values(), ids=HARMLESS_CHANGES)
@pytest.mark.filterwarnings("error")
def test_tags_and_missing_headers_are_not_damage(create_file, name, change):
    path = create_file(name)
    path.write_bytes(change(path.read_bytes()))

    samples, diagnostics = decode_file(path)

    assert not diagnostics.damage
    assert get_duration(samples) == pytest.approx(DURATION, abs=0.15)


@pytest.mark.parametrize("name", ALL_NAMES)
def test_corrupt_header_raises_only_audio_errors(create_file, name):
    path = create_file(name)
    original = np.frombuffer(path.read_bytes()[:20_000], np.uint8)
    rng = np.random.default_rng(0)
    for _ in range(10):
        content = original.copy()
        content[rng.integers(0, 300, 3)] = rng.integers(0, 256, 3)
        path.write_bytes(content.tobytes())
        with contextlib.suppress(AudioError), AudioSource(path, 0, 1).open(DecodeDiagnostics()) as audio:
            assert 0 < len(audio.to_array()) <= audio.sample_rate
