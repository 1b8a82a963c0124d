"""Generates audio files in many containers, and measures where their content ends up after decoding."""

import functools
import itertools
from fractions import Fraction

import av
import numpy as np
import soxr
from scipy import signal

from vpjax.audio.decode import AudioSource, DecodeDiagnostics

SAMPLE_RATE = 16000
DURATION = 12


@functools.cache
def generate_waveform(sample_rate=SAMPLE_RATE):
    """Returns `DURATION` seconds of low-pass noise. It never repeats, so any window shows where it came from."""
    noise = np.random.default_rng(0).normal(scale=0.1, size=DURATION * 2000)
    return soxr.resample(noise, 2000, sample_rate).astype(np.float32)


def encode_file(
    path,
    codec,
    *,
    sample_rate=48000,
    spans=((0, DURATION),),
    time_offset=0,
    video_seconds=0,
    layout="mono",
    container_options=None,
    codec_options=None,
):
    """Writes the `spans` of the waveform at their own times plus `time_offset`, and returns `path`."""
    with av.open(path, "w", container_options=container_options or {}) as container:
        audio = container.add_stream(codec, sample_rate, {"strict": "-2"} | (codec_options or {}), layout=layout)
        if codec == "wmav2":
            audio.cctx.bit_rate = 64000
        packets = encode_video(container, video_seconds, time_offset) if video_seconds else []
        # The whole waveform is encoded, and the packets outside the spans are dropped, as a recorder drops them.
        first_time = spans[0][0]
        for packet in encode_waveform(audio, first_time, spans[-1][1], time_offset):
            time = packet.pts * packet.time_base - time_offset
            if not any(stop <= time < start for (_, stop), (start, _) in itertools.pairwise(spans)):
                packets.append(packet)
        container.mux(sorted(packets, key=lambda packet: float(packet.dts * packet.time_base)))
    return path


def encode_waveform(stream, start, stop, time_offset=0):
    """Returns the packets of `stream` for the waveform from `start` to `stop`, in seconds."""
    sample_rate = stream.cctx.rate
    samples = generate_waveform(sample_rate)[round(start * sample_rate) : round(stop * sample_rate)]
    channels = np.tile(samples, (stream.cctx.channels, 1))
    frame = av.AudioFrame.from_ndarray(channels, "fltp", stream.cctx.layout.name)
    frame.rate = sample_rate
    frame.time_base = Fraction(1, sample_rate)
    frame.pts = round((start + time_offset) * sample_rate)
    return stream.encode(frame) + stream.encode()


def encode_video(container, seconds, time_offset=0):
    """Adds a video track to `container`, and returns its packets."""
    frame_rate = 5
    stream = container.add_stream(
        "flv" if container.format.name == "flv" else "mpeg4", rate=frame_rate, width=16, height=16
    )
    packets = []
    for index in range(seconds * frame_rate):
        frame = av.VideoFrame.from_ndarray(np.zeros((24, 16), np.uint8), "yuv420p")
        frame.pts = time_offset * frame_rate + index
        packets += stream.encode(frame)
    return packets + stream.encode()


def decode_file(path, start=0.0, end=None, **options):
    """Returns the samples at `SAMPLE_RATE`, shaped [samples, channels], and the diagnostics."""
    diagnostics = DecodeDiagnostics()
    with AudioSource(path, start, end, **options).open(diagnostics) as audio:
        return audio.resample(SAMPLE_RATE).to_array(), diagnostics


def get_duration(samples):
    """Returns the duration of `samples` in seconds."""
    return len(samples) / SAMPLE_RATE


def locate_window(samples, time):
    """Returns the time in the waveform of the half second at `time` in `samples`, or None if it matches nothing."""
    window = samples[round(time * SAMPLE_RATE) :][: SAMPLE_RATE // 2, 0]
    waveform = generate_waveform()
    index = signal.correlate(waveform, window, "valid", "fft").argmax()
    match = waveform[index : index + len(window)]
    is_match = window @ match > 0.7 * np.linalg.norm(window) * np.linalg.norm(match)
    return index / SAMPLE_RATE if is_match else None


def overwrite_bytes(path, start_fraction, stop_fraction, is_random=False):
    """Replaces a part of the file `path` with zeros or random bytes."""
    content = bytearray(path.read_bytes())
    start = int(len(content) * start_fraction)
    stop = int(len(content) * stop_fraction)
    content[start:stop] = np.random.default_rng(0).bytes(stop - start) if is_random else bytes(stop - start)
    path.write_bytes(content)


def truncate_file(path, fraction):
    """Keeps the first `fraction` of the bytes of `path`."""
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * fraction)])


def build_id3_tag(size):
    """Returns an ID3v2.3 tag with `size` random bytes of cover art."""
    picture = b"\0image/jpeg\0\3\0\xff\xd8" + np.random.default_rng(0).bytes(size)
    frame = b"APIC" + len(picture).to_bytes(4, "big") + b"\0\0" + picture
    return b"ID3\3\0\0" + bytes(len(frame) >> shift & 0x7F for shift in (21, 14, 7, 0)) + frame
