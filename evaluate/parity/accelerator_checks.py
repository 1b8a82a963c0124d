"""Runs all checks of training on a GPU, prints a table, and exits with 1 if any check fails.

python evaluate/parity/accelerator_checks.py --data_dir=data --output_dir=checks

- `parity`: each network's output and gradient agree with the CPU's.
- `learning`: `vpjax train` lowers the loss of each `_paper` config, at a small batch.
- `speed`: a step is timed against PyTorch's. A speed-up under the target is reported, and is no failure.

Each check is a process. They compile concurrently, and the steps are timed one at a time after all others have ended.
`--output_dir` receives each check's log, `curves.json` and `curves.svg`.
"""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from absl import app, flags
from matplotlib.figure import Figure

_EVALUATE_DIRECTORY = Path(__file__).parents[1]
# Each config's overrides for a short run. WGAN-QC's own rate is meant for half a million steps.
SMALL_BATCHES = {
    "hifigan_paper": ["batch_size=2"],
    "conformer_paper": ["batch_seconds=20", "buckets=1", "optimizer.rate=3e-4"],
    "ecapa_paper": ["batch_size=8"],
    "fastspeech2_paper": ["batch_size=4", "crop_seconds=4"],
    "cbhg_paper": ["batch_size=4"],
    "acoustic_paper": ["batch_size=4"],
    "xvector_paper": ["batch_size=8"],
    "f0_paper": ["batch_size=8"],
    "wgan_qc_paper": ["batch_size=16", "optimizer.rate=1e-3"],
}
_SPEED_CONFIGS = ["hifigan_paper", "conformer_paper", "ecapa_paper", "fastspeech2_paper", "xvector_paper"]
_PARITY_NETWORKS = [
    *("conformer_phones", "discriminators", "hifigan_paper", "ecapa", "fastspeech2", "cbhg", "acoustic", "xvector"),
    *("f0", "wgan_qc", "aligner", "hifigan", "wav2vec2", "kokoro", "parakeet"),
]
_MAX_LOSS_RATIO = 0.8  # of the mean loss in the last tenth of a run to that in the first
_POLL_SECONDS = 0.2
_MAX_SUMMARY_LENGTH = 160

_DATA_DIR = flags.DEFINE_string("data_dir", None, "A few prepared utterances, with transcripts.", required=True)
_OUTPUT_DIR = flags.DEFINE_string("output_dir", None, "The directory for the logs and the curves.", required=True)
_PARITY = flags.DEFINE_list("parity", _PARITY_NETWORKS, "The networks to compare with the CPU.")
_LEARNING = flags.DEFINE_list("learning", list(SMALL_BATCHES), "The configs to train.")
_SPEED = flags.DEFINE_list("speed", _SPEED_CONFIGS, "The configs to time.")
_STEPS = flags.DEFINE_integer("steps", 200, "The length of each training run.", lower_bound=2)
_SCALE = flags.DEFINE_integer("scale", 8, "The `--scale` of evaluate/benchmarks/training.py.")
_PROCESSES = flags.DEFINE_integer("processes", len(os.sched_getaffinity(0)), "The number of concurrent checks.")
_TIMEOUT = flags.DEFINE_integer("timeout", 3600, "Seconds for everything that precedes the timing.")
_TRACE = flags.DEFINE_bool("trace", False, "Also write a JAX trace of each timed step.")


@dataclasses.dataclass
class Check:
    """One check's process, and its outcome.

    Attributes:
        kind: `parity`, `learning` or `speed`.
        name: The network or config.
        arguments: The arguments of the Python interpreter.
        status: `passed`, `failed`, `timeout` or `not run`.
        summary: One line about the result.
        seconds: The time that the process ran for, without the timing.
        process: The process, once it has started.
    """

    kind: str
    name: str
    arguments: list[str | Path]
    status: str = "not run"
    summary: str = ""
    seconds: float = 0.0
    process: subprocess.Popen | None = None

    @property
    def log_path(self) -> Path:
        """The file that receives the process's stdout and stderr."""
        return Path(_OUTPUT_DIR.value) / f"{self.kind}-{self.name}.log"

    def run_until_idle(self, deadline: float) -> None:
        """Runs the process until it ends or waits to be timed, or until `time.monotonic()` reaches `deadline`."""
        start_time = time.monotonic()
        if start_time > deadline:
            return
        environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "PYTHONUNBUFFERED": "1"}
        if self.kind != "speed":
            environment["XLA_PYTHON_CLIENT_ALLOCATOR"] = "platform"  # is slower, but returns memory to the others
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, *self.arguments], stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment
            )
        while self.process.poll() is None and time.monotonic() < deadline and not self.is_waiting():
            time.sleep(_POLL_SECONDS)
        self.seconds = time.monotonic() - start_time
        if not self.is_waiting():
            self.finish(timeout=0)

    def is_waiting(self) -> bool:
        """Returns whether the process has compiled its steps, and waits to time them."""
        return self.kind == "speed" and self.process is not None and "Press Enter" in self.log_path.read_text()

    def finish(self, timeout: float) -> None:
        """Closes the process's stdin, waits up to `timeout` seconds for it to end, and records the outcome."""
        self.process.stdin.close()
        try:
            self.status = "failed" if self.process.wait(timeout) else "passed"
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
            self.status = "timeout"
        lines = self.log_path.read_text(errors="replace").splitlines() or [""]
        summaries = [line.removeprefix("Result: ") for line in lines if line.startswith("Result: ")]
        self.summary = (summaries or lines)[-1][:_MAX_SUMMARY_LENGTH]


