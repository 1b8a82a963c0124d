"""The entries of Kaldi's `wav.scp`: paths, offsets into archives, and pipes, which are translated and never run."""

import dataclasses
import getopt
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from vpjax.audio.decode import AudioSource, NotAudioError
from vpjax.data.pipe_ffmpeg import apply_ffmpeg
from vpjax.data.pipe_sox import apply_sox
from vpjax.data.pipe_stream import PipeStream, UnsupportedPipeError, open_input, parse_time
from vpjax.errors import AudioError, UsageError
from vpjax.utils import files, path_checks

_MAX_PIPE_CHARACTERS = 1 << 14
_NULL_REDIRECTION = re.compile(r"\s(2>|<)\s?/dev/null(?=[\s|]|$)")
_SHELL_OPERATOR = re.compile(r"[();<>|&]+")
_ARCHIVE_OFFSET = re.compile(r"(.+):(\d{1,18})")
_FLAC_OPTION = re.compile(r"-[cdfs]+|--(stdout|decode|force|silent|totally-silent)")


def parse_entry(entry: str, location: str) -> AudioSource:
    """Parses the text that follows the id on a line of `wav.scp`.

    Args:
        entry: A path, `ARCHIVE:OFFSET`, or commands that each end in `|`.
        location: The file and line, for error messages.

    Returns:
        The file, with the decoding options that reproduce the entry.

    Raises:
        UsageError: If the entry is empty, names a URL, or has a command whose effect can't be reproduced.
    """
    if not entry:
        raise UsageError(f"{location} must hold an id and a path, with a space between them.")
    try:
        return _parse_pipe(entry) if entry.endswith("|") else _parse_file(entry)
    except UnsupportedPipeError as error:
        raise UsageError(
            f"{location}: vpjax runs no commands, and can't reproduce this one: {error}. "
            "Run it yourself, save its output as a WAV file, and list that file."
        ) from None
    except UsageError as error:
        raise UsageError(f"{location}: {error}") from None


def _parse_file(entry: str) -> AudioSource:
    is_quoted = len(entry) > 2 and entry[0] == entry[-1] and entry[0] in "\"'"
    return _split_archive_offset(AudioSource(files.parse_local_path(entry[1:-1] if is_quoted else entry)))


def _split_archive_offset(audio: AudioSource) -> AudioSource:
    """Moves the `:OFFSET` at the end of the path of `audio` to `byte_offset`, unless a file has that very name."""
    match = _ARCHIVE_OFFSET.fullmatch(audio.path.name)
    if not match or path_checks.is_file(audio.path):
        return audio
    return dataclasses.replace(audio, path=audio.path.parent / match[1], byte_offset=int(match[2]))


def _parse_pipe(entry: str) -> AudioSource:
    stream = None
    for program, *arguments in _split_commands(entry):
        program_name = PurePosixPath(program).name.removesuffix(".exe")
        if program_name not in _PROGRAMS:
            raise UnsupportedPipeError(f"the program {program} is not one of {', '.join(_PROGRAMS)}")
        stream = _PROGRAMS[program_name](arguments, stream)
    assert stream is not None
    return _drop_end_past_recording(stream.audio)


