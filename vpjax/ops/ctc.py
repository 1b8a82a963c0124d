"""CTC prefix beam search (Hannun et al. 2014), as a JAX function. Token 0 is the blank."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from vpjax.ops.masking import LOG_ZERO

_HASH_MULTIPLIER = 1_000_003


class _Beam(NamedTuple):
    """The best prefixes so far. Each field's first axis indexes the prefix."""

    tokens: Array
    lengths: Array
    hashes: Array
    blank_scores: Array  # the log probability of the paths that end in a blank
    token_scores: Array  # the log probability of the paths that end in the prefix's last token


def ctc_beam_search(log_probabilities: Array, lengths: Array, beam_size: int) -> tuple[Array, Array]:
    """Finds the most probable transcripts of each sequence.

    Args:
        log_probabilities: `[B, T, V]`, over a vocabulary of `V` tokens.
        lengths: `[B]` valid frames.
        beam_size: The number of transcripts to keep.

    Returns:
        The tokens `[B, beam_size, T]`, best first and padded with zeros, and their log probabilities `[B, beam_size]`.
        An unused entry's log probability is about `LOG_ZERO`.
    """
    return jax.vmap(functools.partial(_search_sequence, beam_size=beam_size))(log_probabilities, lengths)


def _search_sequence(log_probabilities: Array, length: Array, beam_size: int) -> tuple[Array, Array]:
    frame_count, vocabulary_size = log_probabilities.shape
    certain_blank = jnp.full(vocabulary_size, LOG_ZERO).at[0].set(0)
    frames = jnp.where(jnp.arange(frame_count)[:, None] < length, log_probabilities, certain_blank)
    zeros = jnp.zeros(beam_size, jnp.int32)
    log_zeros = jnp.full(beam_size, LOG_ZERO, jnp.float32)
    initial_beam = _Beam(
        tokens=jnp.zeros((beam_size, frame_count), jnp.int32),
        lengths=zeros,
        hashes=zeros,
        blank_scores=log_zeros.at[0].set(0),
        token_scores=log_zeros,
    )
    beam, _ = lax.scan(lambda beam, frame: (_advance_beam(beam, frame), None), initial_beam, frames)
    return beam.tokens, jnp.logaddexp(beam.blank_scores, beam.token_scores)


def _advance_beam(beam: _Beam, frame: Array) -> _Beam:
    """Extends every prefix by one frame of log probabilities, `[V]`, and keeps the best."""
    beam_size = len(beam.lengths)
    vocabulary_size = len(frame)
    prefix_indices = jnp.arange(beam_size)
    tokens = jnp.arange(vocabulary_size)
    last_tokens = beam.tokens[prefix_indices, jnp.maximum(beam.lengths - 1, 0)]
    scores = jnp.logaddexp(beam.blank_scores, beam.token_scores)

    # Candidates are `[beam_size, V]`: column 0 leaves a prefix unchanged, and column v appends token v.
    is_repeat = tokens == last_tokens[:, None]  # A repeated token needs a blank before it.
    token_scores = jnp.where(is_repeat, beam.blank_scores[:, None], scores[:, None]) + frame
    hashes = jnp.where(tokens > 0, beam.hashes[:, None] * _HASH_MULTIPLIER + tokens, beam.hashes[:, None])

    # Merge each extended prefix that is already in the beam into that entry.
    is_duplicate = (hashes == beam.hashes[:, None, None]) & (tokens > 0) & (scores > LOG_ZERO / 2)[:, None, None]
    merged_scores = jnp.where(is_duplicate, token_scores, LOG_ZERO).max((1, 2))
    unchanged_scores = jnp.logaddexp(beam.token_scores + frame[last_tokens], merged_scores)
    token_scores = jnp.where(is_duplicate.any(0), LOG_ZERO, token_scores).at[:, 0].set(unchanged_scores)
    blank_scores = jnp.full_like(token_scores, LOG_ZERO).at[:, 0].set(scores + frame[0])

    _, best_candidates = lax.top_k(jnp.logaddexp(blank_scores, token_scores).ravel(), beam_size)
    parents, new_tokens = jnp.divmod(best_candidates, vocabulary_size)
    lengths = beam.lengths[parents]
    return _Beam(
        tokens=beam.tokens[parents].at[prefix_indices, lengths].set(new_tokens),
        lengths=lengths + (new_tokens > 0),
        hashes=hashes[parents, new_tokens],
        blank_scores=blank_scores[parents, new_tokens],
        token_scores=token_scores[parents, new_tokens],
    )
