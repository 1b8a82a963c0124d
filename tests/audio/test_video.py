"""An MP4 has the source's picture and the new audio, in sync, and nothing else from the source."""

import errno
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from audio_fixtures import (
    SAMPLE_RATE,
    build_id3_tag,
    decode_file,
    encode_file,
    encode_waveform,
    generate_waveform,
    locate_window,
    overwrite_bytes,
)
from av.sidedata.sidedata import Type as SideDataType

from vpjax.audio import containers
from vpjax.audio.decode import AudioSource, DecodeDiagnostics
from vpjax.audio.stream import AudioStream
from vpjax.audio.video import has_video, replace_soundtrack
from vpjax.audio.video_bitstream import PACKET_FILTERS, BitstreamError
from vpjax.errors import AudioError

FRAME_RATE = 10
SECRET = b"Jane Doe, +52.5200+013.4050"
ENCODER_OPTIONS = {
    "libx264": {"qp": "10", "x264-params": "bframes=3:b-adapt=0:keyint=10:scenecut=0"},
    "libx265": {"x265-params": "log-level=none:keyint=10:pools=none", "qp": "10", "preset": "ultrafast"},
    "libsvtav1": {"qp": "5", "preset": "12", "svtav1-params": "lp=1"},
    "libvpx": {"crf": "4", "qmax": "4"},
    "mpeg2video": {"bf": "2", "qmin": "1", "qmax": "1"},
    "mpeg4": {"bf": "2", "qmin": "1", "qmax": "1"},
}
START_CODE = b"\0\0\0\1"


def build_sei(*messages, header=b"\x06"):
    """Returns an SEI unit with `messages`, each a type and a payload that needs no escapes."""
    content = b"".join(bytes([message_type, len(payload)]) + payload for message_type, payload in messages)
    return START_CODE + header + content + b"\x80"


CAPTION_TRIPLETS = b"".join(b"\xfc" + SECRET[index : index + 2] for index in range(0, 26, 2))
CAPTIONS = (4, b"\xb5\x00\x31GA94\x03" + bytes([0x40 | 13, 0xFF]) + CAPTION_TRIPLETS + b"\xff")
USER_DATA = (5, b"0123456789abcdef" + SECRET)
# What a camera puts before each picture.
SECRET_UNITS = {
    "libx264": build_sei(CAPTIONS, USER_DATA) + START_CODE + b"\x18" + SECRET,
    "libx265": build_sei(CAPTIONS, USER_DATA, header=b"\x4e\x01") + START_CODE + b"\x7a\x01" + SECRET,
    "libsvtav1": b"\x2a" + bytes([len(SECRET) + 2]) + b"\x06" + SECRET + b"\x80",
    "mpeg2video": b"\0\0\1\xb2GA94\x03" + bytes([0x40 | 13, 0xFF]) + CAPTION_TRIPLETS + b"\xff",
}


def write_video(
    path,
    codec="libx264",
    *,
    indices=range(30),
    audio_span=(0, 3),
    time_offset=0,
    size=(64, 64),
    pixel_format="yuv420p",
    configure=lambda container, stream: None,
    edit_packet=bytes,
    texture=0,
    container_options=None,
):
    """Writes the frames with `indices`, whose brightness encodes the index, and the waveform. Returns `path`."""
    with av.open(path, "w", container_options=container_options or {}) as container:
        video = container.add_stream(codec, FRAME_RATE, ENCODER_OPTIONS.get(codec), width=size[0], height=size[1])
        video.cctx.pix_fmt = pixel_format
        audio_codec = {"webm": "libopus", "mpeg": "mp2", "avi": "pcm_s16le"}.get(container.format.name, "aac")
        audio = container.add_stream(audio_codec, 48000, layout="mono")
        configure(container, video)
        packets = []
        for index in [*indices, None]:
            frame = None
            if index is not None:
                frame = av.VideoFrame.from_ndarray(np.full((size[1], size[0], 3), 20 + 4 * index, np.uint8) + texture)
                frame = frame.reformat(format=pixel_format)
                frame.pts = time_offset * FRAME_RATE + index
            for packet in video.encode(frame):
                edited = av.Packet(edit_packet(bytes(packet)))
                for name in ("stream", "time_base", "pts", "dts", "is_keyframe"):
                    setattr(edited, name, getattr(packet, name))
                edited.duration = 1
                packets.append(edited)
        packets += encode_waveform(audio, *audio_span, time_offset)
        container.mux(sorted(packets, key=lambda packet: float(packet.dts * packet.time_base)))
    return path


