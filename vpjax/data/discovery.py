"""Finds the recordings in a file, a directory or a Kaldi data directory."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

from vpjax.audio.decode import HEADERLESS_DEMUXERS, AudioSource, NotAudioError
from vpjax.data import kaldi
from vpjax.data.corpus import Corpus, Utterance
from vpjax.data.rttm import RttmKey, normalize_recording_name
from vpjax.data.turn_assignment import assign_turns
from vpjax.errors import AudioError, UsageError
from vpjax.utils import path_checks

# A file with one of these suffixes must decode. Any other file is converted if it decodes, and skipped if not.
AUDIO_SUFFIXES = frozenset(
    ".3g2 .3gp .3gpp .aac .ac3 .adts .aif .aifc .aiff .amr .ape .asf .au .avi .awb .caf .dss .dts .eac3 "  # noqa: SIM905
    ".f4v .flac .flv .m2ts .m4a .m4b .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpeg .mpg .mpga .mts .mxf .nut .oga .ogg .ogv "
    ".opus .rf64 .shn .spx .sph .ts .tta .vob .voc .w64 .wav .wave .weba .webm .wma .wmv .wv".split()
).union(HEADERLESS_DEMUXERS)


def find_corpus(path: Path, rttm: Path | None = None, *, audio_track: int | None = None) -> Corpus:
    """Finds the utterances of a job's input.

    Args:
        path: An audio file, a directory of audio files, or a Kaldi data directory.
        rttm: An RTTM file with the speaker turns of some or all recordings.
        audio_track: The 0-based index of the audio track to decode in every file, or None for each file's default.

    Raises:
        UsageError: If `path` holds no audio, or one of its lists or `rttm` is invalid.
    """
    if path_checks.is_file(path):
        corpus = _read_file(path)
    elif path_checks.is_file(path / "wav.scp"):
        corpus = kaldi.read_directory(path)
    elif path_checks.is_dir(path):
        corpus = _read_directory(path)
    else:
        raise UsageError(f"The input {path} is not a file or a directory.")
    if not corpus.utterances:
        raise UsageError(f"The input {path} holds no audio.")
    if audio_track is not None:
        utterances = [_select_track(utterance, audio_track) for utterance in corpus.utterances]
        corpus = dataclasses.replace(corpus, utterances=utterances)
    return assign_turns(corpus, rttm) if rttm else corpus


def walk_files(directory: Path) -> Iterator[Path]:
    """Yields every file under `directory` in sorted order. It follows symbolic links, except those that loop."""

    def raise_usage_error(error: OSError) -> None:
        raise UsageError(f"The directory {error.filename} can't be read: {error.strerror}.")

    for parent, subdirectories, file_names in os.walk(directory, onerror=raise_usage_error, followlinks=True):
        resolved_parent = Path(parent).resolve()
        ancestors = {resolved_parent, *(ancestor.resolve() for ancestor in Path(parent).absolute().parents)}
        subdirectories[:] = sorted(
            name for name in subdirectories if (resolved_parent / name).resolve() not in ancestors
        )
        yield from (Path(parent, name) for name in sorted(file_names))


def _read_file(path: Path) -> Corpus:
    directory = Path(os.path.abspath(path)).parent  # noqa: PTH100 - a link keeps the name that the user sees
    utterance = Utterance(path.name, AudioSource(path), directory.name, rttm_keys=_build_rttm_keys(Path(path.name)))
    return Corpus("file", directory, [utterance])


def _read_directory(directory: Path) -> Corpus:
    utterances = []
    skipped = []
    for path in walk_files(directory):
        if not _is_audio(path):
            skipped.append(path)
            continue
        relative_path = path.relative_to(directory)
        speaker = relative_path.parts[0] if len(relative_path.parts) > 1 else ""
        rttm_keys = _build_rttm_keys(relative_path)
        utterances.append(Utterance(relative_path.as_posix(), AudioSource(path), speaker, rttm_keys=rttm_keys))
    return Corpus("folder", directory, utterances, skipped)


def _is_audio(path: Path) -> bool:
    if path.name.startswith("._"):  # macOS stores metadata under the audio file's suffix
        return False
    if path.suffix.lower() in AUDIO_SUFFIXES:
        return True
    try:
        with AudioSource(path).open() as audio_stream:
            return next(iter(audio_stream.blocks), None) is not None
    except AudioError as error:
        return path_checks.is_file(path) and not isinstance(error, NotAudioError)


def _build_rttm_keys(relative_path: Path) -> tuple[RttmKey, ...]:
    names = (relative_path.as_posix(), relative_path.with_suffix("").as_posix(), relative_path.name, relative_path.stem)
    return tuple(dict.fromkeys(RttmKey(normalize_recording_name(name)) for name in names))


def _select_track(utterance: Utterance, audio_track: int) -> Utterance:
    if utterance.audio.track not in (None, audio_track):
        raise UsageError(
            f"audio_track is {audio_track}, but wav.scp selects track {utterance.audio.track} for {utterance.id}."
        )
    return dataclasses.replace(utterance, audio=dataclasses.replace(utterance.audio, track=audio_track))
