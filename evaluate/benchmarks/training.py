"""Times a training step of each full-size network against a PyTorch network of the same size, on the same batch.

python evaluate/benchmarks/training.py --data_dir=data

Both go from a batch in host memory to updated weights, without augmentation. Both use a GPU if there is one.
"""

import functools
import os
import statistics
import sys
from collections.abc import Sequence
from typing import NamedTuple

import jax
from absl import app, flags, logging
from timing import measure_seconds, select_fastest
from train_step import TrainStep

from vpjax import memory


class Benchmark(NamedTuple):
    """The config key that sets a model's batch size, its value for a few CPU cores, and other overrides."""

    batch_key: str
    batch_value: int
    overrides: Sequence[str] = ()


_TARGET_SPEEDUP = 2
_NO_AUGMENTATION = [
    "augmentation={speeds: [1.0], reverberation: 0, noise: 0, channel: 0, time_masks: 0, band_masks: 0}"
]
BENCHMARKS = {
    "xvector_paper": Benchmark("batch_size", 32, _NO_AUGMENTATION),
    "ecapa_paper": Benchmark("batch_size", 8, _NO_AUGMENTATION),
    "conformer_paper": Benchmark("batch_seconds", 32, [*_NO_AUGMENTATION, "buckets=1"]),
    "fastspeech2_paper": Benchmark("batch_size", 4),
    "hifigan_paper": Benchmark("batch_size", 2),
}

_DATA_DIR = flags.DEFINE_string("data_dir", None, "Prepared data with transcripts.", required=True)
_MODELS = flags.DEFINE_list("models", list(BENCHMARKS), "The configs to time.")
_SCALE = flags.DEFINE_integer("scale", 1, "Multiplies each batch size. 8 suits a large GPU.")
_ROUNDS = flags.DEFINE_integer("rounds", 9, "The number of timed steps for each implementation.")
_WAIT = flags.DEFINE_bool("wait", False, "After compiling, wait for a line on stdin before the timing.")
_TRACE_DIR = flags.DEFINE_string("trace_dir", None, "A directory for a JAX trace of one step of each config.")


def compare_step_times(config_name: str) -> None:
    """Prints the step times of the model `config_name` and of its baseline, and the time to load a batch."""
    import baseline_training

    benchmark = BENCHMARKS[config_name]
    batch_override = f"{benchmark.batch_key}={benchmark.batch_value * _SCALE.value}"
    train_step = TrainStep(config_name, _DATA_DIR.value, [batch_override, *benchmark.overrides])
    baseline = baseline_training.MODELS[train_step.config.task](train_step.config, train_step.variable_shapes)
    millions = train_step.count_parameters() / 1e6
    baseline_millions = sum(parameter.numel() for parameter in baseline.parameters()) / 1e6
    print(f"{config_name}: {millions:.1f}M parameters, and the baseline {baseline_millions:.1f}M", flush=True)

    baseline_steps = {}
    for dtype in {train_step.dtype, "float32"}:
        baseline_step = baseline_training.make_train_step(baseline, train_step.config, dtype)
        baseline_steps[dtype] = functools.partial(baseline_step, train_step.batch)
    print(f"  The first step, with compilation, takes {measure_seconds(train_step):.0f} s.", flush=True)
    for baseline_step in baseline_steps.values():
        baseline_step()
    if _WAIT.value:
        baseline_training.release_cached_memory()
        print("Press Enter to start the timing.", flush=True)
        sys.stdin.readline()

    baseline_step = baseline_steps[select_fastest(baseline_steps)]
    rounds = [(measure_seconds(train_step), measure_seconds(baseline_step)) for _ in range(_ROUNDS.value)]
    step_seconds, baseline_seconds = map(statistics.median, zip(*rounds, strict=True))
    row_count = train_step.batch["is_valid"].sum()
    speedup = baseline_seconds / step_seconds
    print(
        f"Result: {row_count} rows, vpjax {1000 * step_seconds:.1f} ms, PyTorch {1000 * baseline_seconds:.1f} ms: "
        f"{speedup:.2f}x, {'under' if speedup < _TARGET_SPEEDUP else 'meets'} the target of {_TARGET_SPEEDUP}x",
        flush=True,
    )
    if _TRACE_DIR.value:
        with jax.profiler.trace(f"{_TRACE_DIR.value}/{config_name}"):
            train_step()

    load_seconds = statistics.median(
        measure_seconds(functools.partial(train_step.load_batch, step)) for step in range(2, 12)
    )
    load_fraction = load_seconds / step_seconds
    print(f"  Loading a batch takes {1000 * load_seconds:.1f} ms in one thread, {load_fraction:.1%} of a step.")


def main(_: list[str]) -> None:
    """Runs the benchmark of each of `--models`."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # the baseline needs GPU memory too
    memory.reuse_freed_blocks()
    logging.set_verbosity(logging.WARNING)
    for config_name in _MODELS.value:
        compare_step_times(config_name)


if __name__ == "__main__":
    app.run(main)
