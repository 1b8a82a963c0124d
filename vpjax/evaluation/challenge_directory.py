"""Writes an anonymized set as the challenge's evaluator reads it: `wav/<id>.wav` and complete Kaldi lists."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np

from vpjax.audio import encode
from vpjax.audio.decode import AudioSource
from vpjax.audio.stream import AudioStream
from vpjax.data import kaldi
from vpjax.data.corpus import Utterance
from vpjax.errors import UsageError
from vpjax.evaluation.datasets import Dataset, read_duration
from vpjax.evaluation.kaldi_export import write_kaldi_directory
from vpjax.evaluation.systems_under_test import AnonymizedSpeech
from vpjax.utils import path_checks

DEFAULT_SUFFIX = "_anon"
_MIN_OUTPUT_SECONDS = 0.1  # the evaluation's models take nothing shorter
_MAX_ID_BYTES = 240  # leaves room for a suffix within the 255 bytes of a file name


def get_sets_directory(system_directory: Path) -> Path:
    """Returns the directory in `system_directory` that holds the anonymized sets."""
    return system_directory / "anonymized"


def check_ids_name_files(dataset: Dataset) -> None:
    """Raises a `UsageError` unless each utterance id of `dataset` can name a separate file on any file system."""
    ids_by_file_name: dict[str, str] = {}
    for utterance_id in dataset.utterances_by_id:
        if {"/", "\\"} & set(utterance_id):
            raise UsageError(f"In {dataset.name}, the id {utterance_id} has a slash, so it can't name a file.")
        if len(os.fsencode(utterance_id)) > _MAX_ID_BYTES:
            raise UsageError(f"In {dataset.name}, the id {utterance_id} is longer than {_MAX_ID_BYTES} bytes.")
        first_id = ids_by_file_name.setdefault(utterance_id.casefold(), utterance_id)
        if first_id != utterance_id:
            raise UsageError(f"In {dataset.name}, the ids {first_id} and {utterance_id} differ only in letter case.")


class ChallengeDirectoryWriter:
    """Writes one anonymized set. The challenge's evaluator exits on a missing id, so silence stands for a refusal.

    Args:
        dataset: The original set.
        system_directory: The system's directory. The set goes to `anonymized/<set name><suffix>` in it.
        suffix: The suffix of the set's name.
        sample_rate: The sample rate of the audio in Hz.

    Attributes:
        directory: The set's directory.
    """

    def __init__(self, dataset: Dataset, system_directory: Path, suffix: str, sample_rate: int) -> None:
        self.directory = get_sets_directory(system_directory.absolute()) / f"{dataset.name}{suffix}"
        self._dataset = dataset
        self._sample_rate = sample_rate
        self._durations: dict[str, float] = {}
        self._refusals: dict[Utterance, str] = {}

    def add_waveform(self, utterance: Utterance, waveform: np.ndarray) -> None:
        """Writes `waveform`, of shape [samples, channels] and within [-1, 1], as the output for `utterance`."""
        seconds = len(waveform) / self._sample_rate
        if self._accept_duration(utterance, seconds):
            sound = AudioStream.from_array(waveform, self._sample_rate)
            encode.write_audio(self._clear_path(utterance.id), sound, ".wav", seconds)

    def add_file(self, utterance: Utterance, source_path: Path) -> None:
        """Takes the WAV file `source_path` as the output for `utterance`, by a hard link where there are any."""
        if not self._accept_duration(utterance, AudioSource(source_path).read_duration()):
            return
        path = self._clear_path(utterance.id)
        try:
            os.link(source_path, path)
        except OSError as error:
            if error.errno == errno.ENOSPC:
                raise
            shutil.copy2(source_path, path)

    def add_refusal(self, utterance: Utterance, cause: str) -> None:
        """Records that the system refused `utterance` for `cause`, and writes silence of the original's duration."""
        self._refusals[utterance] = cause
        seconds = max(read_duration(utterance), 2 * _MIN_OUTPUT_SECONDS)
        self.add_waveform(utterance, np.zeros((round(seconds * self._sample_rate), 1), np.float32))

    def finish_directory(self) -> AnonymizedSpeech:
        """Writes the lists, and deletes the audio of utterances that only an earlier run's set had."""
        if path_checks.exists(self.directory / "utt2spk"):
            earlier_ids = kaldi.read_values(self.directory / "utt2spk").keys()
            for path in self.directory.glob("wav/*.wav"):
                if path.stem in earlier_ids and path.stem not in self._durations:
                    path.unlink()
        audio = {utterance: AudioSource(self._get_path(utterance.id)) for utterance in self._dataset.utterances}
        write_kaldi_directory(self.directory, audio, self._durations, self._dataset.extra_lists)
        return AnonymizedSpeech(audio, self._refusals)

    def _accept_duration(self, utterance: Utterance, seconds: float) -> bool:
        """Records the duration of an output, or a refusal if the output is too short to score."""
        if seconds < _MIN_OUTPUT_SECONDS:
            self.add_refusal(utterance, f"its output lasts {seconds:.3f} s, less than {_MIN_OUTPUT_SECONDS} s")
            return False
        self._durations[utterance.id] = seconds
        return True

    def _get_path(self, utterance_id: str) -> Path:
        return self.directory / "wav" / f"{utterance_id}.wav"

    def _clear_path(self, utterance_id: str) -> Path:
        """Returns the path for an output, with no file there. Writing to a hard link would change its source."""
        path = self._get_path(utterance_id)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        return path
