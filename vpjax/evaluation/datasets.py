"""Reads sets of utterances with speaker labels from a corpus, and samples them."""

import dataclasses
import functools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from vpjax.audio.decode import AudioSource
from vpjax.data import kaldi
from vpjax.data.corpora import find_splits
from vpjax.data.corpus import Utterance
from vpjax.data.discovery import AUDIO_SUFFIXES, walk_files
from vpjax.errors import AudioError, UsageError
from vpjax.utils import path_checks
from vpjax.utils.iterators import group_by, parallel_map

AudioByUtterance = Mapping[Utterance, AudioSource]  # the original audio of each utterance, or the anonymized audio

_MIN_PREFERRED_SECONDS = 3
_EXTRA_LIST_NAMES = ("enrolls", "trials", "utt2emo", "spk2fold")


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Holds the utterances that are anonymized together, under one scope.

    Attributes:
        name: The name of its Kaldi directory, such as `libri_dev_enrolls`.
        utterances: The utterances, sorted by id.
        kaldi_directory: The user's Kaldi directory that holds exactly these utterances, if there is one.
        corpus_directory: The corpus that the utterances were selected from, if they were.
        extra_lists: The Kaldi lists that the utterances don't determine, such as `trials`, by file name and key.
    """

    name: str
    utterances: list[Utterance]
    kaldi_directory: Path | None = None
    corpus_directory: Path | None = None
    extra_lists: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def utterances_by_id(self) -> dict[str, Utterance]:
        """The utterances, by id."""
        return {utterance.id: utterance for utterance in self.utterances}


def read_kaldi_dataset(directory: Path) -> Dataset:
    """Reads the Kaldi data directory `directory`."""
    if not path_checks.is_file(directory / "wav.scp"):
        raise UsageError(f"{directory} has no wav.scp.")
    utterances = find_splits("kaldi", directory)["train"]
    lists = kaldi.read_directory(directory).lists
    extra_lists = {name: lists[name] for name in _EXTRA_LIST_NAMES if name in lists}
    return Dataset(directory.name, utterances, kaldi_directory=directory, extra_lists=extra_lists)


def read_corpus(directory: Path) -> Dataset:
    """Reads `directory`: Kaldi lists, LibriSpeech, LibriTTS, VCTK, VoxCeleb, or a subdirectory for each speaker."""
    if path_checks.is_file(directory / "wav.scp"):
        utterances = [_infer_session(utterance) for utterance in read_kaldi_dataset(directory).utterances]
    else:
        splits = find_splits(_detect_layout(directory), directory)
        utterances = [utterance for split in splits.values() for utterance in split]
    return Dataset(get_corpus_name(directory), _assign_kaldi_ids(utterances, directory), corpus_directory=directory)


def get_corpus_name(directory: Path) -> str:
    """Returns the name of `directory` as a Kaldi id. A symbolic link keeps its own name."""
    return to_kaldi_id(Path(os.path.abspath(directory)).name)  # noqa: PTH100 - `resolve` would follow the link


def to_kaldi_id(name: str) -> str:
    """Converts the path or label `name` to an id without an audio suffix, a slash or a space."""
    stem, dot, suffix = name.rpartition(".")
    has_audio_suffix = (dot + suffix).lower() in AUDIO_SUFFIXES
    return re.sub(r"[\s/\\]", "_", stem if has_audio_suffix else name)


def group_by_speaker(utterances: Iterable[Utterance]) -> dict[str, list[Utterance]]:
    """Groups `utterances` by speaker id, with the speakers sorted."""
    return group_by(utterances, lambda utterance: utterance.speaker)


def sort_by_id(utterances: Iterable[Utterance]) -> list[Utterance]:
    """Returns `utterances` sorted by id."""
    return sorted(utterances, key=lambda utterance: utterance.id)


def get_original_audio(utterances: Iterable[Utterance]) -> AudioByUtterance:
    """Maps each of `utterances` to its original audio."""
    return {utterance: utterance.audio for utterance in utterances}


def can_train_attacker(utterances: Iterable[Utterance]) -> bool:
    """Returns whether at least two speakers have at least two of `utterances` each."""
    return sum(len(group) > 1 for group in group_by_speaker(utterances).values()) >= 2


def read_duration(utterance: Utterance) -> float:
    """Reads the duration of `utterance` in seconds from its file's header."""
    try:
        return utterance.audio.read_duration()
    except AudioError as error:
        raise UsageError(f"{utterance.audio.path}: {error}.") from None


