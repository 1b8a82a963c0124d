"""Writes a set of utterances as a Kaldi data directory."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from vpjax.audio import encode
from vpjax.audio.decode import AudioSource
from vpjax.data import kaldi_writer
from vpjax.data.corpus import get_decoding_options
from vpjax.evaluation.datasets import AudioByUtterance
from vpjax.utils import files


def write_kaldi_directory(
    directory: Path,
    audio: AudioByUtterance,
    durations: Mapping[str, float] | None = None,
    extra_lists: Mapping[str, dict[str, str]] | None = None,
) -> None:
    """Writes the Kaldi lists of a set, and deletes those that have no entries.

    Args:
        directory: The data directory. It is created if missing.
        audio: The audio to list for each utterance. Audio that a path and two times don't describe, such as one
            channel of a call, is decoded into `directory`, so that wav.scp holds only plain paths.
        durations: The seconds of each utterance by id, for `utt2dur`.
        extra_lists: Further lists, by file name and key.
    """
    directory.mkdir(parents=True, exist_ok=True)
    utterances = [
        dataclasses.replace(utterance, audio=_to_plain_source(audio_source, directory / "extracted" / f"{index}.wav"))
        for index, (utterance, audio_source) in enumerate(audio.items())
    ]
    lists = dict.fromkeys(kaldi_writer.OPTIONAL_LISTS, b"")
    lists |= kaldi_writer.format_directory(utterances, durations, extra_lists)
    for name, content in lists.items():
        if content:
            files.write_atomically(directory / name, content)
        else:
            (directory / name).unlink(missing_ok=True)


def _to_plain_source(audio_source: AudioSource, extracted_path: Path) -> AudioSource:
    """Returns `audio_source` with an absolute path. If it has a decoding option, it is decoded to `extracted_path`."""
    if not get_decoding_options(audio_source):
        return dataclasses.replace(audio_source, path=audio_source.path.absolute())
    extracted_path.parent.mkdir(mode=0o700, exist_ok=True)  # it may hold original speech
    with audio_source.open() as audio_stream, files.atomic_replace(extracted_path) as staging_path:
        encode.write_audio(staging_path, audio_stream, ".wav", audio_source.read_duration())
    return AudioSource(extracted_path.absolute())
