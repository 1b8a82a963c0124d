"""Starts or resumes a training run in a workdir, and exports the model."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable
from typing import Any

import jax
from absl import logging

from vpjax.checkpoints import exports, speechbrain
from vpjax.config import loader
from vpjax.errors import TrainingDiverged, UsageError
from vpjax.runtime import cache, compilation, distributed
from vpjax.training import dataset
from vpjax.training.checkpoints import CheckpointStore
from vpjax.training.log_mirror import LogMirror
from vpjax.training.loop import LoopResult, TrainingLoop
from vpjax.training.metrics_writer import TENSORBOARD_DIRECTORY, MetricsWriter
from vpjax.training.preemption import PreemptionHandler
from vpjax.training.sharding import TrainingMesh, check_hosts_agree
from vpjax.training.task import Task, TaskFactory
from vpjax.training.tasks import build_task, load_config
from vpjax.training.workdir import CHECKPOINT_DIRECTORY, check_can_resume, lock_workdir
from vpjax.utils import files, messages, object_store, path_checks
from vpjax.utils.object_store import StoragePath


@dataclasses.dataclass(frozen=True)
class TrainResult:
    """The outcome of `train`.

    Attributes:
        step: The last completed step.
        metrics: The last row of `metrics.jsonl`. It is empty on every host but the first.
        export: The path of the exported model, or None if a signal ended the run early. In a bucket, it is an
            `etils.epath.Path`.
        signal: The number of that signal, or 0.
    """

    step: int
    metrics: dict[str, float]
    export: StoragePath | None
    signal: int = 0


def train(
    config: str | os.PathLike[str],
    data_dir: str | os.PathLike[str],
    workdir: str | os.PathLike[str],
    *,
    steps: int | None = None,
    overrides: Iterable[str] = (),
    task: TaskFactory | Task | None = None,
    progress: bool = False,
    profile: bool = False,
) -> TrainResult:
    """Trains a model, as `vpjax train` does. On several hosts, call `jax.distributed.initialize`, then this on each.

    Args:
        config: The name of a bundled model config, or the path of a YAML file.
        data_dir: The output directory of `vpjax.prepare`, or its `gs://` URL.
        workdir: The directory or `gs://` URL for checkpoints, metrics and the export. A run that it already holds is
            resumed.
        steps: The step to stop after. The default is the config's `steps`.
        overrides: Changes to the config, each of the form `a.b=c`.
        task: A custom task's class or instance, which replaces the config's `task`.
        progress: Whether to show status messages and progress bars on stderr.
        profile: Whether to write a JAX trace of five steps on the first host, in `tensorboard/plugins/profile`.

    Raises:
        UsageError: An argument, the config or the data is invalid, or `workdir` holds a different run.
        TrainingDiverged: The loss, a gradient or a parameter is not finite.
    """
    if steps is not None and steps < 1:
        raise UsageError(f"steps must be at least 1, got {steps}.")
    data_directory = files.parse_storage_path(data_dir)
    run_directory = files.parse_storage_path(workdir)
    train_config = load_config(config, overrides, task)
    last_step = steps or train_config.steps
    train_config = dataclasses.replace(train_config, steps=max(train_config.steps, last_step))
    object_store.check_access(run_directory)
    data = dataset.select_examples(data_directory, train_config.data, train_config.can_validate_on)
    run_metadata = {
        "config": loader.to_json_dict(train_config),
        "data": data.fingerprints,
        "models": train_config.compute_model_digests(),
    }

    is_primary_host = distributed.is_primary_host()
    workdir_lock = lock_workdir(run_directory) if is_primary_host else contextlib.nullcontext()
    with messages.show_log_messages(progress), workdir_lock, compilation.require_shared_cache():
        input_directories = filter(None, [data_directory, train_config.data.cache_dir])
        thread_count = train_config.input.choose_thread_count(any(map(path_checks.is_in_bucket, input_directories)))
        mesh = TrainingMesh(train_config.precision, train_config.shard_state, thread_count=thread_count)
        checkpoints = _open_checkpoints(run_directory, [run_metadata, last_step, mesh.dtype.name])
        mesh.connect_devices()
        if checkpoints.latest_step:
            check_can_resume(checkpoints.restore_metadata(), run_metadata, type(train_config), run_directory)
            _log_status(f"Resuming from step {checkpoints.latest_step}")
        elif train_config.init and not speechbrain.locate_checkpoint(train_config.init):
            exports.locate_export(train_config.init)  # a wrong name must fail before hours of feature extraction
        _log_status(f"Training on {', '.join(data.fingerprints)}, in {mesh.dtype}")
        state_layout = "sharded" if train_config.shard_state else "replicated"
        _log_status(f"Mesh: {distributed.describe_devices()}; the state is {state_layout}")
        _log_status(f"{len(data.training)} utterances to train on, and {len(data.validation)} held out")

        task_instance = build_task(train_config, data, mesh, progress and is_primary_host, task)
        loop = TrainingLoop(task_instance, train_config, mesh)
        result, metrics = _run_loop(loop, checkpoints, run_metadata, run_directory, last_step, progress, profile)
        if result.signal:
            return TrainResult(result.step, metrics, None, result.signal)

        model_metadata, variables = task_instance.export_model(result.state["variables"])
        export_path = run_directory / exports.FILE_NAME
        if is_primary_host:
            exports.save_export(export_path, model_metadata, variables, run_metadata | {"step": result.step})
        distributed.synchronize_hosts("writing the export")
        path_checks.wait_until_visible(lambda: path_checks.exists(export_path))
        return TrainResult(result.step, metrics, export_path)


def _open_checkpoints(run_directory: StoragePath, run_settings: object) -> CheckpointStore:
    """Opens the checkpoints, and checks that all hosts have the same software, `run_settings` and workdir."""
    # This comes first, since it has no timeout. The hosts then reach the first collective together.
    if not distributed.is_directory_shared(run_directory):
        raise UsageError(f"Not all hosts see the same {run_directory}. It must be on a shared disk or in a bucket.")
    check_hosts_agree("version of vpjax, JAX or Flax", cache.compute_fingerprint())
    check_hosts_agree("config, data, --steps or precision", run_settings)
    checkpoints = CheckpointStore(run_directory / CHECKPOINT_DIRECTORY)
    check_hosts_agree(f"last checkpoint in {run_directory}", checkpoints.latest_step)
    return checkpoints


def _run_loop(
    loop: TrainingLoop,
    checkpoints: CheckpointStore,
    run_metadata: dict[str, Any],
    run_directory: StoragePath,
    last_step: int,
    progress: bool,
    profile: bool,
) -> tuple[LoopResult, dict[str, float]]:
    """Trains from the latest checkpoint to `last_step`. Returns the result and the last row of metrics."""
    resumed_step = checkpoints.latest_step
    state = checkpoints.restore_state(loop.abstract_state) if resumed_step else loop.create_initial_state()
    stall_seconds = loop.config.stall_seconds if jax.process_count() > 1 else None
    steps = range(resumed_step + 1, last_step + 1)

    with PreemptionHandler(stall_seconds) as preemption, LogMirror(run_directory) as logs:
        metrics_writer = None
        if distributed.is_primary_host():
            metrics_writer = MetricsWriter(logs.directory, resumed_step, max(last_step, resumed_step), progress)
        trace_directory = logs.directory / TENSORBOARD_DIRECTORY if profile and metrics_writer else None

        def save_checkpoint(step: int, state: Any) -> None:
            logs.upload_changes()
            checkpoints.save_checkpoint(step, state, run_metadata)

        try:
            result = loop.run_steps(state, steps, metrics_writer, save_checkpoint, preemption, trace_directory)
        except TrainingDiverged as error:
            checkpoints.close()
            message = f"{error} Try a lower optimizer.rate."
            if checkpoints.latest_step:
                message += f" The checkpoint of step {checkpoints.latest_step} is kept."
            raise TrainingDiverged(message) from None
        finally:
            if metrics_writer:
                metrics_writer.close()
        checkpoints.close()
    return result, metrics_writer.last_row if metrics_writer else {}


def _log_status(message: str) -> None:
    if distributed.is_primary_host():
        logging.info("%s", message)
