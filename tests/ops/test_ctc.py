import collections
import itertools

import jax
import numpy as np
import pytest
from scipy import special

from vpjax.ops.ctc import ctc_beam_search


@pytest.mark.parametrize("seed", range(5))
def test_wide_beam_returns_the_exact_probability_of_each_transcript(seed):
    logits = 2 * np.random.default_rng(seed).normal(size=(7, 3))
    log_probabilities = special.log_softmax(logits, axis=-1).astype("f")
    length = 5
    expected = collections.Counter()
    for path in itertools.product(range(3), repeat=length):
        transcript = tuple(token for token, _ in itertools.groupby(path) if token)
        expected[transcript] += np.exp(log_probabilities[range(length), path].sum())

    [tokens], [scores] = jax.jit(ctc_beam_search, static_argnums=2)(log_probabilities[None], np.array([length]), 40)
    transcripts = [tuple(filter(None, padded)) for padded in tokens.tolist()]
    hypotheses = [pair for pair in zip(transcripts, np.exp(scores), strict=True) if pair[1] > 0]
    assert len(hypotheses) == len(expected)
    assert dict(hypotheses) == pytest.approx(dict(expected), rel=1e-4)
    assert transcripts[0] == max(expected, key=expected.get)
