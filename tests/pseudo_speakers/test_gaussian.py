"""Tests of the default system's sampler."""

import numpy as np
import pytest

from vpjax import GaussianSampler, KeyedRandom
from vpjax.checkpoints import bundled
from vpjax.pseudo_speakers.key import Key

KEY = Key(bytes(range(32)))


@pytest.fixture(scope="module")
def sampler():
    return GaussianSampler()


def sample_embedding(sampler, key, *labels):
    return sampler.sample_speaker(KeyedRandom(key, labels)).embedding


def test_the_same_key_scope_and_name_give_the_same_embedding(sampler):
    expected = sample_embedding(GaussianSampler(), KEY, "scope", "name")
    np.testing.assert_array_equal(sample_embedding(sampler, KEY, "scope", "name"), expected)


@pytest.mark.parametrize(
    ("key", "scope", "name"),
    [(Key.from_seed(1), "scope", "name"), (KEY, "trial", "name"), (KEY, "scope", "other")],
    ids=["key", "scope", "name"],
)
def test_another_key_scope_or_name_gives_another_embedding(sampler, key, scope, name):
    difference = sample_embedding(sampler, key, scope, name) - sample_embedding(sampler, KEY, "scope", "name")
    assert np.linalg.norm(difference) > 0.3


def test_samples_have_the_variance_of_the_fitted_voices_and_copy_none(sampler):
    _, variables = bundled.load_checkpoint(bundled.get_bundled_path("voices"))
    components = [variables["female"], variables["male"]]
    fitted = np.concatenate([item["mean"] + item["fitted_directions"] @ item["axes"] for item in components])
    sampled = np.stack([sample_embedding(sampler, KEY, str(index)) for index in range(500)])
    assert np.linalg.norm(sampled[:, None] - fitted, axis=-1).min() > 0.6
    assert sampled.var(axis=0).sum() == pytest.approx(fitted.var(axis=0).sum(), rel=0.15)