def read_frames(path):
    """Returns the frames of `path`, and their times as a player shows them."""
    with av.open(path) as container:
        frames = list(container.decode(video=0))
        origin = containers.get_time_origin(container)
    return frames, np.array([np.nan if frame.time is None else frame.time - origin for frame in frames])


def get_frame_indices(frames):
    return [round((frame.to_ndarray(format="gray").mean() - 20) / 4) for frame in frames]


def remux_own_audio(source):
    """Returns an MP4 whose new audio is the decoded audio of `source`."""
    output = source.with_name("staged")
    with AudioSource(source).open(DecodeDiagnostics()) as audio:
        replace_soundtrack(source, audio.resample(SAMPLE_RATE), output)
    return output


def create_silence(seconds=3, channel_count=1):
    return AudioStream.from_array(np.zeros((seconds * SAMPLE_RATE, channel_count), np.float32), SAMPLE_RATE)


def get_codec_name(path):
    with av.open(path) as container:
        return container.streams.video[0].cctx.codec.canonical_name


def assert_same_pixels(frames, expected_frames):
    for frame, expected in zip(frames, expected_frames, strict=True):
        np.testing.assert_array_equal(frame.to_ndarray(format="rgb24"), expected.to_ndarray(format="rgb24"))


@pytest.mark.parametrize(
    ("name", "codec", "expected_codec"),
    [
        ("a.mp4", "libx264", "h264"),
        ("a.mkv", "libx264", "h264"),
        ("a.ts", "libx264", "h264"),
        ("a.flv", "libx264", "h264"),
        ("a.mov", "libx265", "hevc"),
        ("a.ts", "libx265", "hevc"),
        ("a.webm", "libvpx-vp9", "vp9"),
        ("a.mkv", "libsvtav1", "av1"),
    ],
)
def test_picture_is_copied_exactly(tmp_path, name, codec, expected_codec):
    noise = np.random.default_rng(0).integers(40, size=(64, 64, 3), dtype=np.uint8)
    source = write_video(tmp_path / name, codec, texture=noise)

    output = remux_own_audio(source)

    assert get_codec_name(output) == expected_codec
    assert_same_pixels(read_frames(output)[0], read_frames(source)[0])


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.ts", "libx264"),
        ("a.webm", "libvpx"),
        ("a.ts", "mpeg2video"),
        ("a.mov", "mpeg4"),
    ],
)
@pytest.mark.parametrize(
    ("indices", "audio_span", "time_offset"),
    [
        (range(30), (0, 3), 0),
        (range(30), (1, 3), 0),
        (range(12, 30), (0, 3), 0),
        ([*range(8), *range(21, 30)], (0, 3), 0),
        (range(30), (0, 3), 5000),
    ],
    ids=["aligned", "late_audio", "late_video", "video_gap", "live_clock"],
)
def test_picture_and_audio_keep_their_times(tmp_path, name, codec, indices, audio_span, time_offset):
    source = write_video(tmp_path / name, codec, indices=indices, audio_span=audio_span, time_offset=time_offset)

    output = remux_own_audio(source)

    frames, times = read_frames(output)
    assert get_frame_indices(frames) == list(indices)
    np.testing.assert_allclose(times, read_frames(source)[1], atol=0.002)
    assert locate_window(decode_file(output)[0], 2) == pytest.approx(locate_window(decode_file(source)[0], 2), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "codec"), [("a.avi", "libx264"), ("a.avi", "mpeg4"), ("a.mpg", "mpeg2video"), ("a.mpg", "libx264")]
)
def test_frames_without_presentation_times_are_kept_in_order(tmp_path, name, codec):
    output = remux_own_audio(write_video(tmp_path / name, codec))

    frames, times = read_frames(output)
    assert get_frame_indices(frames) == list(range(30))
    np.testing.assert_allclose(np.diff(times), 1 / FRAME_RATE, atol=0.002)
    assert times[0] < 0.25


