"""Takes one measurement for `training_input.py`, on this version or on release 0.1.0, and prints it as JSON.

python input_probe.py prepare DATA_DIR SOURCE SPLIT
python input_probe.py crops|start DATA_DIR CONFIG STEPS [OVERRIDE...]
"""

import contextlib
import hashlib
import importlib
import importlib.util
import json
import multiprocessing
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import vpjax
from vpjax import memory

_WARM_UP_STEPS = 10
_NANOSECONDS_PER_SECOND = 1e9


class ReleasedInput:
    """The input of a run in release 0.1.0."""

    MODULES = ("cluster", "examples", "loop", "tasks")

    def __init__(self, data_dir: Path, config_name: str, overrides: list[str]) -> None:
        """Selects the examples in `data_dir`, and builds the task of `config_name` with `overrides`."""
        from vpjax.training import cluster, examples, loop, tasks

        config = tasks.load_config(config_name, overrides)
        data = examples.select(data_dir, config.data, config.can_validate_on)
        mesh = cluster.Cluster(config.precision)
        self._loop = loop.Loop(tasks.TASKS[config.task][1](config, data, mesh, False), config, mesh)

    def list_crops(self, step: int) -> list[tuple[str, float, float]]:
        """Returns the id, the speed and the position of each crop of `step`."""
        task = self._loop.task
        crops = [(task._examples[index], position) for index, position in task.batch(step).items]
        return [(example.entry.id, example.speed, position) for example, position in crops]

    def iter_batches(self, steps: range) -> Iterator[dict]:
        """Yields the arrays of each of `steps`, as the training loop receives them."""
        self._loop.cluster.load(self._loop.task.batch(steps[0]))  # imports TFDS before the threads start
        with contextlib.closing(self._loop._batches(steps)) as batches:
            yield from batches


class CurrentInput:
    """The same for this version."""

    MODULES = ("dataset", "loop", "sharding", "tasks")

    def __init__(self, data_dir: Path, config_name: str, overrides: list[str]) -> None:
        """Selects the examples in `data_dir`, and builds the task of `config_name` with `overrides`."""
        from vpjax.training import dataset, loop, sharding, tasks

        config = tasks.load_config(config_name, overrides)
        data = dataset.select_examples(data_dir, config.data, config.can_validate_on)
        thread_count = config.input.choose_thread_count(reads_from_bucket=False)
        mesh = sharding.TrainingMesh(config.precision, thread_count=thread_count)
        self._loop = loop.TrainingLoop(tasks.build_task(config, data, mesh, False), config, mesh)

    def list_crops(self, step: int) -> list[tuple[str, float, float]]:
        """Returns the id, the speed and the position of each crop of `step`."""
        crops = self._loop.task.get_batch(step).items
        return [(crop.example.entry.id, crop.example.speed, crop.position) for crop in crops]

    def iter_batches(self, steps: range) -> Iterator[dict]:
        """Yields the arrays of each of `steps`, as the training loop receives them."""
        with contextlib.closing(self._loop.iter_batches(steps)) as batches:
            yield from (batch.arrays for batch in batches)


def get_cpu_seconds() -> float:
    """Returns the user and system time of this process and of its running workers."""
    workers = multiprocessing.active_children()
    statistics_paths = [path for worker in workers for path in Path(f"/proc/{worker.pid}/task").glob("*/schedstat")]
    worker_nanoseconds = sum(int(path.read_text().split()[0]) for path in statistics_paths)
    return time.process_time() + worker_nanoseconds / _NANOSECONDS_PER_SECOND


def get_peak_mebibytes() -> float:
    """Returns this process's peak resident memory. `getrusage` would include the parent's before the `exec`."""
    [line] = [line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM")]
    return int(line.split()[1]) / 1024


def measure_crops(run_input: ReleasedInput | CurrentInput, data_dir: Path, step_count: int) -> dict:
    """Returns the rate at which `run_input` loads `step_count` batches from `data_dir`, on a warm page cache."""
    for path in data_dir.glob("*/*/*/*.array_record-*"):
        path.read_bytes()
    digest = hashlib.sha256()
    # There are more steps than are timed, so that as many batches are loaded ahead at the end as at the start.
    with contextlib.closing(run_input.iter_batches(range(1, step_count + 10 * _WARM_UP_STEPS))) as batches:
        batch = next(batches)
        for name in ("inputs", "length", "label", "speed"):
            digest.update(batch[name].tobytes())
        for _ in range(_WARM_UP_STEPS):
            next(batches)
        start_cpu_seconds = get_cpu_seconds()
        start_time = time.perf_counter()
        crop_count = sum(next(batches)["length"].size for _ in range(step_count))
        return {
            "crops per CPU second": crop_count / (get_cpu_seconds() - start_cpu_seconds),
            "crops per second": crop_count / (time.perf_counter() - start_time),
            "digest": digest.hexdigest(),
        }


def main(command: str, data_dir: str, *arguments: str) -> dict:
    """Runs `command`, as the module's docstring shows, and returns its figures."""
    if command == "prepare":
        source, split = arguments
        vpjax.prepare("librispeech", source, data_dir, splits=[split])
        return {}
    memory.reuse_freed_blocks()  # as `vpjax train` does
    input_class = ReleasedInput if importlib.util.find_spec("vpjax.training.cluster") else CurrentInput
    for name in input_class.MODULES:
        importlib.import_module(f"vpjax.training.{name}")
    config_name, step_count, *overrides = arguments
    start_cpu_seconds = get_cpu_seconds()
    run_input = input_class(Path(data_dir), config_name, overrides)
    if command == "crops":
        return measure_crops(run_input, Path(data_dir), int(step_count))
    crops = run_input.list_crops(1)
    return {
        "CPU seconds from the imports to the plan of step 1": get_cpu_seconds() - start_cpu_seconds,
        "CPU seconds with the imports": get_cpu_seconds(),
        "peak MiB of the process": get_peak_mebibytes(),
        "digest": hashlib.sha256(json.dumps(crops).encode()).hexdigest(),
    }


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
