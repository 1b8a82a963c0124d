"""The step of a Wasserstein GAN with quadratic transport cost (Liu et al. 2019)."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.optimize
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from vpjax.models.wgan import WganCritic, WganGenerator
from vpjax.training.optimization import Tree


def solve_transport(cost: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Solves the optimal transport problem between two sets of N equally weighted points.

    Args:
        cost: The cost of each pair, [real, generated].

    Returns:
        The optimal dual potentials of the real points and of the generated points, and the index of the real point
        that each generated point is assigned to. Each is [N].
    """
    cost = np.nan_to_num(np.asarray(cost, np.float64), posinf=0)  # a non-finite cost is reported through the loss
    point_count = len(cost)
    _, assignment = scipy.optimize.linear_sum_assignment(cost.T)
    assigned_costs = cost[assignment, np.arange(point_count)]
    # Bellman-Ford relaxation, until real_potential - generated_potential <= cost holds for every pair.
    real_potentials = np.zeros(point_count)
    generated_potentials = np.zeros(point_count)
    for _ in range(point_count):
        real_potentials[assignment] = generated_potentials + assigned_costs
        lower_bounds = (real_potentials[:, None] - cost).max(0)
        if (lower_bounds <= generated_potentials + 1e-12).all():
            break
        generated_potentials = np.maximum(generated_potentials, lower_bounds)
    offset = (real_potentials.mean() + generated_potentials.mean()) / 2
    return (
        (real_potentials - offset).astype(np.float32),
        (generated_potentials - offset).astype(np.float32),
        assignment.astype(np.int32),
    )


@dataclasses.dataclass(frozen=True)
class WganQcUpdate:
    """An `Update` that takes one step of the critic, then one of the generator.

    A batch has `embedding` [1, rows, E]. The transport plan couples all rows, so there is only one microbatch.

    Attributes:
        generator: Maps noise to embeddings.
        critic: Regresses on the dual potentials.
        optimizer: The optimizer of both networks.
        regularization: The weight of the critic's optimal transport penalty.
        batch_size: The number of valid rows.
        mesh: The devices that the step runs on.
    """

    generator: WganGenerator
    critic: WganCritic
    optimizer: optax.GradientTransformation
    regularization: float
    batch_size: int
    mesh: Mesh

    def init_variables(self, key: Array) -> Tree:
        """Returns the random variables of the `generator` and the `critic`, from `key`."""
        generator_key, critic_key = jax.random.split(key)
        return {
            "generator": self.generator.init(generator_key, jnp.zeros((1, self.generator.config.noise_size))),
            "critic": self.critic.init(critic_key, jnp.zeros((1, self.generator.embedding_size))),
        }

    def init_state(self, variables: Tree) -> Tree:
        """Returns `variables` together with each network's initial optimizer state."""
        optimizer_states = {name: self.optimizer.init(network["params"]) for name, network in variables.items()}
        return {"variables": variables, "optimizer": optimizer_states}

    def __call__(self, state: Tree, batch: Tree, key: Array, step: Array) -> tuple[Tree, dict[str, Array]]:
        """Takes one step, as `Update` describes. `loss` is the transport cost between a real and a generated batch."""
        critic_key, generator_key = jax.random.split(key)
        real = self._shard_rows(batch["embedding"][0, : self.batch_size])
        state, metrics = self._update_critic(state, real, critic_key)
        return self._update_generator(state, generator_key), metrics

    def _update_critic(self, state: Tree, real: Array, key: Array) -> tuple[Tree, dict[str, Array]]:
        generated = self.generator.bind(state["variables"]["generator"])(self._sample_noise(key))
        cost_scale = 1 / real.shape[1]
        cost = cost_scale / 2 * _compute_squared_distances(real, generated)
        real_potentials, generated_potentials, assignment = self._solve_on_host(cost)

        def compute_critic_loss(params: Tree) -> Array:
            def apply_critic(embeddings: Array) -> Array:
                return self.critic.bind({"params": params})(embeddings)

            generated_scores, pullback = jax.vjp(apply_critic, generated)
            [input_gradients] = pullback(jnp.ones(self.batch_size))
            gradient_norms = jnp.sqrt(jnp.square(input_gradients).sum(-1) + 1e-12)
            real_error = jnp.square(apply_critic(real).mean() - real_potentials.mean()) / 2
            generated_error = jnp.square(generated_scores - generated_potentials).mean() / 2
            transport_distances = jnp.linalg.norm(real[assignment] - generated, axis=-1)
            penalty = jnp.square(gradient_norms - cost_scale * transport_distances).mean()
            return real_error + generated_error + self.regularization / (2 * cost_scale**0.5) * penalty

        variables = state["variables"]["critic"]
        critic_loss, gradient = jax.value_and_grad(compute_critic_loss)(variables["params"])
        transport_cost = cost[assignment, jnp.arange(self.batch_size)].mean()
        state = self._apply_gradient(state, "critic", variables, gradient)
        return state, {"loss": transport_cost, "critic_loss": critic_loss}

    def _update_generator(self, state: Tree, key: Array) -> Tree:
        variables = state["variables"]["generator"]

        def compute_generator_loss(params: Tree) -> tuple[Array, Any]:
            generated, mutated = self.generator.apply(
                variables | {"params": params}, self._sample_noise(key), train=True, mutable=["batch_stats"]
            )
            return -self.critic.bind(state["variables"]["critic"])(generated).mean(), mutated

        gradient, mutated = jax.grad(compute_generator_loss, has_aux=True)(variables["params"])
        return self._apply_gradient(state, "generator", variables | mutated, gradient)

    def _apply_gradient(self, state: Tree, network_name: str, variables: Tree, gradient: Tree) -> Tree:
        params = variables["params"]
        updates, optimizer_state = self.optimizer.update(gradient, state["optimizer"][network_name], params)
        variables = variables | {"params": optax.apply_updates(params, updates)}
        return {
            "variables": state["variables"] | {network_name: variables},
            "optimizer": state["optimizer"] | {network_name: optimizer_state},
        }

    def _sample_noise(self, key: Array) -> Array:
        return self._shard_rows(jax.random.normal(key, (self.batch_size, self.generator.config.noise_size)))

    def _shard_rows(self, rows: Array) -> Array:
        """Without this, every device would run both networks on the whole batch."""
        return jax.lax.with_sharding_constraint(rows, NamedSharding(self.mesh, PartitionSpec(self.mesh.axis_names)))

    def _solve_on_host(self, cost: Array) -> tuple[Array, Array, Array]:
        """Every host solves the whole problem: assignment is a sequential algorithm, which is slow on accelerators."""
        dtypes = (jnp.float32, jnp.float32, jnp.int32)
        result_shapes = tuple(jax.ShapeDtypeStruct((self.batch_size,), dtype) for dtype in dtypes)
        replicated = PartitionSpec()
        return jax.shard_map(
            lambda cost: jax.pure_callback(solve_transport, result_shapes, cost),
            mesh=self.mesh,
            in_specs=replicated,
            out_specs=replicated,
            check_vma=False,
        )(cost)


def _compute_squared_distances(real: Array, generated: Array) -> Array:
    """Returns [real, generated], without the [real, generated, E] array of differences."""
    products = jnp.matmul(real, generated.T, precision=jax.lax.Precision.HIGHEST)
    return jnp.square(real).sum(-1, keepdims=True) - 2 * products + jnp.square(generated).sum(-1)
