"""Evaluates the anonymized sets that any other tool wrote."""

import collections
import functools
from collections.abc import Sequence
from pathlib import Path

from vpjax.audio.decode import AudioSource
from vpjax.data import kaldi
from vpjax.data.discovery import AUDIO_SUFFIXES, walk_files
from vpjax.errors import UsageError
from vpjax.evaluation.datasets import AudioByUtterance, Dataset, get_corpus_name, to_kaldi_id
from vpjax.evaluation.systems_under_test import AnonymizedSpeech
from vpjax.utils import path_checks


class PrecomputedOutputs:
    """Looks up each utterance's anonymized audio in a directory. It implements `SystemUnderTest`.

    Args:
        root: Holds a subdirectory `<set name><suffix>` for each set.
        suffix: The suffix of those subdirectories, or None to infer it.
        datasets: The original enrolment and trial sets.
    """

    level = None

    def __init__(self, root: Path, suffix: str | None, datasets: Sequence[Dataset]) -> None:
        if not path_checks.is_dir(root):
            raise UsageError(f"The anonymized directory {root} does not exist.")
        self.root = root
        self.suffix = _infer_suffix(root, datasets[0]) if suffix is None else suffix
        self._get_audio = functools.cache(self.locate_audio)
        self.name = self.suffix.strip("_-") or root.resolve().name
        self.description = {"anonymized": str(root.resolve()), "suffix": self.suffix}

    def has_dataset(self, dataset: Dataset) -> bool:
        """Returns whether there is a directory for `dataset`."""
        return path_checks.is_dir(self._find_directory(dataset))

    def check_dataset(self, dataset: Dataset) -> list[AudioSource]:
        """Returns the anonymized audio of `dataset`, or raises a `UsageError` if some is missing."""
        return list(self._get_audio(dataset).values())

    def anonymize_dataset(self, dataset: Dataset, system_directory: Path, is_training: bool) -> AnonymizedSpeech:
        """Returns the existing audio of `dataset`, and so needs neither `system_directory` nor `is_training`."""
        return AnonymizedSpeech(self._get_audio(dataset))

    def locate_audio(self, dataset: Dataset) -> AudioByUtterance:
        """Finds the anonymized audio of every utterance of `dataset`, or raises a `UsageError`."""
        directory = self._find_directory(dataset)
        if not path_checks.is_dir(directory):
            raise UsageError(f"{directory} is missing: it must hold the anonymized {dataset.name}.")
        # Files take precedence over wav.scp, which points elsewhere once the directory is copied or moved.
        audio_by_id = _match_audio_files(directory, dataset) or _read_listed_audio(directory, dataset)
        missing_ids = [utterance.id for utterance in dataset.utterances if utterance.id not in audio_by_id]
        if missing_ids:
            raise UsageError(
                f"{directory} lacks {len(missing_ids)} utterance(s) of {dataset.name}, such as {missing_ids[0]}."
            )
        return {utterance: audio_by_id[utterance.id] for utterance in dataset.utterances}

    def _find_directory(self, dataset: Dataset) -> Path:
        set_directory = self.root / f"{dataset.name}{self.suffix}"
        if path_checks.is_dir(set_directory) or dataset.corpus_directory is None:
            return set_directory
        corpus_name = get_corpus_name(dataset.corpus_directory)
        if dataset.name == corpus_name:
            return set_directory
        # A set that was selected from a corpus may be anonymized as that whole corpus.
        corpus_directory = self.root / f"{corpus_name}{self.suffix}"
        return corpus_directory if path_checks.is_dir(corpus_directory) else self.root


def _infer_suffix(root: Path, dataset: Dataset) -> str:
    """Returns the suffix that the anonymized version of `dataset`, or of its corpus, has in `root`."""
    names = [dataset.name]
    if dataset.corpus_directory:
        names.append(get_corpus_name(dataset.corpus_directory))
    directories = [
        path
        for path in sorted(root.iterdir())
        if path_checks.is_dir(path) and path.suffix != ".private" and not _is_original(path, dataset)
    ]
    for name in names:
        matches = [directory.name for directory in directories if directory.name.startswith(name)]
        if name in matches:
            return ""
        if len(matches) > 1:
            raise UsageError(f"{root} holds {' and '.join(matches)}. Choose one with --suffix.")
        if matches:
            return matches[0].removeprefix(name)
    return ""


def _is_original(directory: Path, dataset: Dataset) -> bool:
    original_directories = (dataset.kaldi_directory, dataset.corpus_directory)
    return any(directory.samefile(original) for original in original_directories if original)


def _match_audio_files(directory: Path, dataset: Dataset) -> dict[str, AudioSource]:
    """Matches the utterance ids of `dataset` to the audio files below `directory`, by path or else by file name."""
    paths_by_relative_id = collections.defaultdict(list)
    paths_by_name_id = collections.defaultdict(list)
    for path in walk_files(directory):
        if path.suffix.lower() in AUDIO_SUFFIXES:
            paths_by_relative_id[to_kaldi_id(path.relative_to(directory).as_posix())].append(path)
            paths_by_name_id[to_kaldi_id(path.name)].append(path)
    audio_by_id = {}
    for utterance_id in dataset.utterances_by_id:
        paths = paths_by_relative_id.get(utterance_id) or paths_by_name_id.get(utterance_id, [])
        if len(paths) > 1:
            raise UsageError(f"Both {paths[0]} and {paths[1]} could be the anonymized {utterance_id}. Remove one.")
        if paths:
            audio_by_id[utterance_id] = AudioSource(paths[0])
    return audio_by_id


def _read_listed_audio(directory: Path, dataset: Dataset) -> dict[str, AudioSource]:
    """Returns the existing audio that the wav.scp in `directory` lists, by utterance id."""
    if not path_checks.is_file(directory / "wav.scp"):
        return {}
    excluded_paths = set()
    if not _is_original(directory, dataset):  # a list that was only copied names no anonymized audio
        excluded_paths = {utterance.audio.path.resolve() for utterance in dataset.utterances}
    return {
        utterance.id: utterance.audio
        for utterance in kaldi.read_directory(directory).utterances
        if utterance.audio.path.resolve() not in excluded_paths and path_checks.is_file(utterance.audio.path)
    }
