"""The optimizer, and the gradient step that every model with one loss shares."""

import dataclasses
import re
from collections.abc import Callable
from typing import Any, Literal, Protocol

import jax
import jax.numpy as jnp
import optax
from jax import Array

from vpjax.config.field_types import Fraction, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

Tree = dict[str, Any]
# Maps (variables, batch, key, step) to metrics of shape [B], including `loss`, and the new `batch_stats` collection.
LossFunction = Callable[[Tree, Tree, Array, Array], tuple[dict[str, Array], Tree]]

# Muon suits hidden matrices only, so parameters with these names use Adam.
_NON_MUON_PARAMETER_PATTERN = re.compile("embedding|head|depthwise")


@dataclasses.dataclass(frozen=True)
class OptimizerConfig:
    """The `optimizer` section of a training config.

    Attributes:
        rate: The peak learning rate.
        kind: The algorithm. `muon` uses AdamW for all parameters but the hidden matrices.
        warmup_steps: The length of the linear warm-up.
        final_rate_share: The fraction of `rate` at which the cosine decay ends.
        weight_decay: The decoupled weight decay of parameters with two or more axes.
        betas: Adam's decay rates. The first is also the momentum of SGD and Muon.
        clip_norm: The limit on the gradient's global norm.
        accumulation: The number of microbatches in a step, which saves memory.
    """

    rate: PositiveFloat
    kind: Literal["adamw", "muon", "sgd"] = "adamw"
    warmup_steps: NonNegativeInt = 0
    final_rate_share: Fraction = 0.02
    weight_decay: NonNegativeFloat = 0.0
    betas: tuple[Fraction, Fraction] = (0.9, 0.98)
    clip_norm: PositiveFloat | None = 5.0
    accumulation: PositiveInt = 1


class ScheduledOptimizer(optax.GradientTransformationExtraArgs):
    """An optimizer whose `compute_learning_rate` maps the number of earlier updates to the rate of the next."""

    compute_learning_rate: Callable[[Any], Any]


def make_optimizer(config: OptimizerConfig, steps: int) -> ScheduledOptimizer:
    """Returns the optimizer that `config` describes, with a cosine schedule over `steps`."""
    cosine_schedule = optax.cosine_decay_schedule(config.rate, steps, config.final_rate_share)

    def compute_learning_rate(step: Any) -> Any:
        return cosine_schedule(step) * jnp.minimum((step + 1) / (config.warmup_steps + 1), 1)

    momentum = config.betas[0]
    direction = optax.trace(momentum) if config.kind == "sgd" else optax.scale_by_adam(*config.betas)
    if config.kind == "muon":
        # With a learning rate of -1, Muon returns only a direction, whose RMS is close to that of Adam's.
        muon = optax.contrib.muon(-1.0, beta=momentum, consistent_rms=0.2)
        direction = optax.partition({True: muon, False: direction}, _make_muon_mask)
    transformation = optax.chain(
        optax.clip_by_global_norm(config.clip_norm) if config.clip_norm else optax.identity(),
        direction,
        optax.add_decayed_weights(config.weight_decay, _make_weight_decay_mask),
        optax.scale_by_learning_rate(compute_learning_rate),
    )
    optimizer = ScheduledOptimizer(*transformation)
    optimizer.compute_learning_rate = compute_learning_rate
    return optimizer


def _make_weight_decay_mask(params: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.ndim > 1, params)


def _make_muon_mask(params: Any) -> Any:
    def is_hidden_matrix(path: Any, leaf: Array) -> bool:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        return leaf.ndim == 2 and name.endswith("kernel") and not _NON_MUON_PARAMETER_PATTERN.search(name)

    return jax.tree.map_with_path(is_hidden_matrix, params)


class Update(Protocol):
    """A pure training step."""

    def init_state(self, variables: Tree) -> Tree:
        """Returns the whole training state, which holds `variables` under the key `variables`."""

    def __call__(self, state: Tree, batch: Tree, key: Array, step: Array) -> tuple[Tree, dict[str, Array]]:
        """Takes one step.

        Args:
            state: The training state.
            batch: Arrays of shape [microbatches, rows, ...]. `is_valid` is false in the padding rows.
            key: The step's PRNG key.
            step: The step number, which counts from 1.

        Returns:
            The new state, and scalar metrics that include `loss`.
        """


@dataclasses.dataclass(frozen=True)
class GradientUpdate:
    """An `Update` that minimizes the mean loss over a batch's valid rows.

    Attributes:
        compute_loss: Maps `(variables, microbatch, key, step)` to metrics of shape [B], including `loss`, and the new
            `batch_stats` collection, which may be empty.
        optimizer: Transforms the gradient of `variables["params"]`.
    """

    compute_loss: LossFunction
    optimizer: optax.GradientTransformation

    def init_state(self, variables: Tree) -> Tree:
        """Returns `variables` together with the optimizer's initial state."""
        return {"variables": variables, "optimizer": self.optimizer.init(variables["params"])}

    def __call__(self, state: Tree, batch: Tree, key: Array, step: Array) -> tuple[Tree, dict[str, Array]]:
        """Takes one step, as `Update` describes. The metrics also include `gradient_norm`."""
        params = state["variables"]["params"]
        valid_row_count = batch["is_valid"].sum()

        def compute_partial_loss(params: Tree, batch_stats: Tree, microbatch: Tree, key: Array) -> tuple[Array, Any]:
            variables = {"params": params, "batch_stats": batch_stats}
            row_metrics, batch_stats = self.compute_loss(variables, microbatch, key, step)
            metrics = {
                name: jnp.where(microbatch["is_valid"], values, 0).sum() / valid_row_count
                for name, values in row_metrics.items()
            }
            return metrics["loss"], (metrics, batch_stats)

        def accumulate_gradient(carry: Any, inputs: Any) -> tuple[Any, Any]:
            gradient_sum, batch_stats = carry
            microbatch, key = inputs
            compute_gradient = jax.grad(compute_partial_loss, has_aux=True)
            gradient, (metrics, batch_stats) = compute_gradient(params, batch_stats, microbatch, key)
            return (jax.tree.map(jnp.add, gradient_sum, gradient), batch_stats), metrics

        initial_carry = (jax.tree.map(jnp.zeros_like, params), state["variables"].get("batch_stats", {}))
        microbatch_keys = jax.random.split(key, len(batch["is_valid"]))
        (gradient, batch_stats), metrics = jax.lax.scan(accumulate_gradient, initial_carry, (batch, microbatch_keys))

        updates, optimizer_state = self.optimizer.update(gradient, state["optimizer"], params)
        variables = {"params": optax.apply_updates(params, updates)}
        if batch_stats:
            variables["batch_stats"] = batch_stats
        metrics = jax.tree.map(jnp.sum, metrics) | {"gradient_norm": optax.tree.norm(gradient)}
        return {"variables": variables, "optimizer": optimizer_state}, metrics