def sample_utterances(utterances: Sequence[Utterance], seconds_per_speaker: float) -> list[Utterance]:
    """Selects about `seconds_per_speaker` of each speaker's `utterances`, and keeps their order.

    The shortest utterances of at least 3 s come first. Each utterance gets its own pseudo-speaker, so this shows an
    attacker as many pseudo-speakers as possible.
    """
    durations = dict(zip(utterances, parallel_map(read_duration, utterances), strict=True))

    def get_rank(utterance: Utterance) -> tuple[bool, float]:
        return durations[utterance] < _MIN_PREFERRED_SECONDS, durations[utterance]

    selected = set()
    for speaker_utterances in group_by_speaker(utterances).values():
        total_seconds = 0.0
        for utterance in sorted(speaker_utterances, key=get_rank):
            if total_seconds >= seconds_per_speaker:
                break
            selected.add(utterance)
            total_seconds += durations[utterance]
    return [utterance for utterance in utterances if utterance in selected]


def select_evenly[Item](items: Sequence[Item], count: int | None) -> list[Item]:
    """Selects `count` evenly spaced `items` in their order, or all of them if `count` is None or exceeds them."""
    if count is None or count >= len(items):
        return list(items)
    return [items[index * len(items) // count] for index in range(count)]


def _detect_layout(directory: Path) -> str:
    paths = walk_files(directory) if path_checks.is_dir(directory) else ()
    for path in paths:
        if re.search(r"\.trans\.(txt|tsv)$", path.name):
            return "librispeech"
        if re.search(r"/id\d{5}/[^/]+/\d{5}\.\w+$", path.as_posix()):
            return "voxceleb"
        if re.search(r"/([ps]\d+)/\1_\d{3}(_mic\d)?\.\w+$", path.as_posix()):
            return "vctk"
    return "folder"


def _infer_session(utterance: Utterance) -> Utterance:
    """Corrects the speaker and session of an `utterance` from a Kaldi directory.

    Kaldi's LibriSpeech directories label each chapter as a speaker. Elsewhere, only a segment has a known session.
    """
    if match := re.fullmatch(r"(\d+)-(\d+)-\d{4}", utterance.id):
        reader, chapter = match.groups()
        if utterance.speaker in (reader, f"{reader}-{chapter}"):
            return dataclasses.replace(utterance, speaker=reader, session=chapter)
    if utterance.session == utterance.id:
        return dataclasses.replace(utterance, session="")
    return utterance


def _assign_kaldi_ids(utterances: Iterable[Utterance], directory: Path) -> list[Utterance]:
    """Returns `utterances`, sorted, with utterance and speaker ids that a Kaldi list can hold."""
    utterances_by_id: dict[str, Utterance] = {}
    speakers_by_id: dict[str, str] = {}
    for utterance in utterances:
        path = str(utterance.audio.path.absolute())
        if re.search("[\n\r\ud800-\udfff]", path):
            raise UsageError(f"A Kaldi list can't hold the path {path!a}. Rename the file.")
        utterance_id = to_kaldi_id(utterance.id)
        speaker_id = to_kaldi_id(utterance.speaker)
        if utterance_id in utterances_by_id:
            conflicting_path = utterances_by_id[utterance_id].audio.path
            raise UsageError(
                f"{conflicting_path} and {utterance.audio.path} would both have the id {utterance_id}. Rename one."
            )
        first_speaker = speakers_by_id.setdefault(speaker_id, utterance.speaker)
        if first_speaker != utterance.speaker:
            raise UsageError(
                f"In {directory}, {first_speaker} and {utterance.speaker} would both have the id {speaker_id}."
            )
        utterances_by_id[utterance_id] = dataclasses.replace(utterance, id=utterance_id, speaker=speaker_id)
    return sort_by_id(utterances_by_id.values())
