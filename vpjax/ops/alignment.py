"""Monotonic forced alignment of frames to tokens."""

import jax.numpy as jnp
from jax import Array, lax

from vpjax.ops.masking import LOG_ZERO, make_length_mask


def viterbi_align(scores: Array, frame_lengths: Array, token_lengths: Array) -> Array:
    """Finds the best path that visits the tokens in order and gives each at least one frame.

    Args:
        scores: `[B, T, N]`, each frame's log probability of each token.
        frame_lengths: `[B]` valid frames.
        token_lengths: `[B]` valid tokens.

    Returns:
        `[B, T]`, the token index of each frame.
    """
    batch_size, frame_count, token_count = scores.shape

    def forward(path_scores: Array, frame_scores: Array) -> tuple[Array, Array]:
        from_previous_token = jnp.pad(path_scores[:, :-1], ((0, 0), (1, 0)), constant_values=LOG_ZERO)
        has_advanced = from_previous_token > path_scores
        return jnp.maximum(path_scores, from_previous_token) + frame_scores, has_advanced

    def backtrack(token_indices: Array, frame: tuple[Array, Array]) -> tuple[Array, Array]:
        has_advanced, is_valid = frame
        previous_indices = token_indices - (has_advanced[jnp.arange(batch_size), token_indices] & is_valid)
        return previous_indices, token_indices

    initial_scores = jnp.where(jnp.arange(token_count) == 0, scores[:, 0], LOG_ZERO)
    _, has_advanced = lax.scan(forward, initial_scores, scores[:, 1:].swapaxes(0, 1))
    is_valid = make_length_mask(frame_lengths, frame_count)[:, 1:, 0].T
    last_indices = jnp.maximum(token_lengths - 1, 0)
    first_indices, later_indices = lax.scan(backtrack, last_indices, (has_advanced, is_valid), reverse=True)
    return jnp.concatenate([first_indices[None], later_indices]).T
