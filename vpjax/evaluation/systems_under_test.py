"""Defines the interface of a system under test, and of the speech that it returns."""

import dataclasses
import hashlib
import json
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from vpjax.audio.decode import AudioSource
from vpjax.config.system import Level
from vpjax.data.corpus import Utterance
from vpjax.evaluation.datasets import AudioByUtterance, Dataset

_MAX_DIRECTORY_NAME_CHARACTERS = 40


@dataclasses.dataclass(frozen=True)
class AnonymizedSpeech:
    """Holds a system's output.

    Attributes:
        audio: The audio of every utterance. It is silence for a refused utterance.
        refusals: The cause for each utterance that the system refused.
    """

    audio: AudioByUtterance
    refusals: Mapping[Utterance, str] = dataclasses.field(default_factory=dict)

    @property
    def accepted_audio(self) -> AudioByUtterance:
        """The audio of the utterances that the system did not refuse."""
        return {utterance: audio for utterance, audio in self.audio.items() if utterance not in self.refusals}


class SystemUnderTest(typing.Protocol):
    """Is the interface of what is evaluated: a built-in system, a Python function, or another tool's outputs."""

    @property
    def name(self) -> str:
        """The default name in the report."""

    @property
    def level(self) -> Level | None:
        """The anonymization level of enrolment and trial speech, or None if it is unknown."""

    @property
    def suffix(self) -> str:
        """The suffix of the anonymized sets' names."""

    @property
    def description(self) -> dict[str, Any]:
        """The fields of `SystemInfo` that distinguish this system from another."""

    def has_dataset(self, dataset: Dataset) -> bool:
        """Returns whether the system can provide the optional set `dataset`."""

    def check_dataset(self, dataset: Dataset) -> list[AudioSource]:
        """Raises a `UsageError` if `dataset` can't be anonymized. Returns the further audio files that this reads."""

    def anonymize_dataset(self, dataset: Dataset, system_directory: Path, is_training: bool) -> AnonymizedSpeech:
        """Anonymizes a set.

        Args:
            dataset: The set.
            system_directory: The directory that the system may write to.
            is_training: Whether it is the attackers' training set, which is anonymized at utterance level.
        """


def merge_speech(parts: Iterable[AnonymizedSpeech]) -> AnonymizedSpeech:
    """Merges the anonymized sets `parts`. If an utterance is in several, the last one counts."""
    audio: dict[Utterance, AudioSource] = {}
    refusals: dict[Utterance, str] = {}
    for part in parts:
        audio |= part.audio
        refusals = {utterance: cause for utterance, cause in refusals.items() if utterance not in part.audio}
        refusals |= part.refusals
    return AnonymizedSpeech(audio, refusals)


def get_system_directory(workdir: Path, name: str, description: dict[str, Any]) -> Path:
    """Returns the directory in `workdir` of the system that has `name` and `description`."""
    readable_name = "".join(character if character.isalnum() or character in "-_" else "_" for character in name)
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()
    return workdir / "systems" / f"{readable_name[:_MAX_DIRECTORY_NAME_CHARACTERS]}-{digest[:8]}"
