"""Trains a model on the anonymized training set, with the loop of `vpjax train`.

The training modules are imported on first use, so an evaluation that retrains nothing runs without ArrayRecord.
"""

import dataclasses
import importlib
import json
import math
import os
import sys
from pathlib import Path
from typing import Literal

from vpjax.checkpoints import exports
from vpjax.config import loader
from vpjax.errors import AudioError, UsageError
from vpjax.evaluation.datasets import AudioByUtterance
from vpjax.evaluation.extractors import FeatureExtractors
from vpjax.evaluation.kaldi_export import write_kaldi_directory
from vpjax.runtime import cache
from vpjax.utils import path_checks


def check_training_config(config: str, task: Literal["speaker", "recognizer"]) -> None:
    """Raises a `UsageError` unless this platform can train, and `config` trains a model for `task`."""
    try:
        importlib.import_module("array_record.python.array_record_module")
    except ImportError:
        setting = "attackers.trained=[]" if task == "speaker" else "recognizer.train=null"
        raise UsageError(
            f"Training {config} needs ArrayRecord, which is not installed on this platform ({sys.platform}) and has no "
            f"Windows build. Run on Linux, macOS or WSL, or pass --set=protocol.{setting} to evaluate without it."
        ) from None
    from vpjax.training.tasks import load_config

    train_config = load_config(config)
    if train_config.task != task or getattr(train_config, "units", "characters") != "characters":
        model_kind = "speaker model" if task == "speaker" else "recognizer of text"
        raise UsageError(f"{config} doesn't train a {model_kind}.")
    if train_config.init:
        exports.compute_model_sha256(train_config.init)  # raises if the initial weights are missing


@dataclasses.dataclass(frozen=True)
class Retrainer:
    """Trains models on anonymized speech, and reuses those that an earlier run trained.

    Attributes:
        training_audio: The anonymized audio of each training utterance.
        extractors: Provides the audio's hashes, the precision and the directory of public weights.
        cache_directory: Holds the prepared data and the training runs.
        seed: The training seed.
        progress: Whether to show progress bars.
    """

    training_audio: AudioByUtterance
    extractors: FeatureExtractors
    cache_directory: Path
    seed: int
    progress: bool

    def train_model(self, config: str, epochs: float | None = None) -> tuple[Path, dict[str, float]]:
        """Trains a model, or resumes its training.

        Args:
            config: A bundled training config's name, or the path of a YAML file.
            epochs: The passes over the data for a speaker model, or None for the config's number of steps.

        Returns:
            The path of the exported model, and the last metrics of its training.
        """
        from vpjax.training.run import train
        from vpjax.training.tasks import load_config
        from vpjax.training.tasks.speaker import SpeakerTrainConfig

        data_directory, training_seconds = self._prepare_data()
        overrides = [f"seed={self.seed}", f"precision={self.extractors.hardware.precision}"]
        train_config = load_config(config, overrides)
        if epochs and isinstance(train_config, SpeakerTrainConfig):
            seconds_per_step = train_config.batch_size * train_config.crop_seconds
            overrides.append(f"steps={math.ceil(epochs * training_seconds / seconds_per_step)}")
            train_config = load_config(config, overrides)

        init_digest = exports.compute_model_sha256(train_config.init) if train_config.init else None
        fingerprint = cache.compute_fingerprint(loader.to_json_dict(train_config), init_digest)
        run_directory = data_directory.with_name(f"{Path(config).stem}-{fingerprint[:16]}")
        if weights_dir := self.extractors.weights_dir:
            overrides.append(f"weights_dir={json.dumps(str(weights_dir), ensure_ascii=False)}")

        export_path = run_directory / exports.FILE_NAME
        if not path_checks.exists(export_path):
            result = train(config, data_directory, run_directory, overrides=overrides, progress=self.progress)
            if result.signal:
                os.kill(os.getpid(), result.signal)  # the training loop deferred it in order to save a checkpoint
                raise KeyboardInterrupt
        metric_lines = (run_directory / "metrics.jsonl").read_bytes().splitlines()
        return export_path, json.loads(metric_lines[-1])

    def _prepare_data(self) -> tuple[Path, float]:
        """Returns the directory of the prepared training data, and its duration in seconds."""
        from vpjax.data.prepare import prepare

        key_fields = [
            (
                utterance.id,
                utterance.speaker,
                utterance.sex,
                utterance.text,
                self.extractors.cache.compute_audio_key(audio),
            )
            for utterance, audio in self.training_audio.items()
        ]
        directory = self.cache_directory / "training" / cache.compute_fingerprint(key_fields)[:16]
        write_kaldi_directory(directory / "lists", self.training_audio)
        [result] = prepare("kaldi", directory / "lists", directory / "data", name="anonymized", progress=self.progress)
        if result.failed:
            raise AudioError(result.failed[0])
        return directory / "data", result.hours * 3600
