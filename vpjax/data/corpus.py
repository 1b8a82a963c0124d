"""The utterances of a corpus, independent of their layout on disk."""

import dataclasses
from pathlib import Path
from typing import Literal

from vpjax.audio.decode import AudioSource
from vpjax.data.rttm import RttmKey, Turn

_SEX_CODES = {"f": "f", "female": "f", "m": "m", "male": "m"}


@dataclasses.dataclass(frozen=True)
class Utterance:
    """One utterance of a corpus, with its labels. A label that is unknown is "".

    Attributes:
        id: The utterance id, unique within its corpus or split. In a directory of files, it is the relative path.
        audio: The file and the part of it to decode.
        speaker: The speaker's label.
        sex: "f" or "m".
        session: The recording session, such as a chapter, a video or a Kaldi recording id.
        text: The transcript.
        rttm_keys: The ways in which an RTTM file may refer to the recording, the most specific first.
        turns: The speaker turns from an RTTM file, in seconds from the start of the utterance.
    """

    id: str
    audio: AudioSource
    speaker: str = ""
    sex: str = ""
    session: str = ""
    text: str = ""
    rttm_keys: tuple[RttmKey, ...] = dataclasses.field(default=(), compare=False)
    turns: tuple[Turn, ...] = ()


@dataclasses.dataclass(frozen=True)
class Corpus:
    """All inputs of a job.

    Attributes:
        layout: A single file, a directory of files, or a Kaldi data directory. Jobs store this value.
        directory: The input directory, or the directory that contains the single file.
        utterances: The inputs, in a reproducible order.
        skipped: The files in the directory that are not audio.
        lists: The Kaldi lists, by file name and then by key.
    """

    layout: Literal["file", "folder", "kaldi"]
    directory: Path
    utterances: list[Utterance]
    skipped: list[Path] = dataclasses.field(default_factory=list)
    lists: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)


def parse_sex(label: str) -> str:
    """Normalizes `label` to "f" or "m", or to "" if it is neither."""
    return _SEX_CODES.get(label.strip(' "').lower(), "")


def get_decoding_options(audio: AudioSource) -> dict[str, object]:
    """Returns the fields of `audio`, other than its path and time span, that differ from their defaults.

    Stored digests include the result, so they stay valid when `AudioSource` gains a field.
    """
    default_audio = AudioSource(audio.path, audio.start, audio.end)
    if audio == default_audio:
        return {}
    defaults = dataclasses.asdict(default_audio)
    return {name: value for name, value in dataclasses.asdict(audio).items() if value != defaults[name]}
