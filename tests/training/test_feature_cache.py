"""The reuse and the invalidation of cached features."""

import gc

import numpy as np
import pytest

from vpjax.runtime import cache
from vpjax.training.dataset import DataConfig, select_examples
from vpjax.training.feature_cache import FeatureCache, populate_caches


@pytest.fixture
def examples(data_dir):
    return select_examples(data_dir, DataConfig()).training[:3]


@pytest.fixture
def open_cache(examples, tmp_path, monkeypatch):
    """Returns a function that opens the cache with a given package version, and fills any gaps with `value`."""

    def open_cache(version, value):
        gc.collect()  # an earlier cache releases its lock when it is collected
        monkeypatch.setattr(cache, "compute_fingerprint", lambda: f"{version:032x}")
        feature_cache = FeatureCache("feature", "settings", "float32", tmp_path)

        def compute_features(inputs):
            return [[np.full((2, 1), value, np.float32)] for _ in inputs]

        populate_caches([feature_cache], examples, compute_features, False, load_input=lambda example: None)
        return feature_cache

    return open_cache


def test_same_version_reuses_features(open_cache, examples):
    open_cache(version=1, value=10)
    assert open_cache(version=1, value=20).read_frames(examples[0]).tolist() == [[10], [10]]


def test_new_version_recomputes_features_and_deletes_old_ones(open_cache, examples, tmp_path):
    open_cache(version=1, value=10)
    assert open_cache(version=2, value=20).read_frames(examples[0]).tolist() == [[20], [20]]
    assert len(list(tmp_path.rglob("*.bin"))) == 1


def test_features_in_use_by_another_version_are_kept(open_cache, examples):
    running_cache = open_cache(version=1, value=10)
    open_cache(version=2, value=20)
    assert running_cache.read_frames(examples[0]).tolist() == [[10], [10]]


def test_unversioned_features_are_deleted_and_other_files_are_kept(open_cache, examples, tmp_path):
    open_cache(version=1, value=10)
    [directory] = tmp_path.iterdir()
    for chunk_file in list(directory.glob("*/[!.]*")):
        chunk_file.rename(directory / chunk_file.name)
    (directory / "notes.json").touch()
    assert open_cache(version=1, value=20).read_frames(examples[0]).tolist() == [[20], [20]]
    assert [path.name for path in directory.iterdir() if path.is_file()] == ["notes.json"]
