"""Compares the cost of training's input with release 0.1.0's: loading crops, and starting on a large index.

git worktree add ../released 84b0f10
python evaluate/benchmarks/training_input.py --baseline=../released --source=LibriSpeech --split=train-clean-100

Each version prepares the corpus itself, and each measurement runs in a new process. No network is run.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags

from vpjax.data import prepared_dataset, records

_BASELINE = flags.DEFINE_string("baseline", None, "A checkout of commit 84b0f10.", required=True)
_SOURCE = flags.DEFINE_string("source", None, "A corpus in LibriSpeech's layout.", required=True)
_SPLIT = flags.DEFINE_string("split", "train", "The split of --source to read crops from.")
_CONFIG = flags.DEFINE_string("config", "ecapa_paper", "A speaker model's config.")
_OVERRIDES = flags.DEFINE_multi_string("set", [], "Changes this version's config, such as input.workers=2.")
_STEPS = flags.DEFINE_integer("steps", 40, "The number of batches in each round.")
_UTTERANCES = flags.DEFINE_integer("utterances", 1_000_000, "The size of the synthetic index.")
_ROUNDS = flags.DEFINE_integer("rounds", 3, "The number of times that each version is measured, alternately.")
_WORK_DIRECTORY = flags.DEFINE_string("work_dir", None, "Keeps the prepared data. By default, it is deleted.")

# VoxCeleb 2's proportions.
_UTTERANCES_PER_SPEAKER = 180
_UTTERANCES_PER_SESSION = 8
_MEAN_SECONDS = 8
_CHECKSUM_DIGITS_PER_SAMPLE = 4 / 8192


def run_probe(checkout: Path, *arguments: object) -> dict:
    """Runs `input_probe.py` with `arguments` on the package in `checkout`, and returns what it prints."""
    command = [sys.executable, str(Path(__file__).with_name("input_probe.py")), *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(checkout), "JAX_PLATFORMS": "cpu"}
    return json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)


def write_synthetic_indexes(baseline_data_dir: Path, data_dir: Path, utterance_count: int) -> None:
    """Writes one index of `utterance_count` records, without audio, in format 1 and in the current format."""
    rng = np.random.default_rng(0)
    sample_counts = (16000 * (4 + rng.exponential(_MEAN_SECONDS - 4, utterance_count))).astype(int).tolist()
    rows = []
    for index, sample_count in enumerate(sample_counts):
        speaker = f"id{index // _UTTERANCES_PER_SPEAKER:05}"
        session = f"{index // _UTTERANCES_PER_SESSION:011}"
        rows.append([f"{speaker}/{session}/{index % 100000:05}", speaker, "f", session, "", sample_count])
    checksums = "0" * (2 * round(sum(sample_counts) * _CHECKSUM_DIGITS_PER_SAMPLE / 2))
    manifest = {"entries": rows, "audio_offsets": [0] * utterance_count, "checksums": checksums}

    baseline_split, split = (path / "synthetic" / "train" / "1.0.0" for path in (baseline_data_dir, data_dir))
    baseline_split.mkdir(parents=True, exist_ok=True)
    split.mkdir(parents=True, exist_ok=True)
    index_fields = {"fingerprint": "synthetic", "failed": {}}
    (baseline_split / "index.json").write_text(json.dumps(index_fields | {"format": 1, "entries": rows}))
    (split / "index.json").write_text(json.dumps(index_fields | {"format": 2, "shards": ["absent"]}))
    (split / prepared_dataset.COLUMNS_FILE).write_bytes(records.serialize_columns([manifest]))


def compare_probes(command: str, variants: dict[str, tuple[Path, Path, list[str]]]) -> None:
    """Prints each figure's median for `variants`, which give a checkout, a data directory and overrides by label."""
    results: dict[str, list[dict]] = {label: [] for label in variants}
    for _ in range(_ROUNDS.value):
        for label, (checkout, data_dir, overrides) in variants.items():
            results[label].append(run_probe(checkout, command, data_dir, _CONFIG.value, _STEPS.value, *overrides))
    if len({result.pop("digest") for rounds in results.values() for result in rounds}) > 1:
        raise RuntimeError(f"The variants of {command} gave different batches.")
    baseline_rounds = next(iter(results.values()))
    for name in baseline_rounds[0]:
        print(f"{name}:")
        baseline_median = statistics.median(result[name] for result in baseline_rounds)
        for label, rounds in results.items():
            values = [result[name] for result in rounds]
            median = statistics.median(values)
            spread = f"{min(values):.5g} to {max(values):.5g}"
            print(f"  {label}: {median:.5g} ({spread}), {median / baseline_median:.2f}x", flush=True)


def main(_: list[str]) -> None:
    """Measures both versions, and this version on the baseline's data too."""
    baseline = Path(_BASELINE.value).resolve()
    current = Path(__file__).resolve().parents[2]
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(_WORK_DIRECTORY.value or temporary_directory)
        for command in ("crops", "start"):
            baseline_data_dir = work_directory / command / "baseline"
            data_dir = work_directory / command / "current"
            if command == "crops":
                run_probe(baseline, "prepare", baseline_data_dir, _SOURCE.value, _SPLIT.value)
                run_probe(current, "prepare", data_dir, _SOURCE.value, _SPLIT.value)
            else:
                write_synthetic_indexes(baseline_data_dir, data_dir, _UTTERANCES.value)
            variants = {
                "0.1.0": (baseline, baseline_data_dir, []),
                "this version": (current, data_dir, _OVERRIDES.value),
                "this version on format 1": (current, baseline_data_dir, _OVERRIDES.value),
            }
            compare_probes(command, variants)


if __name__ == "__main__":
    app.run(main)
