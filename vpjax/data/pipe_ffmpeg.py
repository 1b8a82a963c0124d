"""Translates the `ffmpeg` commands of piped `wav.scp` entries."""

import contextlib
import re
from collections.abc import Sequence
from typing import Literal

import av

from vpjax.audio.decode import RawFormat
from vpjax.data.pipe_stream import (
    PipeStream,
    UnsupportedPipeError,
    open_input,
    parse_count,
    parse_sample_rate,
    parse_time,
    read_option_value,
)
from vpjax.utils import path_checks

_IGNORED_FLAGS = {"-bitexact", "-dn", "-hide_banner", "-nostats", "-nostdin", "-sn", "-vn", "-y"}
_IGNORED_OPTIONS = {"-ab", "-b:a", "-fflags", "-flags", "-loglevel", "-map_metadata", "-sample_fmt", "-threads", "-v"}
_SYNONYMS = {"-c": "-acodec", "-c:a": "-acodec", "-codec": "-acodec", "-codec:a": "-acodec", "-filter:a": "-af"}
_INPUT_OPTIONS = {"-ac", "-ar", "-f", "-ss", "-t", "-to"}
_OUTPUT_OPTIONS = _INPUT_OPTIONS | {"-acodec", "-af", "-map", "-map_channel"}
_STANDARD_STREAM = re.compile(r"-|pipe:[01]?|/dev/std(in|out)")
_LOSSLESS_OUTPUT_FORMATS = {"aiff", "au", "flac", "sox", "wav"}
_CONTAINER_FORMATS = _LOSSLESS_OUTPUT_FORMATS | {"aac", "m4a", "matroska", "mov", "mp3", "mp4", "nistsphere", "ogg"}
# The libsndfile subtype of each headerless format, without its `le` or `be`.
_RAW_SUBTYPES = {
    "mulaw": "ULAW",
    "alaw": "ALAW",
    "s8": "PCM_S8",
    "u8": "PCM_U8",
    "s16": "PCM_16",
    "s24": "PCM_24",
    "s32": "PCM_32",
    "f32": "FLOAT",
    "f64": "DOUBLE",
}
_DEFAULT_RAW_SAMPLE_RATE = 44100
_NAMED_CHANNELS = {"FL": 0, "FR": 1}
_CHANNEL = r"(?:c\d{1,2}|FL|FR)"
_MONO_PAN = r"pan=(?:mono|1c?)\|(?:c0|FC)"
_PAN_SELECTION = re.compile(rf"{_MONO_PAN}[=<](?:1(?:\.0*)?\*)?({_CHANNEL})")  # pan=mono|c0=c1
# pan=mono|c0=0.5*c0+0.5*c1, or pan=mono|c0<c0+c1
_PAN_MEAN = re.compile(rf"{_MONO_PAN}(=0?\.5\*{_CHANNEL}\+0?\.5\*{_CHANNEL}|<{_CHANNEL}(?:\+{_CHANNEL})+)")
_CHANNELMAP_SELECTION = re.compile(r"channelmap=(?:map=)?(\d{1,2}|FL|FR)(?:-0|-FC)?(?::(?:channel_layout=)?mono)?")
_SECONDS_PER_UNIT = {"ms": 1e-3, "us": 1e-6, "s": 1.0}


def apply_ffmpeg(arguments: Sequence[str], upstream: PipeStream | None) -> PipeStream:
    """Translates `ffmpeg [OPTIONS] -i INPUT [OPTIONS] -`, given its `arguments` and the stream from `upstream`."""
    input_name, input_options, output_options = _parse_arguments(arguments)
    output_format = output_options.get("-f", "wav")
    if output_format not in _LOSSLESS_OUTPUT_FORMATS:
        raise UnsupportedPipeError(f"the ffmpeg output format {output_format} is not supported")
    codec = output_options.get("-acodec", "copy")
    if not (codec.startswith("pcm_") or codec in ("copy", "flac")):
        raise UnsupportedPipeError(f"the ffmpeg codec {codec} is not supported")

    stream = open_input("-" if _STANDARD_STREAM.fullmatch(input_name) else input_name, upstream)
    _apply_input_format(stream, input_options)
    if "-map" in output_options:
        _apply_map(stream, output_options["-map"])
    if "-map_channel" in output_options:
        _apply_map_channel(stream, output_options["-map_channel"])
    _apply_time_range(stream, input_options)
    _apply_time_range(stream, output_options)
    for audio_filter in filter(None, output_options.get("-af", "").split(",")):
        _apply_filter(stream, audio_filter.replace(" ", ""))
    if "-ac" in output_options:
        stream.set_channel_count(parse_count(output_options["-ac"], "ffmpeg -ac"))
    if "-ar" in output_options:
        stream.resample(parse_sample_rate(output_options["-ar"], "ffmpeg -ar"))
    stream.is_decoded = True
    return stream


def _parse_arguments(arguments: Sequence[str]) -> tuple[str, dict[str, str], dict[str, str]]:
    """Returns the input's name, the options before `-i`, and the options after it."""
    input_name = None
    has_output = False
    input_options: dict[str, str] = {}
    output_options: dict[str, str] = {}
    remaining = iter(arguments)
    for argument in remaining:
        option = _SYNONYMS.get(argument, argument)
        options = input_options if input_name is None else output_options
        supported_options = _INPUT_OPTIONS if input_name is None else _OUTPUT_OPTIONS
        if option in _IGNORED_FLAGS:
            continue
        if option in _IGNORED_OPTIONS:
            read_option_value(f"ffmpeg {argument}", remaining)
        elif has_output:
            raise UnsupportedPipeError(f"the ffmpeg argument {argument} follows the output")
        elif option == "-i" and input_name is None:
            input_name = read_option_value("ffmpeg -i", remaining)
        elif _STANDARD_STREAM.fullmatch(option):
            has_output = True
        elif option in supported_options:
            value = read_option_value(f"ffmpeg {argument}", remaining)
            if option in options and option.startswith("-map"):
                raise UnsupportedPipeError(f"more than one ffmpeg {argument} is not supported")
            options[option] = value
        else:
            raise UnsupportedPipeError(f"the ffmpeg argument {argument} is not supported in this position")
    if input_name is None or not has_output:
        raise UnsupportedPipeError("ffmpeg needs `-i FILE` and `-` as its output")
    return input_name, input_options, output_options