def test_picture_follows_the_audio_across_a_clock_reset(tmp_path):
    # The first part's audio outlasts its video, so a picture that merely followed on would be 1 s early.
    first = write_video(tmp_path / "first.ts", indices=range(20), audio_span=(0, 3))
    second = write_video(tmp_path / "second.ts", indices=range(30), audio_span=(0, 3))
    source = tmp_path / "joined.ts"
    source.write_bytes(first.read_bytes() + second.read_bytes())

    output = remux_own_audio(source)

    frames, times = read_frames(output)
    assert get_frame_indices(frames) == [*range(20), *range(30)]
    assert locate_window(decode_file(output)[0], times[30]) == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("sample_rate", [8000, 16000, 20000, 44100, 96000])
def test_audio_starts_and_ends_on_time(tmp_path, sample_rate):
    samples = generate_waveform(sample_rate)[: round(2.5 * sample_rate), None]
    stream = AudioStream(sample_rate, 1, np.array_split(samples, [0, 7, 3000]))

    duration = replace_soundtrack(write_video(tmp_path / "a.mp4"), stream, tmp_path / "staged")

    decoded, diagnostics = decode_file(tmp_path / "staged")
    assert duration == 2.5
    assert not diagnostics.damage
    assert len(decoded) / SAMPLE_RATE == pytest.approx(2.5, abs=0.002)
    assert locate_window(decoded, 0) == 0
    assert locate_window(decoded, 1.9) == 1.9


@pytest.mark.parametrize("seed", range(20))
def test_abrupt_changes_of_level_are_encoded(tmp_path, seed):
    generator = np.random.default_rng(seed)
    blocks = []
    for _ in range(8):
        indices = np.arange(generator.integers(100, 3000))
        signals = [0 * indices, generator.normal(size=len(indices)), np.sin(indices), indices % 200 == 0]
        gain = 10 ** generator.uniform(-3, 0.3)
        blocks.append((gain * signals[generator.integers(len(signals))][:, None]).astype(np.float32))
    source = write_video(tmp_path / "a.mp4", indices=range(2), audio_span=(0, 0.1))

    duration = replace_soundtrack(source, AudioStream(8000, 1, blocks), tmp_path / "staged")

    assert duration == sum(map(len, blocks)) / 8000
    assert len(decode_file(tmp_path / "staged")[0]) / SAMPLE_RATE == pytest.approx(duration, abs=0.002)


@pytest.mark.parametrize("channel_count", range(2, 9))
def test_each_channel_keeps_its_index_and_bandwidth(tmp_path, channel_count):
    frequencies = 1000 + 300 * np.arange(channel_count)
    samples = 0.3 * np.sin(2 * np.pi * np.arange(SAMPLE_RATE)[:, None] * frequencies / SAMPLE_RATE)
    stream = AudioStream.from_array(samples.astype(np.float32), SAMPLE_RATE)

    replace_soundtrack(write_video(tmp_path / "a.mp4"), stream, tmp_path / "staged")

    decoded = decode_file(tmp_path / "staged")[0][:SAMPLE_RATE]
    assert np.sqrt(np.mean((decoded - samples) ** 2, axis=0)).max() < 0.1


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mov", "libx264"), ("a.ts", "libx264"), ("a.mp4", "libx265"), ("a.mkv", "libsvtav1"), ("a.mkv", "mpeg2video")],
)
def test_nothing_but_the_picture_passes(tmp_path, name, codec):
    def add_metadata(container, stream):
        text = SECRET.decode()
        container.metadata.update(title=text, location="+52.5200+013.4050/", creation_time="2020-02-03T04:05:06Z")
        stream.metadata.update(title=text, handler_name=text, language="deu", timecode="04:05:06:07")
        container.set_chapters([{"id": 1, "start": 0, "end": 2, "time_base": Fraction(1), "metadata": {"title": text}}])

    def add_secret_units(content):
        if codec == "libsvtav1":
            return content[:2] + SECRET_UNITS[codec] + content[2:]  # after the temporal delimiter
        if codec == "mpeg2video":
            return content.replace(b"\0\0\1\1", SECRET_UNITS[codec] + b"\0\0\1\1", 1)  # before the first slice
        return SECRET_UNITS[codec] + content

    source = write_video(tmp_path / name, codec, configure=add_metadata, edit_packet=add_secret_units)
    output = tmp_path / "staged"

    replace_soundtrack(source, create_silence(), output)

    if codec != "libsvtav1":
        assert SideDataType.A53_CC in read_frames(source)[0][0].side_data
    for secret in (SECRET[:8], SECRET[-8:], CAPTION_TRIPLETS[:9], b"x264", b"x265"):
        assert secret not in output.read_bytes()
    frames, _ = read_frames(output)
    assert get_frame_indices(frames) == list(range(30))
    assert not any(len(frame.side_data) for frame in frames)
    assert not decode_file(output)[0].any()
    with av.open(output) as container:
        assert [stream.type for stream in container.streams] == ["video", "audio"]
        assert not container.chapters()
        assert container.metadata.keys() == {"major_brand", "minor_version", "compatible_brands"}
        assert container.streams.video[0].metadata == {"language": "und", "handler_name": "VideoHandler"}


