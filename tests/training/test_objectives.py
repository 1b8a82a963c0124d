"""Losses and the gradient step, against values that are computed independently."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.optimize

from vpjax.training.objectives.speaker import compute_angular_margin_loss
from vpjax.training.objectives.wgan_qc import solve_transport
from vpjax.training.optimization import GradientUpdate
from vpjax.training.sharding import Batch, TrainingMesh


@pytest.mark.parametrize("seed", range(5))
def test_transport_solution_matches_linear_program(seed):
    point_count = 12
    real, generated = np.random.default_rng(seed).normal(size=(2, point_count, 5))
    cost = np.square(real[:, None] - generated).sum(-1) / 10
    identity = np.eye(point_count)
    constraints = np.hstack([identity.repeat(point_count, 0), -np.tile(identity, (point_count, 1))])
    objective = np.repeat([-1, 1], point_count) / point_count
    expected_cost = -scipy.optimize.linprog(objective, constraints, cost.ravel(), bounds=(None, None)).fun

    real_potentials, generated_potentials, assignment = solve_transport(cost)

    assert (real_potentials[:, None] - generated_potentials <= cost + 1e-5).all()
    assert real_potentials.mean() - generated_potentials.mean() == pytest.approx(expected_cost, abs=1e-5)
    assert cost[assignment, range(point_count)].mean() == pytest.approx(expected_cost, abs=1e-5)
    assert real_potentials.mean() + generated_potentials.mean() == pytest.approx(0, abs=1e-5)


def test_angular_margin_is_added_to_target_angle():
    angles = np.array([0.7, 1.2, 2.0])
    logits = 30 * np.cos(angles + np.array([0, 0.2, 0]))
    expected_loss = np.log(np.exp(logits).sum()) - logits[1]
    loss = compute_angular_margin_loss(np.cos(angles)[None], np.array([1]), 0.2, 30)
    assert loss.item() == pytest.approx(expected_loss, rel=1e-5)


@pytest.mark.parametrize("microbatch_count", [1, 2, 4])
def test_accumulated_gradient_equals_full_batch_gradient(microbatch_count):
    def compute_loss(variables, batch, key, step):
        return {"loss": jnp.square(variables["params"] - batch["target"])}, {}

    def load_row(target):
        return {"target": np.float32(99 if target is None else target)}

    update = GradientUpdate(compute_loss, optax.sgd(0.5))
    batch = TrainingMesh("float32").load_local_batch(Batch([1.0, 2.0, 3.0, 4.0, 10.0], load_row), microbatch_count)
    state, metrics = update(update.init_state({"params": jnp.zeros(())}), batch, jax.random.key(0), 1)
    assert state["variables"]["params"] == pytest.approx(4)  # the mean target
    assert metrics["loss"] == pytest.approx(26)  # the mean squared target
