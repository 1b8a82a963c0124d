import itertools

import numpy as np
import pytest

from vpjax.ops.alignment import viterbi_align


def search_exhaustively(scores):
    frames = np.arange(len(scores))
    all_boundaries = itertools.combinations(frames[1:], scores.shape[1] - 1)
    paths = (np.searchsorted(boundaries, frames, "right") for boundaries in all_boundaries)
    return max(paths, key=lambda path: scores[frames, path].sum())


@pytest.mark.parametrize("seed", range(5))
def test_viterbi_align_matches_exhaustive_search(seed):
    scores = np.random.default_rng(seed).normal(size=(2, 12, 6)).astype("f")
    frame_lengths = np.array([9, 12])
    token_lengths = np.array([4, 6])
    paths = viterbi_align(scores, frame_lengths, token_lengths)
    for i, (frame_count, token_count) in enumerate(zip(frame_lengths, token_lengths, strict=True)):
        expected = search_exhaustively(scores[i, :frame_count, :token_count])
        np.testing.assert_array_equal(paths[i, :frame_count], expected)