def _apply_input_format(stream: PipeStream, options: dict[str, str]) -> None:
    """Applies `-f`, `-ar` and `-ac` before `-i`, which describe a headerless file."""
    input_format = options.get("-f", "")
    subtype = _RAW_SUBTYPES.get(re.sub("[lb]e$", "", input_format))
    if subtype and not stream.is_decoded:
        endianness: Literal["little", "big"] = "big" if input_format.endswith("be") else "little"
        raw_format = RawFormat(
            sample_rate=parse_sample_rate(options.get("-ar", str(_DEFAULT_RAW_SAMPLE_RATE)), "ffmpeg -ar"),
            channel_count=parse_count(options.get("-ac", "1"), "ffmpeg -ac"),
            subtype=subtype,
            endianness=endianness,
        )
        stream.update_audio(raw_format=raw_format)
        return
    suffix_format = stream.audio.path.suffix.lower().lstrip(".")
    is_implied_by_suffix = input_format == suffix_format and input_format in ("g722", "gsm")
    if input_format and input_format not in _CONTAINER_FORMATS and not is_implied_by_suffix:
        raise UnsupportedPipeError(f"the ffmpeg input format {input_format} is not supported")
    for option in ("-ar", "-ac"):
        if option in options:
            raise UnsupportedPipeError(f"ffmpeg {option} before -i needs a headerless format, such as `-f mulaw`")


def _apply_map(stream: PipeStream, specifier: str) -> None:
    if match := re.fullmatch(r"0:a:(\d{1,3})\??", specifier):
        _select_track(stream, int(match[1]))
    elif match := re.fullmatch(r"0:(\d{1,3})\??", specifier):
        _select_track(stream, _find_audio_track(stream, int(match[1])))
    elif not re.fullmatch(r"0(:a)?\??", specifier):  # these need a file with one audio track
        raise UnsupportedPipeError(f"`ffmpeg -map {specifier}` is not supported")


def _apply_map_channel(stream: PipeStream, specifier: str) -> None:
    match = re.fullmatch(r"0\.(\d{1,3})\.(\d{1,3})", specifier)
    if not match:
        raise UnsupportedPipeError(f"`ffmpeg -map_channel {specifier}` is not supported")
    _select_track(stream, _find_audio_track(stream, int(match[1])))
    stream.select_channel(int(match[2]))


def _select_track(stream: PipeStream, track: int) -> None:
    if not stream.is_decoded:
        stream.update_audio(track=track)
    elif track > 0:
        raise UnsupportedPipeError(f"audio track {track} is selected from a stream that has only track 0")


def _find_audio_track(stream: PipeStream, stream_index: int) -> int:
    """Converts `stream_index`, which counts video and subtitles too, to an index among the file's audio tracks."""
    path = stream.audio.path
    if stream_index == 0 or stream.is_decoded or not path_checks.is_file(path):
        return stream_index
    with (
        contextlib.suppress(av.FFmpegError, OSError),  # decoding reports a file that can't be read
        path.open("rb") as file,
        av.open(file, "r", container_options={"protocol_whitelist": "none"}) as container,
    ):
        audio_indices = [audio_stream.index for audio_stream in container.streams.audio]
        if stream_index not in audio_indices:
            raise UnsupportedPipeError(f"stream {stream_index} of {path} is not an audio track")
        return audio_indices.index(stream_index)
    return stream_index


def _apply_time_range(stream: PipeStream, options: dict[str, str]) -> None:
    """Applies `-ss` with `-t` or `-to`. As in ffmpeg, `-t` takes precedence."""
    start = _parse_duration(options.get("-ss", "0"), "-ss")
    end = None
    if "-t" in options:
        end = start + _parse_duration(options["-t"], "-t")
    elif "-to" in options:
        end = _parse_duration(options["-to"], "-to")
    stream.trim(start, end)


def _parse_duration(text: str, option: str) -> float:
    for unit, seconds_per_unit in _SECONDS_PER_UNIT.items():
        if text.endswith(unit):
            return seconds_per_unit * parse_time(text.removesuffix(unit), f"ffmpeg {option}")
    return parse_time(text, f"ffmpeg {option}")


def _apply_filter(stream: PipeStream, audio_filter: str) -> None:
    if match := _PAN_SELECTION.fullmatch(audio_filter) or _CHANNELMAP_SELECTION.fullmatch(audio_filter):
        stream.select_channel(_parse_channel(match[1]))
    elif match := _PAN_MEAN.fullmatch(audio_filter):
        stream.mix_channels({_parse_channel(name) for name in re.findall(_CHANNEL, match[1])})
    elif match := re.fullmatch(r"aresample=(\d+)", audio_filter):
        stream.resample(parse_sample_rate(match[1], "ffmpeg aresample"))
    else:
        raise UnsupportedPipeError(f"the ffmpeg filter `{audio_filter}` is not supported")


def _parse_channel(name: str) -> int:
    """Parses a channel's `name`, such as `c1`, `1` or `FR`, into its 0-based index."""
    return _NAMED_CHANNELS[name] if name in _NAMED_CHANNELS else int(name.removeprefix("c"))
