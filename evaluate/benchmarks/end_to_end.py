"""Times `vpjax anonymize` and its baseline side by side, as whole processes on the same files.

python evaluate/benchmarks/end_to_end.py --input=DIR --seconds=600

A short trial finds the baseline's fastest settings. vpjax's first run has an empty cache and the default flags, so it
compiles all that the later runs need. The baseline neither diarizes nor redacts.
"""

import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from absl import app, flags
from process_stats import measure_process
from timing import measure_seconds

from vpjax.audio.decode import AudioSource
from vpjax.data.discovery import find_corpus
from vpjax.pseudo_speakers.gaussian import GaussianSampler
from vpjax.pseudo_speakers.key import Key
from vpjax.pseudo_speakers.types import KeyedRandom

_INPUT = flags.DEFINE_string("input", None, "A directory or Kaldi directory of 16 kHz mono speech.", required=True)
_SECONDS = flags.DEFINE_float("seconds", 600, "The total duration of the files to use.")
_PEER_FLAGS = flags.DEFINE_list("peer_flags", [], "Flags for baseline_cascade.py, which override the trial's.")
_TRIAL = flags.DEFINE_string("trial", None, "A JSON file for the trial's result. If it exists, the trial is skipped.")
_COLD = flags.DEFINE_bool("cold", True, "Whether to also time a first run, with an empty cache.")

_SINGLE_FILE_SECONDS = 5
_TRIAL_FILE_COUNT = 4
_VERBATIM_FLAGS = ("--redact=none", "--diarize=none")


def run_trial(sources: list[AudioSource], style_path: Path) -> dict[str, list[dict]]:
    """Returns the result of `baseline_trial.py` on the files of `sources`, or the one that `--trial` holds."""
    trial_path = Path(_TRIAL.value) if _TRIAL.value else style_path.with_name("trial.json")
    if not trial_path.exists():
        print("The baseline's settings:", flush=True)
        command = [sys.executable, str(Path(__file__).with_name("baseline_trial.py")), f"--style={style_path}"]
        command += [f"--file={source.path}" for source in sources]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
        trial_path.write_text(output.splitlines()[-1])
    return json.loads(trial_path.read_bytes())


def select_baseline_flags(trial: dict[str, list[dict]], input_seconds: float) -> list[str]:
    """Returns the flags of each stage's setting in `trial` that loads and processes `input_seconds` soonest."""

    def estimate_seconds(setting: dict) -> float:
        return setting["load_seconds"] + input_seconds * setting["real_time_factor"]

    return [flag for settings in trial.values() for flag in min(settings, key=estimate_seconds)["flags"]]


def compare_processes(
    sources: list[AudioSource], directory: Path, baseline_flags: list[str], with_first_run: bool
) -> dict[str, float]:
    """Runs each program once, and returns its seconds by the name of the run.

    Args:
        sources: The input files.
        directory: Holds `key`, `style.npy`, vpjax's cache and temporary files.
        baseline_flags: Flags for `baseline_cascade.py`.
        with_first_run: Whether vpjax's cache is empty, so that an extra run comes first.
    """
    input_directory = Path(tempfile.mkdtemp(dir=directory))
    for source in sources:
        shutil.copy(source.path, input_directory)
    vpjax_arguments = ["-m", "vpjax", "anonymize", f"--input={input_directory}", f"--key_file={directory / 'key'}"]
    baseline_arguments = [str(Path(__file__).with_name("baseline_cascade.py")), f"--input={input_directory}"]
    runs = {"first run, defaults": vpjax_arguments} if with_first_run else {}
    runs |= {
        "defaults": vpjax_arguments,
        "baseline": [*baseline_arguments, f"--style={directory / 'style.npy'}", *baseline_flags],
        " ".join(_VERBATIM_FLAGS): [*vpjax_arguments, *_VERBATIM_FLAGS],
    }
    environment = dict(os.environ)
    if _COLD.value:
        environment["VPJAX_CACHE"] = str(directory / "cache")
    return {
        name: measure_seconds(functools.partial(measure_process, name, arguments, directory / "output", environment))
        for name, arguments in runs.items()
    }


def main(_: list[str]) -> None:
    """Runs the comparison on a random sample of the files and on one of those, and prints the speed-ups."""
    utterances = find_corpus(Path(_INPUT.value)).utterances
    sources = [utterances[index].audio for index in np.random.default_rng(0).permutation(len(utterances))]
    durations = np.array([source.read_duration() for source in sources])
    durations = durations[: max(1, np.searchsorted(np.cumsum(durations), _SECONDS.value, side="right"))]
    typical_indices = np.abs(durations - _SINGLE_FILE_SECONDS).argsort()
    rows = []
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        speaker = GaussianSampler().sample_speaker(KeyedRandom(Key.from_file(directory / "key"), ("baseline",)))
        np.save(directory / "style.npy", speaker.embedding)
        trial = run_trial([sources[index] for index in typical_indices[:_TRIAL_FILE_COUNT]], directory / "style.npy")

        for indices in (np.arange(len(durations)), typical_indices[:1]):
            input_seconds = durations[indices].sum()
            label = f"{len(indices)} file(s), {input_seconds:.0f} s"
            baseline_flags = [*select_baseline_flags(trial, input_seconds), *_PEER_FLAGS.value]
            print(f"{label}; the baseline has {' '.join(baseline_flags)}", flush=True)
            with_first_run = _COLD.value and not rows
            times = compare_processes([sources[index] for index in indices], directory, baseline_flags, with_first_run)
            baseline_seconds = times.pop("baseline")
            for name, seconds in times.items():
                speedup = baseline_seconds / seconds
                rows.append(f"| {label} | {name} | {seconds:.1f} | {baseline_seconds:.1f} | {speedup:.2f}x |")
    print("\n| input | vpjax's run | vpjax, s | baseline, s | speed-up |\n|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    app.run(main)
