"""Applies to each token only the experts that a router chose for it, with static shapes."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

_TILE_ROWS = 32


def map_chosen_experts(
    apply_expert: Callable[[Any, Array], Array], experts: Any, x: Array, expert_indices: Array
) -> Array:
    """Groups the tokens by expert into tiles of a fixed size, and runs each tile that holds any.

    Args:
        apply_expert: Maps one expert's parameters and `[rows, C]` to `[rows, C]` in float32.
        experts: A pytree of parameters, each `[E, ...]`.
        x: `[N, C]` tokens.
        expert_indices: `[N, K]`, the experts of each token.

    Returns:
        `[N, K, C]`, the output of each of those experts.
    """
    expert_count = len(jax.tree.leaves(experts)[0])
    choices = expert_indices.ravel()
    max_tile_count = len(choices) // _TILE_ROWS + min(expert_count, len(choices))

    is_chosen = jax.nn.one_hot(choices, expert_count, dtype=jnp.int32)
    ranks = (is_chosen * (is_chosen.cumsum(0) - 1)).sum(1)  # among the choices of the same expert
    tile_counts = -(-is_chosen.sum(0) // _TILE_ROWS)
    tile_ends = tile_counts.cumsum()
    rows = (tile_ends - tile_counts)[choices] * _TILE_ROWS + ranks
    tile_experts = jnp.searchsorted(tile_ends, jnp.arange(max_tile_count), side="right", method="compare_all")
    tiles = jnp.zeros((max_tile_count * _TILE_ROWS, x.shape[1]), jnp.float32)
    tiles = tiles.at[rows].set(x.repeat(expert_indices.shape[1], axis=0))

    def run_tile(expert_index: Array, tile: Array) -> Array:
        return apply_expert(jax.tree.map(lambda stack: jnp.asarray(stack)[expert_index], experts), tile)

    def run_tile_if_used(arguments: tuple[Array, Array]) -> Array:
        expert_index, tile = arguments
        return lax.cond(expert_index < expert_count, run_tile, lambda _, zeros: zeros, expert_index, tile)

    outputs = lax.map(run_tile_if_used, (tile_experts, tiles.reshape(max_tile_count, _TILE_ROWS, -1)))
    return outputs.reshape(tiles.shape)[rows].reshape(*expert_indices.shape, -1)