def build_checks(run_directory: Path) -> list[Check]:
    """Returns the checks that the flags select, slowest first. The training runs write below `run_directory`."""
    data_flag = f"--data_dir={_DATA_DIR.value}"
    checks = []
    for name in _SPEED.value:
        options = [data_flag, f"--models={name}", f"--scale={_SCALE.value}", "--wait"]
        if _TRACE.value:
            options.append(f"--trace_dir={_OUTPUT_DIR.value}/traces")
        checks.append(Check("speed", name, [_EVALUATE_DIRECTORY / "benchmarks/training.py", *options]))
    for name in _LEARNING.value:
        overrides = [
            *SMALL_BATCHES[name],
            f"steps={_STEPS.value}",
            f"optimizer.warmup_steps={_STEPS.value // 10}",
            f"checkpoint_every={_STEPS.value}",
            "log_every=1",
            "data.validation_speakers=0",
            f"data.cache_dir={run_directory / 'features' / name}",
        ]
        options = [data_flag, f"--config={name}", f"--workdir={run_directory / name}"]
        options += [f"--set={override}" for override in overrides]
        checks.append(Check("learning", name, ["-m", "vpjax", "train", *options]))
    for name in _PARITY.value:
        checks.append(Check("parity", name, [_EVALUATE_DIRECTORY / "parity/accelerator.py", f"--models={name}"]))
    return checks


def read_metrics(workdir: Path) -> list[dict[str, float]]:
    """Returns the complete rows of the `metrics.jsonl` in `workdir`, if there is one."""
    path = workdir / "metrics.jsonl"
    lines = path.read_text().splitlines(keepends=True) if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("\n")]


def assess_learning(check: Check, losses: list[float]) -> None:
    """Fails `check`, whose run has ended normally, unless its `losses` have fallen."""
    window = max(len(losses) // 10, 1)
    first_loss = np.mean(losses[:window])
    last_loss = np.mean(losses[-window:])
    check.summary = f"loss {first_loss:.3g} to {last_loss:.3g} in {len(losses)} steps"
    if not last_loss <= _MAX_LOSS_RATIO * first_loss:
        check.status = "failed"


def plot_curves(losses_by_config: dict[str, list[float]], path: Path) -> None:
    """Saves one panel for each config, with its loss at each step, to `path`."""
    row_count = -(-len(losses_by_config) // 3)
    figure = Figure((9, 2.1 * row_count), layout="constrained")
    for index, (name, losses) in enumerate(losses_by_config.items(), start=1):
        axes = figure.add_subplot(row_count, 3, index, title=name)
        axes.plot(range(1, len(losses) + 1), losses, linewidth=1)
        axes.set_ylim(bottom=0)
    figure.supxlabel("step")
    figure.supylabel("training loss")
    figure.savefig(path)


def main(_: list[str]) -> int:
    """Runs the checks, and returns the exit code."""
    output_directory = Path(_OUTPUT_DIR.value)
    output_directory.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + _TIMEOUT.value
    with tempfile.TemporaryDirectory() as run_directory:
        checks = build_checks(Path(run_directory))
        with ThreadPoolExecutor(_PROCESSES.value) as executor:
            list(executor.map(lambda check: check.run_until_idle(deadline), checks))
        metrics = {name: rows for name in _LEARNING.value if (rows := read_metrics(Path(run_directory) / name))}

    losses_by_config = {name: [row["loss"] for row in rows] for name, rows in metrics.items()}
    (output_directory / "curves.json").write_text(json.dumps(metrics))
    if losses_by_config:
        plot_curves(losses_by_config, output_directory / "curves.svg")
    for check in checks:
        if check.is_waiting():
            check.finish(_TIMEOUT.value)
        if check.kind == "learning" and check.status == "passed":
            assess_learning(check, losses_by_config[check.name])
        print(f"{check.kind:<9}{check.name:<18}{check.status:<8}{check.seconds:4.0f} s  {check.summary}", flush=True)
    return int(any(check.status != "passed" for check in checks))


if __name__ == "__main__":
    app.run(main)
