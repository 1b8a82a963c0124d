"""Provides `vpjax.evaluate`, which sets up one evaluation from its options."""

import json
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jax
from absl import logging

from vpjax.config.system import Keep, Level
from vpjax.errors import UsageError
from vpjax.evaluation.builtin_system import BuiltinSystem
from vpjax.evaluation.data import find_data
from vpjax.evaluation.embedders import Attacker
from vpjax.evaluation.evaluator import EvaluationOptions, Evaluator
from vpjax.evaluation.function_system import AnonymizeFunction, FunctionSystem
from vpjax.evaluation.precomputed_outputs import PrecomputedOutputs
from vpjax.evaluation.protocol import DEFAULT_PROTOCOL, load_protocol, split_overrides
from vpjax.evaluation.results import serialize_results
from vpjax.evaluation.systems_under_test import SystemUnderTest
from vpjax.evaluation.workdir import lock_workdir
from vpjax.runtime import distributed
from vpjax.utils import files, messages

PathLike = str | os.PathLike[str]
_MAX_SEED = 2**31 - 1


def evaluate(
    data: PathLike | Sequence[PathLike],
    workdir: PathLike,
    *,
    config: PathLike | AnonymizeFunction | None = None,
    anonymized: PathLike | None = None,
    keep: Keep | None = None,
    level: Level | None = None,
    protocol: PathLike | int = DEFAULT_PROTOCOL,
    train: PathLike | None = None,
    attackers: Iterable[PathLike | Attacker] = (),
    asr: PathLike | None = None,
    suffix: str | None = None,
    name: str | None = None,
    seed: int = 0,
    overrides: Iterable[str] = (),
    weights_dir: PathLike | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Measures the privacy and utility of an anonymization system, as `vpjax evaluate` does.

    On several hosts, call `jax.distributed.initialize`, then this on each.

    Args:
        data: One or more of: a prefix such as `data/libri_dev`, a directory of such sets, or a corpus with speakers.
        workdir: The directory for the results, the report and the caches.
        config: The system: a bundled config's name, the path of a YAML file, a transform as `package.module:Name`, or
            `function(samples, sample_rate)`. The function maps float32 samples of shape [samples] at 16 kHz to samples
            at the same rate.
        anonymized: Instead of `config`, the directory in which another tool wrote the anonymized sets.
        keep: What a cascade passes on from the source: `words`, `timing` or `prosody`.
        level: A pseudo-speaker for each `utterance` or for each `speaker`. The default is the protocol's.
        protocol: 2022, 2024, 2026, `quick`, or the path of a YAML file.
        train: The attackers' training corpus. The default is a training set beside the data.
        attackers: Speaker models in addition to the protocol's: names, paths, `package.module:Name` references, or
            objects whose `embed(waveforms)` maps N waveforms at 16 kHz to an array of shape [N, size].
        asr: The ASR model for the WER: `wav2vec2` (the default), `whisper-base`, `whisper-small` or an export.
        suffix: The suffix of the anonymized sets' names.
        name: What the report calls the system.
        seed: Determines the pseudo-speakers, the generated trials and the attackers' training.
        overrides: Changes of the form `a.b=c` to the config, or `protocol.a.b=c` to the protocol.
        weights_dir: A directory to read public weights from, instead of Hugging Face.
        progress: Whether to show progress bars, status messages and warnings on stderr.

    Returns:
        The contents of `results.json`.

    Raises:
        UsageError: An option, a list or an audio file is invalid. Inputs are checked before anything is anonymized.
    """
    protocol_overrides, system_overrides = split_overrides(overrides)
    if asr is not None:
        protocol_overrides.insert(0, f"recognizer.model={json.dumps(os.fspath(asr), ensure_ascii=False)}")
    if (config is None) == (anonymized is None):
        raise UsageError("Pass either --config, for a system to run, or --anonymized, for another tool's output.")
    _validate_config_type(config)
    if anonymized is not None or callable(config):
        _check_no_config_options("--anonymized" if anonymized else "a function", keep, level, system_overrides)
    if callable(config) and jax.process_count() > 1:
        raise UsageError(
            f"A function can be evaluated in 1 process, not {jax.process_count()}. "
            'Wrap it in a WaveformTransform, and pass config="package.module:Name".'
        )
    if not 0 <= seed <= _MAX_SEED:
        raise UsageError(f"The seed must be from 0 to {_MAX_SEED}, not {seed}.")
    if suffix and not re.fullmatch(r"[\w.+-]+", suffix):
        raise UsageError(f"The suffix {suffix!r} may hold only letters, digits and `_-+.`.")

    data_paths = [files.parse_local_path(path) for path in ([data] if isinstance(data, str | os.PathLike) else data)]
    if not data_paths:
        raise UsageError(f"data must name at least one set or corpus, got {data!r}.")
    anonymized_path = _to_optional_path(anonymized)
    options = EvaluationOptions(
        workdir=files.parse_local_path(workdir),
        protocol_name=Path(str(protocol)).stem,
        system_name=name,
        extra_attackers=_validate_attackers(attackers),
        seed=seed,
        weights_dir=_to_optional_path(weights_dir),
        progress=progress,
    )
    with messages.show_log_messages(progress):
        evaluation_protocol = load_protocol(str(protocol), protocol_overrides)
        evaluation_data = find_data(data_paths, _to_optional_path(train), evaluation_protocol, seed)
        evaluation_data.check_outside_corpora(options.workdir / "systems")

        system: SystemUnderTest
        if anonymized_path:
            evaluation_data.check_outside_corpora(anonymized_path)
            system = PrecomputedOutputs(anonymized_path, suffix, evaluation_data.asv_sets)
        elif callable(config):
            system = FunctionSystem(config, name, suffix, progress)
        else:
            anonymizer_options = {
                "keep": keep,
                "level": level,
                "weights_dir": weights_dir,
                "overrides": [f"level={evaluation_protocol.level}", *system_overrides],
            }
            system = BuiltinSystem(str(config), anonymizer_options, seed, suffix, progress)

        with lock_workdir(options.workdir):
            if jax.process_count() > 1 and distributed.is_primary_host():
                logging.info("Evaluating on %s", distributed.describe_devices())
            results = Evaluator(evaluation_data, system, evaluation_protocol, options).run_evaluation()
    return json.loads(serialize_results(results))


def _to_optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else files.parse_local_path(path)


def _validate_config_type(config: object) -> None:
    """Refuses a transform or its class, which would be taken for a config's name or for a function."""
    is_transform = hasattr(config, "analyze_recordings")
    if is_transform or not (config is None or isinstance(config, str | os.PathLike) or callable(config)):
        kind = f"the class {config.__name__}" if isinstance(config, type) else f"an instance of {type(config).__name__}"
        raise UsageError(
            f"config must be a bundled config's name, a YAML file or function(samples, sample_rate), got {kind}. "
            'To evaluate a transform, name its class: config="package.module:Name".'
        )


def _check_no_config_options(system_kind: str, keep: Keep | None, level: Level | None, overrides: list[str]) -> None:
    if keep:
        raise UsageError(f"With {system_kind}, there is no --keep; got {keep!r}.")
    if level:
        raise UsageError(f"With {system_kind}, there is no --level; got {level!r}.")
    if overrides:
        raise UsageError(f"With {system_kind}, each --set must start with `protocol.`; got {overrides[0]!r}.")


def _validate_attackers(attackers: Iterable[PathLike | Attacker]) -> list[PathLike | Attacker]:
    """Returns `attackers` as a list, and refuses a URL. A single attacker need not be in a list."""
    if isinstance(attackers, str | os.PathLike | Attacker):
        attackers = [attackers]
    models = list(attackers)
    for model in models:
        if isinstance(model, str | os.PathLike):
            files.parse_local_path(model)
    return models