def _split_commands(entry: str) -> list[list[str]]:
    """Splits `entry`, which ends in `|`, into one or more commands, as a POSIX shell would."""
    if len(entry) > _MAX_PIPE_CHARACTERS:
        raise UnsupportedPipeError(f"it is longer than {_MAX_PIPE_CHARACTERS} characters")
    lexer = shlex.shlex(_NULL_REDIRECTION.sub(" ", entry.removesuffix("|")), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        tokens = list(lexer)
    except ValueError:
        raise UnsupportedPipeError("it has an unclosed quotation mark or ends in a backslash") from None
    commands: list[list[str]] = [[]]
    for token in tokens:
        if token == "|":
            commands.append([])
        elif _SHELL_OPERATOR.fullmatch(token):
            raise UnsupportedPipeError(f"`{token}` needs a shell")
        else:
            commands[-1].append(token)
    if not all(commands):
        raise UnsupportedPipeError("a command is empty")
    return commands


def _drop_end_past_recording(audio: AudioSource) -> AudioSource:
    """Treats a pipe's end time as an upper bound, as the programs do. In `segments`, such an end is an error."""
    if audio.end is None:
        return audio
    try:
        with dataclasses.replace(audio, start=audio.end, end=None).open() as remainder:
            next(block for block in remainder.blocks if len(block))
    except NotAudioError:
        return dataclasses.replace(audio, end=None)
    except AudioError:
        pass  # decoding reports it for this file alone
    return audio


def _open_operand(program: str, operands: Sequence[str], upstream: PipeStream | None) -> PipeStream:
    """Returns the stream that `program` reads: its only operand, or standard input if it has none."""
    if len(operands) > 1:
        raise UnsupportedPipeError(f"{program} must have one input, got {' '.join(operands)}")
    operand = operands[0] if operands else "-"
    if operand.startswith("-") and operand != "-":
        raise UnsupportedPipeError(f"the {program} option {operand} is not supported")
    return open_input(operand, upstream)


def _apply_cat(arguments: Sequence[str], upstream: PipeStream | None) -> PipeStream:
    return _open_operand("cat", arguments, upstream)


def _apply_flac(arguments: Sequence[str], upstream: PipeStream | None) -> PipeStream:
    operands = [argument for argument in arguments if not _FLAC_OPTION.fullmatch(argument)]
    stream = _open_operand("flac", operands, upstream)
    stream.is_decoded = True
    return stream


def _apply_wav_copy(arguments: Sequence[str], upstream: PipeStream | None) -> PipeStream:
    if len(arguments) != 2 or arguments[1] != "-":
        raise UnsupportedPipeError("wav-copy needs an input file and `-` as its output")
    stream = _open_operand("wav-copy", arguments[:1], upstream)
    if upstream is None:
        stream.audio = _split_archive_offset(stream.audio)
    stream.is_decoded = True
    return stream


def _apply_sph2pipe(arguments: Sequence[str], upstream: PipeStream | None) -> PipeStream:
    try:
        option_pairs, operands = getopt.gnu_getopt(list(arguments), "apuc:f:s:t:")
    except getopt.GetoptError as error:
        raise UnsupportedPipeError(f"the sph2pipe option -{error.opt} is not supported or has no value") from None
    options = dict(option_pairs)
    if options.get("-f", "").lower() == "raw":
        raise UnsupportedPipeError("the sph2pipe output format raw is not supported")
    if "-s" in options and "-t" in options:
        raise UnsupportedPipeError("sph2pipe has both -s and -t")
    stream = _open_operand("sph2pipe", operands, upstream)
    if "-c" in options:
        if options["-c"] not in ("1", "2"):
            raise UnsupportedPipeError(f"sph2pipe -c must be 1 or 2, got {options['-c']!r}")
        stream.select_channel(int(options["-c"]) - 1)
    # In a range, an end that is omitted or 0 stands for the end of the file.
    if "-t" in options:
        match = re.fullmatch(r"([^:]*):([^:]*)", options["-t"])
        if not match:
            raise UnsupportedPipeError(f"sph2pipe -t must be START:END in seconds, got {options['-t']!r}")
        start, end = (parse_time(text or "0", "sph2pipe -t") for text in match.groups())
        stream.trim(start, end or None)
    if "-s" in options:
        match = re.fullmatch(r"(\d{0,12}):(\d{0,12})", options["-s"])
        if not match:
            raise UnsupportedPipeError(f"sph2pipe -s must be START:END in samples, got {options['-s']!r}")
        start, end = (stream.convert_to_seconds(int(text or "0")) for text in match.groups())
        stream.trim(start, end or None)
    stream.is_decoded = True
    return stream


_PROGRAMS: dict[str, Callable[[Sequence[str], PipeStream | None], PipeStream]] = {
    "cat": _apply_cat,
    "ffmpeg": apply_ffmpeg,
    "flac": _apply_flac,
    "sox": apply_sox,
    "sph2pipe": _apply_sph2pipe,
    "wav-copy": _apply_wav_copy,
}
