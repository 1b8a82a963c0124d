"""Translates the `sox` commands of piped `wav.scp` entries."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import soundfile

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

_IGNORED_OPTION = re.compile(r"-[DGRq]|-V\d?|--(no-dither|guard|no-show-progress|no-glob|ignore-length)")
_SHORT_OPTIONS = {"--type": "-t", "--rate": "-r", "--channels": "-c", "--bits": "-b", "--encoding": "-e"}
_VALUE_OPTIONS = {*_SHORT_OPTIONS.values(), "--endian"}
# Each of these flags abbreviates an option and its value. Older recipes use those that sox 14.4 dropped.
_ABBREVIATIONS = {
    "-L": ("--endian", "little"),
    "-B": ("--endian", "big"),
    "-x": ("--endian", "swap"),
    "-s": ("-e", "signed-integer"),
    "-U": ("-e", "mu-law"),
    "-A": ("-e", "a-law"),
    "-2": ("-b", "16"),
}
_LOSSLESS_OUTPUT_TYPES = {"aif", "aiff", "au", "flac", "nist", "sox", "sph", "wav", "wavpcm"}
_EFFECTS = {"channels", "dither", "downsample", "rate", "remix", "trim"}
_DEFAULT_RAW_SAMPLE_RATE = 8000

# The encoding and the bits per sample of each libsndfile subtype.
_RAW_ENCODINGS = {
    "PCM_S8": ("signed-integer", 8),
    "PCM_16": ("signed-integer", 16),
    "PCM_24": ("signed-integer", 24),
    "PCM_32": ("signed-integer", 32),
    "PCM_U8": ("unsigned-integer", 8),
    "FLOAT": ("floating-point", 32),
    "DOUBLE": ("floating-point", 64),
    "ULAW": ("mu-law", 8),
    "ALAW": ("a-law", 8),
}
# The file types that are `raw` with an implied subtype.
_RAW_TYPES = {
    "ul": "ULAW",
    "al": "ALAW",
    "s8": "PCM_S8",
    "sb": "PCM_S8",
    "u8": "PCM_U8",
    "ub": "PCM_U8",
    "s16": "PCM_16",
    "sw": "PCM_16",
    "s24": "PCM_24",
    "s32": "PCM_32",
    "f32": "FLOAT",
    "f64": "DOUBLE",
}


@dataclasses.dataclass(frozen=True)
class _SoxFile:
    """An input or output file, and the format options that precede it, keyed by their short names."""

    name: str
    options: dict[str, str]


def apply_sox(arguments: Sequence[str], upstream: PipeStream | None) -> PipeStream:
    """Translates `sox [OPTIONS] INPUT [OPTIONS] - [EFFECTS]`, given its `arguments` and the stream from `upstream`."""
    remaining = iter(arguments)
    input_file = _read_file_arguments(remaining)
    output_file = _read_file_arguments(remaining)
    if output_file.name != "-":
        raise UnsupportedPipeError(f"sox must read one file and write to `-`, but also names {output_file.name}")
    output_type = output_file.options.get("-t", "wav").lower()
    if output_type not in _LOSSLESS_OUTPUT_TYPES:
        raise UnsupportedPipeError(f"the sox output type {output_type} is not supported")

    stream = open_input(input_file.name, upstream)
    _apply_input_options(stream, input_file)
    for effect, effect_arguments in _split_effects(remaining):
        _apply_effect(stream, effect, effect_arguments)
    # sox converts to the output's format after all effects.
    if "-c" in output_file.options:
        stream.set_channel_count(parse_count(output_file.options["-c"], "sox -c"))
    if "-r" in output_file.options:
        stream.resample(parse_sample_rate(output_file.options["-r"], "sox -r"))
    stream.is_decoded = True
    return stream


def _read_file_arguments(arguments: Iterator[str]) -> _SoxFile:
    """Consumes `arguments` up to and including the next file name."""
    options: dict[str, str] = {}
    for argument in arguments:
        if argument in ("-p", "--sox-pipe"):
            return _SoxFile("-", options)
        if argument == "-" or not argument.startswith("-"):
            return _SoxFile(argument, options)
        if _IGNORED_OPTION.fullmatch(argument):
            continue
        if argument in _ABBREVIATIONS:
            option, value = _ABBREVIATIONS[argument]
        elif argument.startswith("--"):
            long_option, _, value = argument.partition("=")
            option = _SHORT_OPTIONS.get(long_option, long_option)
        else:
            option, value = argument[:2], argument[2:]
        if option not in _VALUE_OPTIONS:
            raise UnsupportedPipeError(f"the sox option {argument} is not supported")
        options[option] = value or read_option_value(f"sox {argument}", arguments)
    raise UnsupportedPipeError("sox needs an input file and `-` as its output")


def _apply_input_options(stream: PipeStream, input_file: _SoxFile) -> None:
    """Applies the options before the input file, which describe its samples and take precedence over its header."""
    options = input_file.options
    file_type = options.get("-t", Path(input_file.name).suffix).lower().lstrip(".")
    if file_type == "raw" or file_type in _RAW_TYPES:
        if stream.is_decoded:
            raise UnsupportedPipeError(f"sox reads the output of another decoder as the headerless type {file_type}")
        stream.update_audio(raw_format=_parse_raw_format(file_type, options))
        return
    if options.get("--endian", "little") != "little":
        raise UnsupportedPipeError("sox overrides the byte order of a file that has a header")
    if "-c" in options:
        channel_count = stream.read_channel_count()
        if channel_count not in (None, parse_count(options["-c"], "sox -c")):
            raise UnsupportedPipeError(
                f"`-c {options['-c']}` before the input makes sox misread its {channel_count} channel(s)"
            )
    if not stream.is_decoded and ("-e" in options or "-b" in options):
        _check_header_encoding(stream, options)
    if "-r" in options:
        sample_rate = parse_sample_rate(options["-r"], "sox -r")
        if sample_rate != stream.read_sample_rate():
            if stream.is_resampled or stream.audio.start or stream.audio.end:
                raise UnsupportedPipeError(f"`-r {options['-r']}` overrides the rate of a resampled or trimmed stream")
            stream.update_audio(sample_rate_override=sample_rate)


def _find_subtypes(options: dict[str, str]) -> list[str]:
    """Returns the subtypes that agree with the options `-e` and `-b`. sox accepts any prefix of an encoding's name."""
    prefix = options.get("-e", "").lower()
    if prefix == "u-law":
        prefix = "mu-law"
    return [
        subtype
        for subtype, (encoding, bit_count) in _RAW_ENCODINGS.items()
        if encoding.startswith(prefix) and options.get("-b") in (None, str(bit_count))
    ]


