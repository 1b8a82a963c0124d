"""Re-encodes a video track as H.264, keeping its times, geometry and colour."""

import itertools
import struct
from collections.abc import Iterator

import av
from av.codec.context import Flags
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, Colorspace, ColorTrc

from vpjax.audio.file_view import FileView
from vpjax.audio.video_bitstream import PACKET_FILTERS
from vpjax.audio.video_clock import retime_frames
from vpjax.audio.video_source import TIME_BASE, VideoTrack
from vpjax.errors import AudioError

_ENCODER_OPTIONS = {"crf": "18", "preset": "veryfast"}
_HDR_TRANSFERS = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_COLOR_TAGS = ("colorspace", "color_primaries", "color_trc")
_UNSPECIFIED_COLOR_TAG = 2
_BT709_MATRIX = 1


def encode_track(
    track: VideoTrack, view: FileView, audio_track: int | None, output: OutputContainer
) -> Iterator[av.Packet]:
    """Adds an H.264 stream to `output` at once, and returns its packets.

    Args:
        track: The video track to re-encode. Its undecodable packets are skipped.
        view: The file that holds `track`.
        audio_track: The 0-based index of the audio track that defines the timeline, or None for the default one.
        output: The MP4.

    Raises:
        AudioError: No frame is decodable.
    """
    frames = retime_frames(_decode_frames(track), track, view, audio_track)
    first_frame = next(frames, None)
    if first_frame is None:
        raise AudioError("its video track is damaged (no frame can be decoded)")
    stream = _add_stream(output, track, first_frame)
    return _encode_frames(stream, itertools.chain([first_frame], frames))


def _decode_frames(track: VideoTrack) -> Iterator[av.VideoFrame]:
    codec = track.stream.cctx
    cropping = codec.coded_side_data.get("frame_cropping")
    # A decoder overwrites the container's colour tags, even if its bitstream has none.
    container_tags = {name: getattr(codec, name) for name in _COLOR_TAGS}
    for packet in itertools.chain(track.read_packets(), [None]):
        try:
            frames = codec.decode(packet)
        except av.FFmpegError:  # decoders report bad data with many error codes
            continue
        for frame in frames:
            for name, value in container_tags.items():
                if getattr(frame, name) == _UNSPECIFIED_COLOR_TAG:
                    setattr(frame, name, value)
            if cropping:
                frame.crop_top, frame.crop_bottom, frame.crop_left, frame.crop_right = struct.unpack("<4I", cropping)
                frame.apply_cropping(unaligned=True)
            yield frame


def _add_stream(output: OutputContainer, track: VideoTrack, frame: av.VideoFrame) -> av.VideoStream:
    """Adds a stream to `output` with the geometry and colour of `frame`, which is the first of `track`."""
    stream = output.add_stream("libx264", track.frame_rate, _ENCODER_OPTIONS, time_base=TIME_BASE)
    codec = stream.cctx
    # 4:2:0 chroma, which all players decode, needs even dimensions.
    codec.width = frame.width + frame.width % 2
    codec.height = frame.height + frame.height % 2
    codec.pix_fmt = "yuv420p10le" if frame.color_trc in _HDR_TRANSFERS else "yuv420p"
    is_rgb = frame.format.is_rgb or frame.format.has_palette
    codec.colorspace = _BT709_MATRIX if is_rgb else frame.colorspace
    codec.color_range = ColorRange.MPEG if is_rgb else frame.color_range
    codec.color_primaries = frame.color_primaries
    codec.color_trc = frame.color_trc
    if frame.interlaced_frame and codec.height % 4 == 0:
        codec.flags |= Flags.interlaced_dct
    if aspect_ratio := track.stream.sample_aspect_ratio:
        codec.sample_aspect_ratio = aspect_ratio
    if (display_matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        stream.set_display_matrix(struct.unpack("9i", bytes(display_matrix)))
    return stream


def _encode_frames(stream: av.VideoStream, frames: Iterator[av.VideoFrame]) -> Iterator[av.Packet]:
    durations = {}  # by timestamp, for the frames that the encoder holds
    for frame in itertools.chain(frames, [None]):
        if frame is not None:
            durations[frame.pts] = frame.duration
        for encoded in stream.encode(None if frame is None else _convert_frame(frame, stream.cctx)):
            # The encoder writes a frame's side data, such as closed captions, into the bitstream.
            packet = av.Packet(PACKET_FILTERS["h264"](bytes(encoded)).content)
            packet.stream = stream
            packet.time_base = TIME_BASE
            packet.pts = encoded.pts
            packet.dts = encoded.dts
            packet.duration = durations.pop(encoded.pts)
            packet.is_keyframe = encoded.is_keyframe
            yield packet


def _convert_frame(frame: av.VideoFrame, codec: av.VideoCodecContext) -> av.VideoFrame:
    is_rgb = frame.format.is_rgb or frame.format.has_palette
    converted = frame.reformat(
        codec.width,
        codec.height,
        codec.pix_fmt,
        dst_colorspace=Colorspace.ITU709 if is_rgb else None,
        dst_color_range=codec.color_range,
    )
    converted.pict_type = PictureType.NONE  # the encoder would obey the source's frame types
    return converted