def test_frames_that_an_edit_list_hides_are_not_in_the_output(tmp_path):
    source = write_video(tmp_path / "trimmed.mp4", time_offset=-1, indices=range(5, 30), audio_span=(1, 3))

    output = remux_own_audio(source)

    with av.open(output, container_options={"ignore_editlist": "1"}) as container:
        assert get_frame_indices(container.decode(video=0)) == list(range(10, 30))
    np.testing.assert_allclose(read_frames(output)[1], np.arange(20) / FRAME_RATE, atol=0.002)


@pytest.mark.parametrize(("codec", "pixel_format"), [("libx265", "yuv420p10le"), ("prores_ks", "yuv422p10le")])
def test_rotation_colour_and_aspect_ratio_are_kept(tmp_path, codec, pixel_format):
    def configure(container, stream):
        stream.set_display_rotation(-90)
        stream.cctx.sample_aspect_ratio = Fraction(4, 3)
        stream.cctx.color_primaries = 9
        stream.cctx.color_trc = 18
        stream.cctx.colorspace = 9

    source = write_video(tmp_path / "a.mov", codec, pixel_format=pixel_format, configure=configure)

    output = remux_own_audio(source)

    frame = read_frames(output)[0][0]
    assert frame.rotation == -90
    assert (frame.color_primaries, frame.color_trc, frame.colorspace) == (9, 18, 9)
    assert frame.format.name == "yuv420p10le"
    with av.open(output) as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


@pytest.mark.parametrize(
    ("codec", "pixel_format"), [("ffv1", "bgr0"), ("mjpeg", "yuvj422p"), ("ffv1", "yuv444p"), ("libx264", "yuv444p")]
)
def test_reencoding_keeps_the_colours_of_an_odd_sized_picture(tmp_path, codec, pixel_format):
    tint = np.array([100, 30, 0], np.uint8)
    source = write_video(tmp_path / "a.mkv", codec, size=(33, 17), pixel_format=pixel_format, texture=tint)

    frames, _ = read_frames(remux_own_audio(source))

    assert (frames[0].width, frames[0].height) == (34, 18)
    for frame, expected in zip(frames, read_frames(source)[0], strict=True):
        colour = frame.to_ndarray(format="rgb24").mean(axis=(0, 1))
        np.testing.assert_allclose(colour, expected.to_ndarray(format="rgb24").mean(axis=(0, 1)), atol=4)


def test_change_of_resolution_keeps_every_frame(tmp_path):
    first = write_video(tmp_path / "first.ts")
    second = write_video(tmp_path / "second.ts", size=(32, 32), time_offset=3)
    source = tmp_path / "joined.ts"
    source.write_bytes(first.read_bytes() + second.read_bytes())

    frames, _ = read_frames(remux_own_audio(source))

    assert get_frame_indices(frames) == [*range(30), *range(30)]
    assert {frame.width for frame in frames} == {64}


@pytest.mark.parametrize("name", ["a.ts", "a.mkv", "a.mp4"])
def test_picture_resumes_on_time_after_damage(tmp_path, name):
    source = write_video(tmp_path / name, indices=range(55), audio_span=(0, 5.5))
    expected_times = read_frames(source)[1]
    overwrite_bytes(source, 0.3, 0.4)

    frames, times = read_frames(remux_own_audio(source))

    assert get_frame_indices(frames[-5:]) == list(range(50, 55))
    np.testing.assert_allclose(times[-5:], expected_times[-5:], atol=0.002)


