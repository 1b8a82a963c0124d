"""The training loop that every task shares."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import jax
import numpy as np

from vpjax.errors import TrainingDiverged
from vpjax.training.batch_loader import LoadedBatch, iter_batches
from vpjax.training.flops import StepFlopCounter
from vpjax.training.initialization import merge_variables
from vpjax.training.metrics_writer import MetricsWriter
from vpjax.training.optimization import ScheduledOptimizer, Tree, Update
from vpjax.training.preemption import PreemptionHandler
from vpjax.training.profiler import StepProfiler
from vpjax.training.samples import SampleSynthesizer
from vpjax.training.sharding import STOP_SIGNAL_KEY, TrainingMesh
from vpjax.training.task import Task, TrainConfig
from vpjax.training.throughput import StepWork, ThroughputMeter


@dataclasses.dataclass(frozen=True)
class LoopResult:
    """The `state` after the last completed `step`, and the number of the `signal` that ended the run early, or 0."""

    state: Tree
    step: int
    signal: int = 0


@dataclasses.dataclass(frozen=True)
class _StepActions:
    """What the loop does after a step."""

    validate: bool = False
    save: bool = False
    finish: bool = False


@dataclasses.dataclass(frozen=True)
class _RunningStep:
    """A step that was sent to the devices, with its metrics, which may not be ready yet."""

    step: int
    device_metrics: Tree
    work: StepWork


@dataclasses.dataclass(frozen=True)
class _RateLoggingUpdate:
    """An `Update` that adds the metric `learning_rate` to `update`, if its `optimizer` is from `make_optimizer`."""

    update: Update

    def init_state(self, variables: Tree) -> Tree:
        return self.update.init_state(variables)

    def __call__(self, state: Tree, batch: Tree, key: jax.Array, step: jax.Array) -> tuple[Tree, dict[str, Any]]:
        state, metrics = self.update(state, batch, key, step)
        optimizer = getattr(self.update, "optimizer", None)
        if isinstance(optimizer, ScheduledOptimizer):
            metrics = {"learning_rate": optimizer.compute_learning_rate(step - 1)} | metrics
        return state, metrics


@dataclasses.dataclass(frozen=True)
class TrainingLoop:
    """Runs the update of a `task` on a `mesh`, and logs, validates and saves at the intervals in `config`."""

    task: Task
    config: TrainConfig
    mesh: TrainingMesh

    @functools.cached_property
    def abstract_state(self) -> Tree:
        """The shape, dtype and sharding of each array in the training state."""
        return self.mesh.get_abstract_state(self._create_random_state)

    def create_initial_state(self) -> Tree:
        """Returns the state before step 1: random variables, except for those that the task loads."""
        state = self.mesh.create_state(self._create_random_state, self.abstract_state)
        variables = merge_variables(state["variables"], self.task.load_init_variables(), self.config.init)
        return state | {"variables": variables}

    def load_batch(self, step: int) -> Tree:
        """Returns this host's part of the batch of `step`, as NumPy arrays of shape [microbatches, rows, ...]."""
        return self.mesh.load_local_batch(self.task.get_batch(step), self.config.optimizer.accumulation)

    def run_steps(
        self,
        state: Tree,
        steps: range,
        metrics_writer: MetricsWriter | None,
        save_checkpoint: Callable[[int, Tree], None],
        preemption: PreemptionHandler,
        trace_directory: Path | None = None,
    ) -> LoopResult:
        """Trains until the end of `steps`, or until any host receives a signal.

        Args:
            state: The state before the first step. Its buffers are donated.
            steps: The consecutive step numbers to run. A new run starts at 1.
            metrics_writer: Receives the metrics. It is None on every host but the first.
            save_checkpoint: Called with a step and the state after it.
            preemption: Provides this host's signal, and has its watchdog reset after each completed step.
            trace_directory: The directory for a JAX trace of a few steps, or None for no trace.

        Raises:
            TrainingDiverged: A metric or a parameter is not finite.
        """
        if not steps:
            return LoopResult(state, steps.start - 1)
        update = _RateLoggingUpdate(self.task.update)
        train_step = self.mesh.make_train_step(update, self.abstract_state, self.config.seed)
        flop_counter = StepFlopCounter(self.task.update, self.abstract_state, self.mesh)
        meter = ThroughputMeter(flop_counter.peak_flop_rate)
        profiler = StepProfiler(trace_directory, steps)
        report_step = functools.partial(self._report_step, metrics_writer, preemption, meter)
        unreported_step = None
        stop_signal = 0

        with contextlib.closing(self.iter_batches(steps)) as batches, contextlib.closing(profiler):
            for step in steps:
                profiler.start_step(step)
                with meter.measure_input_wait(), jax.profiler.TraceAnnotation("wait_for_input"):
                    batch = next(batches)
                with jax.profiler.StepTraceAnnotation("train", step_num=step):
                    state, metrics = train_step(state, batch.arrays, step, preemption.signal)
                audio_seconds = math.nan if batch.audio_seconds is None else batch.audio_seconds
                running_step = _RunningStep(step, metrics, StepWork(audio_seconds, flop_counter.count(batch.arrays)))

                # Metrics are read one step late, so that the devices stay busy while the host waits for them.
                if unreported_step:
                    stop_signal = max(stop_signal, report_step(unreported_step, _StepActions(), state))
                unreported_step = running_step
                if profiler.is_last_step(step):
                    jax.block_until_ready(metrics)
                    with meter.pause():
                        profiler.close()

                actions = self._schedule_actions(step, steps[-1], stop_signal)
                if actions.validate or actions.save:
                    stop_signal = max(stop_signal, report_step(running_step, actions, state))
                    unreported_step = None
                if actions.save:
                    with meter.pause():
                        if not self.mesh.is_finite(state):
                            raise TrainingDiverged(f"The parameters are not finite after step {step}.")
                        save_checkpoint(step, state)
                if actions.finish:
                    break
        return LoopResult(state, step, stop_signal if step < steps[-1] else 0)

    def _schedule_actions(self, step: int, last_step: int, stop_signal: int) -> _StepActions:
        if stop_signal:
            return _StepActions(save=True, finish=True)
        if step == last_step:
            return _StepActions(validate=True, save=True, finish=True)
        return _StepActions(
            validate=step % self.config.validate_every == 0, save=step % self.config.checkpoint_every == 0
        )

    def _report_step(
        self,
        metrics_writer: MetricsWriter | None,
        preemption: PreemptionHandler,
        meter: ThroughputMeter,
        running_step: _RunningStep,
        actions: _StepActions,
        state: Tree,
    ) -> int:
        """Waits for a step's metrics, validates `state` if due, and logs. Returns any host's stop signal, or 0."""
        step = running_step.step
        metrics = {name: float(value) for name, value in jax.device_get(running_step.device_metrics).items()}
        meter.record_step(running_step.work)
        stop_signal = int(metrics.pop(STOP_SIGNAL_KEY))
        if not all(map(math.isfinite, metrics.values())):
            raise TrainingDiverged(f"The loss or its gradient is not finite at step {step}.")
        preemption.reset_watchdog()
        validation_metrics = {}
        if actions.validate:
            with meter.pause():
                validation_metrics = self.task.compute_validation_metrics(state["variables"])
                self._log_samples(metrics_writer, step, state["variables"])
        if metrics_writer:
            metrics_writer.advance_progress(metrics["loss"])
        if validation_metrics or actions.finish or step == 1 or step % self.config.log_every == 0:
            throughput_metrics = meter.pop_metrics()
            if metrics_writer:
                metrics_writer.write_metrics(step, metrics | throughput_metrics, validation_metrics)
        return stop_signal

    def _log_samples(self, metrics_writer: MetricsWriter | None, step: int, variables: Tree) -> None:
        if self.config.logged_samples and isinstance(self.task, SampleSynthesizer):
            samples = self.task.synthesize_samples(variables, self.config.logged_samples)
            if metrics_writer:
                metrics_writer.write_samples(step, samples)

    def _create_random_state(self) -> Tree:
        padding_row = self.task.get_batch(1).load_row(None)
        batch = jax.tree.map(lambda value: np.asarray(value)[None], padding_row)
        variables = self.task.init_variables(jax.random.key(self.config.seed), batch)
        return self.task.update.init_state(variables)

    def iter_batches(self, steps: range) -> Generator[LoadedBatch]:
        """Yields this host's part of the batch of each of `steps`, loaded ahead as `config.input` says."""
        accumulation = self.config.optimizer.accumulation
        return iter_batches(self.task.get_batch, steps, self.mesh, accumulation, self.config.input)
