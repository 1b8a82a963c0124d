"""Loads this host's part of each step's batch ahead of the step, in Grain's threads or worker processes."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Generator
from typing import Any

import grain

from vpjax.training import worker_process
from vpjax.training.input_config import InputConfig
from vpjax.training.optimization import Tree
from vpjax.training.sharding import Batch, TrainingMesh


@dataclasses.dataclass(frozen=True)
class LoadedBatch:
    """This host's `arrays` for a step, each [microbatches, rows, ...], and the global batch's `audio_seconds`."""

    arrays: Tree
    audio_seconds: float | None


@dataclasses.dataclass(frozen=True)
class _StepLoader:
    """Loads the batch of a step, with `thread_count` threads for its rows."""

    get_batch: Callable[[int], Batch]
    mesh: TrainingMesh
    microbatch_count: int
    thread_count: int

    # A tuple, since Grain searches only the built-in containers for the arrays that it sends through shared memory.
    def __call__(self, step: int) -> tuple[Tree, float | None]:
        batch = self.get_batch(step)
        return self.mesh.load_local_batch(batch, self.microbatch_count, self.thread_count), batch.audio_seconds


def iter_batches(
    get_batch: Callable[[int], Batch], steps: range, mesh: TrainingMesh, microbatch_count: int, config: InputConfig
) -> Generator[LoadedBatch]:
    """Yields the batch of each step in order. Closing the generator ends its threads and processes.

    Args:
        get_batch: The task's method, which maps a step to its global batch.
        steps: The step numbers.
        mesh: Determines this host's rows, and the number of threads in each loading process.
        microbatch_count: The number of gradient accumulation steps.
        config: The number of worker processes, and of batches to load ahead.

    Raises:
        UsageError: `config.workers` is set, and the task can't be pickled.
    """
    step_numbers: Any = steps
    source = grain.MapDataset.source(step_numbers)
    worker_count = min(config.workers, len(steps))
    load_step: Callable[[int], Any]
    if worker_count:
        load_step = worker_process.PickledFunction(_StepLoader(get_batch, mesh, microbatch_count, mesh.thread_count))
        options = grain.MultiprocessingOptions(worker_count, math.ceil(config.prefetch / worker_count))
        dataset = source.map(load_step).to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
        dataset = dataset.mp_prefetch(options, worker_process.initialize_worker)
    else:
        concurrent_batch_count = min(mesh.thread_count, config.prefetch)
        threads_per_batch = math.ceil(mesh.thread_count / concurrent_batch_count)
        read_options = grain.ReadOptions(num_threads=concurrent_batch_count, prefetch_buffer_size=config.prefetch)
        load_step = _StepLoader(get_batch, mesh, microbatch_count, threads_per_batch)
        dataset = source.map(load_step).to_iter_dataset(read_options)
    with contextlib.closing(iter(dataset)) as iterator:
        for arrays, audio_seconds in iterator:
            yield LoadedBatch(arrays, audio_seconds)
