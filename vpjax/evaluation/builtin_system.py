"""Evaluates one of vpjax's own systems, selected by a config."""

import functools
import os
import warnings
from pathlib import Path
from typing import Any

import jax

from vpjax.api import Anonymizer
from vpjax.audio.decode import AudioSource
from vpjax.batch.report import Report
from vpjax.checkpoints import exports
from vpjax.config.system import Level, load_config, serialize_config
from vpjax.errors import WeakSystem
from vpjax.evaluation.challenge_directory import DEFAULT_SUFFIX, ChallengeDirectoryWriter, check_ids_name_files
from vpjax.evaluation.datasets import Dataset, get_original_audio
from vpjax.evaluation.kaldi_export import write_kaldi_directory
from vpjax.evaluation.systems_under_test import AnonymizedSpeech
from vpjax.pseudo_speakers.key import Key
from vpjax.runtime import cache, distributed
from vpjax.utils import files, path_checks

# The challenge requires every word, and each of its utterances has one speaker.
_VERBATIM_OVERRIDES = ("redact=none", "redaction.terms=[]", "redaction.allow=[]", "diarize=none")

_Outcome = tuple[str, str]  # the output's relative path, or "" if the input was refused, and the cause


class BuiltinSystem:
    """Anonymizes each set as a resumable batch job, with one shard for each host. It implements `SystemUnderTest`.

    Args:
        config: A bundled config's name, or the path of a YAML file.
        options: Further keyword arguments of `Anonymizer`.
        seed: Determines the key, and so the pseudo-speakers.
        suffix: The suffix of the anonymized sets' names, or None for `_anon`.
        progress: Whether to show progress bars.
    """

    def __init__(
        self, config: str | os.PathLike[str], options: dict[str, Any], seed: int, suffix: str | None, progress: bool
    ) -> None:
        files.parse_local_path(config)
        self._config = config
        self._options = options
        if hasattr(load_config(config, options.get("overrides", ())), "redact"):
            self._options = options | {"overrides": [*_VERBATIM_OVERRIDES, *options.get("overrides", ())]}
        self._key = Key.from_seed(seed)
        self.suffix = suffix or DEFAULT_SUFFIX
        self._progress = progress
        self._get_anonymizer = functools.cache(self._create_anonymizer)

        system_config = self._get_anonymizer(None, None).config
        self.level: Level = system_config.level
        self.description = {
            "config": serialize_config(system_config),
            "seed": seed,
            "shipped_weights": exports.compute_model_sha256s(system_config.models),
            "code": cache.compute_fingerprint(),  # another release may produce other audio
        }
        name_parts = [Path(config).stem]
        if keep := getattr(system_config, "keep", None):
            name_parts.append(keep)
        if self.level == "speaker":
            name_parts.append("speaker")
        self.name = " ".join(name_parts)

    def has_dataset(self, dataset: Dataset) -> bool:
        """Returns True, since the system anonymizes any `dataset`."""
        return True

    def check_dataset(self, dataset: Dataset) -> list[AudioSource]:
        """Checks that the ids of `dataset` can name its outputs. The system reads no further audio."""
        check_ids_name_files(dataset)
        return []

    def anonymize_dataset(self, dataset: Dataset, system_directory: Path, is_training: bool) -> AnonymizedSpeech:
        """Anonymizes `dataset` into `system_directory`, at utterance level if `is_training`."""
        key_path = system_directory / "key"
        input_directory = dataset.kaldi_directory or system_directory / "lists" / dataset.name

        def write_inputs() -> None:
            self._key.save(key_path)
            if dataset.kaldi_directory is None:
                write_kaldi_directory(input_directory, get_original_audio(dataset.utterances))

        distributed.run_on_primary_host(f"listing {dataset.name} for {system_directory.name}", write_inputs)
        path_checks.wait_until_visible(lambda: path_checks.exists(key_path))
        anonymizer = self._get_anonymizer("utterance" if is_training else self.level, key_path)

        # A job lists only what it anonymized and accepts no other files, so the complete set is a separate directory.
        writer = ChallengeDirectoryWriter(dataset, system_directory, self.suffix, anonymizer.config.sample_rate)
        job_output_directory = system_directory.absolute() / "job_outputs" / writer.directory.name
        report = anonymizer.files(
            input_directory,
            job_output_directory,
            scope=dataset.name,
            keep_names=True,
            shard=f"{jax.process_index()}/{jax.process_count()}",
            private_dir=system_directory / "jobs" / writer.directory.name,
            progress=self._progress,
        )
        outcomes: dict[str, _Outcome] = {}
        for shard_outcomes in distributed.gather_from_hosts(f"anonymizing {dataset.name}", _get_outcomes(report)):
            outcomes |= shard_outcomes
        paths, refusals = distributed.run_on_primary_host(
            f"writing {dataset.name}", lambda: _write_dataset(writer, dataset, job_output_directory, outcomes)
        )
        return AnonymizedSpeech(
            {utterance: AudioSource(Path(paths[utterance.id])) for utterance in dataset.utterances},
            {utterance: refusals[utterance.id] for utterance in dataset.utterances if utterance.id in refusals},
        )

    def _create_anonymizer(self, level: Level | None, key_path: Path | None) -> Anonymizer:
        options: dict[str, Any] = self._options | ({"level": level} if level else {})
        with warnings.catch_warnings(action="ignore", category=WeakSystem):  # its privacy is about to be measured
            return Anonymizer(self._config, key_file=key_path, **options)


def _get_outcomes(report: Report) -> dict[str, _Outcome]:
    """Returns the outcome of each input in a shard's `report`, by utterance id."""
    input_rows = [row for row in report.rows if row.status not in ("skipped", "earlier", "stray")]
    return {row.name: ("" if row.status == "failed" else row.output, row.cause) for row in input_rows}


def _write_dataset(
    writer: ChallengeDirectoryWriter, dataset: Dataset, job_output_directory: Path, outcomes: dict[str, _Outcome]
) -> tuple[dict[str, str], dict[str, str]]:
    """Writes the complete set. Returns the path of each utterance's audio, and each refusal's cause, by id."""
    for utterance in dataset.utterances:
        output, cause = outcomes[utterance.id]
        if output:
            path = job_output_directory / output
            path_checks.wait_until_visible(functools.partial(path_checks.exists, path))  # another host's file
            writer.add_file(utterance, path)
        else:
            writer.add_refusal(utterance, cause)
    speech = writer.finish_directory()
    paths = {utterance.id: str(audio.path) for utterance, audio in speech.audio.items()}
    return paths, {utterance.id: cause for utterance, cause in speech.refusals.items()}
