"""Splits a long phone string into chunks that fit a TTS model."""

from collections.abc import Iterator

import numpy as np

from vpjax.runtime.chunked_inference import split_at_minima
from vpjax.text import articulation

# The string is split after the token with the lowest cost. Any phone costs more than these breaks.
_BREAK_COSTS = {articulation.SILENCE: 0, articulation.PAUSE: 1, articulation.WORD_BREAK: 2}
_PHONE_COST = 3


def split_tokens(tokens: str, max_length: int) -> Iterator[slice]:
    """Yields consecutive slices of `tokens`, of at most `max_length`, that end at a break where possible."""
    return split_at_minima(np.array([_BREAK_COSTS.get(token, _PHONE_COST) for token in tokens]), max_length)
