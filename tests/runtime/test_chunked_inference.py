"""Tests of batching across recordings."""

import shutil

import numpy as np
import pytest
from helpers import EXAMPLE

import vpjax
from vpjax.runtime.chunked_inference import map_batched, map_over_chunks, split_at_minima
from vpjax.runtime.mesh import InferenceRuntime


def count_samples(recordings):
    return list(map_over_chunks(lambda waveforms: list(map(len, waveforms)), recordings, 16000, InferenceRuntime()))


@pytest.mark.parametrize("seed", range(10))
def test_map_batched_returns_each_result_with_its_item_and_recording(seed):
    rng = np.random.default_rng(seed)
    recordings = [rng.integers(1, 9, rng.integers(1, 6)).tolist() for _ in range(12)]

    results = map_batched(lambda items: [-item for item in items], recordings, float, rng.integers(1, 50))

    assert list(results) == [[(item, -item) for item in items] for items in recordings]


def test_map_batched_fills_batches_across_recordings():
    results = map_batched(lambda items: [items] * len(items), [[1], [2, 3], [4]], lambda _: 1, batch_seconds=2)

    assert list(results) == [[(1, [1, 2])], [(2, [1, 2]), (3, [3, 4])], [(4, [3, 4])]]


def test_chunk_weights_are_fractions_of_the_duration(example):
    waveform = np.tile(example, 9)

    [(sample_counts, weights)] = count_samples([waveform])

    assert len(sample_counts) > 1
    np.testing.assert_allclose(weights * len(waveform), sample_counts)


def test_short_array_is_reported_by_index(example):
    with pytest.raises(vpjax.AudioError, match=r"Recording 1: .*shorter than 0\.1 s"):
        count_samples([example, example[:99]])


@pytest.mark.parametrize("recording", [EXAMPLE, str(EXAMPLE), np.zeros(16000)], ids=["path", "string", "array"])
def test_single_recording_is_rejected(recording):
    with pytest.raises(vpjax.UsageError, match=r"recordings is .* Pass a list"):
        count_samples(recording)


def test_url_is_rejected_even_if_a_local_path_matches_it(tmp_path, monkeypatch):
    directory = tmp_path / "gs:" / "bucket"
    directory.mkdir(parents=True)
    shutil.copy(EXAMPLE, directory / "a.flac")
    monkeypatch.chdir(tmp_path)

    with pytest.raises(vpjax.UsageError, match=r"gs://bucket/a\.flac is a URL"):
        count_samples(["gs://bucket/a.flac"])


@pytest.mark.parametrize("seed", range(20))
def test_split_at_minima_covers_the_sequence_with_slices_of_bounded_length(seed):
    rng = np.random.default_rng(seed)
    costs = rng.random(rng.integers(10, 400))

    parts = [costs[span] for span in split_at_minima(costs, 40)]

    assert np.concatenate(parts).tolist() == costs.tolist()
    assert all(10 <= len(part) <= 40 for part in parts)
