"""When the training loop logs, validates, saves and stops."""

import signal
import types

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from vpjax.training import flops
from vpjax.training.loop import TrainingLoop
from vpjax.training.optimization import GradientUpdate, OptimizerConfig, make_optimizer
from vpjax.training.preemption import PreemptionHandler
from vpjax.training.sharding import Batch, TrainingMesh
from vpjax.training.task import TrainConfig


class RecordingTask:
    """A task whose one parameter counts the steps. It is also the metrics writer, and records every call."""

    def __init__(self):
        self.update = GradientUpdate(lambda variables, batch, *_: ({"loss": -variables["params"]}, {}), optax.sgd(1))
        self.validated_steps = []
        self.logged_steps = []
        self.saved_steps = []

    def get_batch(self, step):
        return Batch([step], lambda _: {"unused": np.float32(0)})

    def init_variables(self, key, batch):
        return {"params": jnp.zeros(1)}

    def load_init_variables(self):
        return {}

    def compute_validation_metrics(self, variables):
        self.validated_steps.append(variables["params"].item())
        return {"error": 0.0}

    def advance_progress(self, loss):
        pass

    def write_metrics(self, step, training, validation):
        assert training["loss"] == 1 - step
        assert "learning_rate" not in training  # the config's schedule is not that of this optimizer
        self.logged_steps.append(step)

    def save_checkpoint(self, step, state):
        assert state["variables"]["params"].item() == step
        self.saved_steps.append(step)


def run_loop(last_step, preemption, **intervals):
    task = RecordingTask()
    config = TrainConfig(task="test", steps=last_step, optimizer=OptimizerConfig(1), **intervals)
    loop = TrainingLoop(task, config, TrainingMesh("float32"))
    result = loop.run_steps(
        loop.create_initial_state(), range(1, last_step + 1), task, task.save_checkpoint, preemption
    )
    return task, result


def test_loop_follows_intervals_and_always_handles_last_step():
    task, result = run_loop(11, PreemptionHandler(), log_every=5, validate_every=4, checkpoint_every=3)
    assert task.validated_steps == [4, 8, 11]
    assert task.saved_steps == [3, 6, 9, 11]
    assert task.logged_steps == [1, 4, 5, 8, 10, 11]
    assert (result.step, result.signal) == (11, 0)


@pytest.mark.parametrize(("checkpoint_every", "expected_saved_steps"), [(100, [2]), (1, [1, 2])])
def test_signal_saves_following_step_without_validation(checkpoint_every, expected_saved_steps):
    preemption = PreemptionHandler()
    preemption.signal = signal.SIGTERM
    task, result = run_loop(11, preemption, validate_every=2, checkpoint_every=checkpoint_every)
    assert task.validated_steps == []
    assert task.saved_steps == expected_saved_steps
    assert task.logged_steps == [1, 2]
    assert (result.step, result.signal) == (2, signal.SIGTERM)


def record_rows(task, last_step, trace_directory=None, **settings):
    """Runs `task`, and returns its logged rows and its parameters at every step."""
    rows = []
    parameters = []
    writer = types.SimpleNamespace(advance_progress=float, write_metrics=lambda _, row, __: rows.append(row))
    config = TrainConfig(task="test", steps=last_step, log_every=1, checkpoint_every=1, **settings)
    loop = TrainingLoop(task, config, TrainingMesh("float32"))

    def save_checkpoint(_, state):
        parameters.append(state["variables"]["params"].item())

    steps = range(1, last_step + 1)
    loop.run_steps(loop.create_initial_state(), steps, writer, save_checkpoint, PreemptionHandler(), trace_directory)
    return rows, parameters


def test_logged_learning_rate_is_the_one_that_the_step_applied():
    optimizer_config = OptimizerConfig(0.5, "sgd", warmup_steps=3, betas=(0, 0))
    task = RecordingTask()
    task.update = GradientUpdate(task.update.compute_loss, make_optimizer(optimizer_config, 8))
    rows, parameters = record_rows(task, 8, optimizer=optimizer_config)
    assert [row["learning_rate"] for row in rows] == pytest.approx(np.diff(parameters, prepend=0), rel=1e-4)


def test_peak_fraction_counts_every_microbatch_of_each_shape(monkeypatch):
    def compute_loss(variables, batch, *_):
        return {"loss": (batch["matrix"] @ batch["matrix"]).sum((1, 2)) - variables["params"]}, {}

    monkeypatch.setitem(flops._PEAK_TERAFLOPS, "cpu", {"float32": 1e-6})
    task = RecordingTask()
    task.update = GradientUpdate(compute_loss, optax.sgd(1))
    task.get_batch = lambda step: Batch(range(6), lambda _: {"matrix": np.zeros((step, step))})
    rows, _ = record_rows(task, 2, optimizer=OptimizerConfig(1, accumulation=3))
    flop_counts = [row["peak_flops_fraction"] * row["step_seconds"] * 1e6 for row in rows]
    assert flop_counts == pytest.approx([6 * 2 * size**3 for size in (1, 2)])


@pytest.mark.parametrize(("last_step", "expected_steps"), [(20, [11, 12, 13, 14, 15]), (2, [1, 2])])
def test_trace_holds_five_steps_after_the_warm_up(tmp_path, last_step, expected_steps):
    record_rows(RecordingTask(), last_step, tmp_path, optimizer=OptimizerConfig(1))
    [path] = tmp_path.glob("plugins/profile/*/*.xplane.pb")
    lines = [line for plane in jax.profiler.ProfileData.from_file(str(path)).planes for line in plane.lines]
    steps = [dict(event.stats)["step_num"] for line in lines for event in line.events if event.name == "train"]
    assert steps == expected_steps