def test_picture_resumes_after_a_hole_in_a_fragmented_mp4(tmp_path):
    options = {"movflags": "frag_keyframe+empty_moov"}
    source = write_video(tmp_path / "a.mp4", indices=range(55), audio_span=(0, 5.5), container_options=options)
    expected_times = read_frames(source)[1]
    overwrite_bytes(source, 0.3, 0.5)

    frames, times = read_frames(remux_own_audio(source))

    assert get_frame_indices(frames[-5:]) == list(range(50, 55))
    np.testing.assert_allclose(times[-5:], expected_times[-5:], atol=0.002)


def test_hdr_messages_stay_in_an_sei_unit_whose_user_data_is_removed():
    light_level = b"\x90\x04\0\0\3\0\1"  # its payload, 00 00 00 01, needs an escape
    picture = START_CODE + b"\x65\x88"
    unit = build_sei(USER_DATA)[:-1] + light_level + b"\x80"

    filtered = PACKET_FILTERS["h264"](unit + picture)

    assert filtered.content == START_CODE + b"\x06" + light_level + b"\x80" + picture


@pytest.mark.parametrize("codec_name", ["h264", "hevc", "av1"])
def test_filtering_random_bytes_is_idempotent_or_refused(codec_name):
    generator = np.random.default_rng(0)
    alphabet = np.array([0, 0, 0, 1, 1, 2, 3, 4, 5, 6, 0x0A, 0x2A, 0x32, 0x4E, 0x65, 0x80, 0x90, 0xFF], np.uint8)
    accepted_count = 0
    for _ in range(2000):
        content = START_CODE + generator.choice(alphabet, generator.integers(1, 24)).tobytes()
        try:
            filtered = PACKET_FILTERS[codec_name](content[4:] if codec_name == "av1" else content)
        except BitstreamError:
            continue
        assert PACKET_FILTERS[codec_name](filtered.content) == filtered
        accepted_count += 1
    assert accepted_count > 200


def test_has_video_is_false_for_audio_and_cover_art(tmp_path):
    tagged = encode_file(tmp_path / "a.mp3", "libmp3lame", spans=[(0, 1)])
    picture = b"\0image/jpeg\0\3\0\xff\xd8\xff\xd9"
    tagged.write_bytes(build_id3_tag(len(picture)) + tagged.read_bytes())
    (tmp_path / "a.ul").write_bytes(b"\xff" * 800)

    with av.open(tagged) as container:
        assert container.streams.video
    assert not has_video(tagged)
    assert not has_video(tmp_path / "a.ul")
    assert has_video(write_video(tmp_path / "a.mkv"))
    with pytest.raises(AudioError, match="no video track"):
        replace_soundtrack(tagged, create_silence(), tmp_path / "staged")


def test_playlist_is_not_followed(tmp_path):
    write_video(tmp_path / "a.ts")
    playlist = tmp_path / "list.mp4"
    playlist.write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{tmp_path / 'a.ts'}\n#EXT-X-ENDLIST\n")

    assert not has_video(playlist)
    with pytest.raises(AudioError, match="can't be converted"):
        replace_soundtrack(playlist, create_silence(), tmp_path / "staged")


def test_unusable_input_is_refused_with_its_cause(tmp_path):
    blank = write_video(tmp_path / "blank.mov", "png", pixel_format="rgb24", edit_packet=lambda data: bytes(len(data)))

    with pytest.raises(AudioError, match="no such file"):
        has_video(tmp_path / "missing.mp4")
    with pytest.raises(AudioError, match="no frame can be decoded"):
        replace_soundtrack(blank, create_silence(), tmp_path / "staged")
    with pytest.raises(AudioError, match="9 channels"):
        replace_soundtrack(blank, create_silence(channel_count=9), tmp_path / "staged")


def test_error_of_the_audio_stream_passes_through(tmp_path):
    def generate_blocks():
        yield from create_silence().blocks
        raise AudioError("synthesis failed")

    with pytest.raises(AudioError, match=r"^synthesis failed$"):
        replace_soundtrack(write_video(tmp_path / "a.mp4"), AudioStream(16000, 1, generate_blocks()), tmp_path / "b")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_full_disk_is_an_os_error(tmp_path, capfd):
    source = write_video(tmp_path / "a.mp4")
    stream = AudioStream.from_array(generate_waveform()[:, None], SAMPLE_RATE)

    with pytest.raises(OSError, match="No space") as error:
        replace_soundtrack(source, stream, Path("/dev/full"))

    assert error.value.errno == errno.ENOSPC
    assert "Traceback" not in capfd.readouterr().err