def _parse_raw_format(file_type: str, options: dict[str, str]) -> RawFormat:
    subtypes = _find_subtypes(options)
    if file_type in _RAW_TYPES:
        subtypes = [subtype for subtype in subtypes if subtype == _RAW_TYPES[file_type]]
    if len(subtypes) != 1:
        described = " ".join(f"{option} {value}" for option, value in options.items())
        raise UnsupportedPipeError(f"the sox options `{described}` don't name one supported encoding with -e and -b")
    endianness: Literal["little", "big"] = "little" if options.get("--endian", "little") == "little" else "big"
    return RawFormat(
        sample_rate=parse_sample_rate(options.get("-r", str(_DEFAULT_RAW_SAMPLE_RATE)), "sox -r"),
        channel_count=parse_count(options.get("-c", "1"), "sox -c"),
        subtype=subtypes[0],
        endianness=endianness,
    )


def _check_header_encoding(stream: PipeStream, options: dict[str, str]) -> None:
    """Refuses `-e` and `-b` where they contradict the file's header, since sox then reinterprets the samples."""
    path = stream.audio.path
    with contextlib.suppress(soundfile.LibsndfileError, OSError):  # decoding reports a file that can't be read
        if path_checks.is_file(path):
            with path.open("rb") as file:
                subtype = soundfile.info(file).subtype
            if subtype in _RAW_ENCODINGS and subtype not in _find_subtypes(options):
                raise UnsupportedPipeError(f"sox -e or -b before the input contradicts its header, {subtype}")


def _split_effects(arguments: Iterator[str]) -> list[tuple[str, list[str]]]:
    """Groups `arguments` into effects. No supported effect has an argument that starts with a letter."""
    effects: list[tuple[str, list[str]]] = []
    for argument in arguments:
        if argument in _EFFECTS:
            effects.append((argument, []))
        elif argument[:1].isalpha() or not effects:
            raise UnsupportedPipeError(f"the sox effect {argument} is not supported")
        else:
            effects[-1][1].append(argument)
    return effects


def _apply_effect(stream: PipeStream, effect: str, arguments: list[str]) -> None:
    match effect, arguments:
        case "channels", [channel_count]:
            stream.set_channel_count(parse_count(channel_count, "sox channels"))
        case "rate", [*_, sample_rate] if not sample_rate.startswith("-"):
            stream.resample(parse_sample_rate(sample_rate, "sox rate"))
        case (("rate" | "downsample"), _):
            stream.resample(None)
        case "dither", _:
            pass
        case "remix", ["-"]:
            stream.set_channel_count(1)
        case "remix", [first, *others] if set(others) <= {first}:
            stream.mix_channels(_parse_remix_channels(first))
        case "trim", [start]:
            stream.trim(_parse_position(stream, start), None)
        case "trim", [start, end]:
            start_seconds = _parse_position(stream, start)
            origin = 0.0 if end.startswith("=") else start_seconds
            stream.trim(start_seconds, origin + _parse_position(stream, end))
        case _:
            raise UnsupportedPipeError(f"the sox effect `{' '.join([effect, *arguments])}` is not supported")


def _parse_remix_channels(text: str) -> set[int]:
    """Parses one output channel of `remix`, such as `2`, `1,2` or `1-4`, into 0-based input channels."""
    channels: set[int] = set()
    for item in text.split(","):
        match = re.fullmatch(r"([1-9]\d?)(?:-([1-9]\d?))?", item)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise UnsupportedPipeError(f"the sox effect `remix {text}` is not supported")
        channels.update(range(int(match[1]) - 1, int(match[2] or match[1])))
    return channels


def _parse_position(stream: PipeStream, text: str) -> float:
    """Parses a position of `trim` into seconds. The suffix `s` stands for samples."""
    position = text.lstrip("=+")
    if match := re.fullmatch(r"(\d{1,12})s", position):
        return stream.convert_to_seconds(int(match[1]))
    return parse_time(position, "sox trim")
