"""Tests of the papers' samplers, on the shipped pool."""

import collections
import functools

import numpy as np
import pytest

import vpjax
from vpjax.config.system import load_config
from vpjax.pipeline.registry import load_sampler
from vpjax.pseudo_speakers.key import Key
from vpjax.speaker.loading import load_plda_scorer
from vpjax.speaker.similarity import compute_cosine_similarity

KEY = Key.from_seed(0)
POOL = vpjax.SpeakerPool()
XVECTORS = POOL.embeddings("xvector")
XVECTOR_PSEUDOINVERSE = np.linalg.pinv(XVECTORS.T.astype(float))
JOINED_EMBEDDINGS = np.hstack([XVECTORS, POOL.embeddings("ecapa")])
IS_FEMALE = np.array(POOL.sexes) == "f"
SOURCE_INDICES = np.arange(0, len(XVECTORS), 6)
score_plda = load_plda_scorer(["xvector"])


def sample_speakers(config, *overrides, sources=XVECTORS[SOURCE_INDICES], sex="", scope=""):
    """Returns a pseudo-speaker for each of the `sources`, which are speaker embeddings."""
    sampler = load_sampler(load_config(config, overrides))
    speakers = []
    for index, embedding in enumerate(sources):
        get_source = functools.partial(vpjax.SourceSpeaker, embedding, sex)
        speakers.append(sampler.sample_speaker(vpjax.KeyedRandom(KEY, (scope, str(index))), get_source))
    return speakers


def sample_embeddings(config, *overrides, **options):
    return np.stack([speaker.embedding for speaker in sample_speakers(config, *overrides, **options)])


def sample_female_mask(*overrides, **options):
    """Returns whether each pseudo-speaker of the `pool` system has a typically female F0."""
    speakers = sample_speakers("pool", *overrides, **options)
    return np.array([np.median(speaker.f0_quantiles_hz) > 160 for speaker in speakers])


def find_averaged_speakers(embedding):
    """Returns the pool's indices whose mean is `embedding`. They are unique, as speakers are fewer than dimensions."""
    weights = XVECTOR_PSEUDOINVERSE @ embedding
    indices = np.flatnonzero(weights > 1e-3)
    np.testing.assert_allclose(weights[indices], 1 / len(indices), atol=1e-4)
    return indices


@pytest.mark.parametrize(("distance", "affinity"), [("plda", score_plda), ("cosine", compute_cosine_similarity)])
@pytest.mark.parametrize(("proximity", "sign"), [("far", 1), ("near", -1)])
def test_half_of_the_farthest_or_nearest_third_is_averaged(distance, affinity, proximity, sign):
    overrides = [f"pool.distance={distance}", f"pool.proximity={proximity}", "pool.gender=same"]
    [embedding] = sample_embeddings("pool", *overrides, sources=XVECTORS[:1], sex="m")
    male_indices = np.flatnonzero(~IS_FEMALE)
    [scores] = affinity(XVECTORS[:1], XVECTORS[male_indices])
    candidates = male_indices[np.argsort(sign * scores)[:50]]
    averaged = find_averaged_speakers(embedding)
    assert len(averaged) == 25
    assert set(averaged) < set(candidates)


def test_dense_clusters_are_larger_than_sparse_ones_which_have_at_least_two_speakers():
    sources = XVECTORS[SOURCE_INDICES[:12]]
    sizes = {}
    for proximity in ("dense", "sparse"):
        embeddings = sample_embeddings("pool", f"pool.proximity={proximity}", "pool.clusters=3", sources=sources)
        sizes[proximity] = [len(find_averaged_speakers(embedding)) for embedding in embeddings]
    assert min(sizes["dense"]) > max(sizes["sparse"])
    assert min(sizes["sparse"]) >= 2


def test_same_and_opposite_gender_follow_the_estimated_sex():
    same = sample_female_mask("pool.proximity=random", "pool.gender=same")
    opposite = sample_female_mask("pool.proximity=random", "pool.gender=opposite")
    assert (same == IS_FEMALE[SOURCE_INDICES]).mean() > 0.9
    assert (same != opposite).all()


def test_a_given_sex_overrides_the_estimate():
    assert sample_female_mask("pool.proximity=random", "pool.gender=same", sex="f").all()


def test_the_default_gender_is_independent_of_the_source():
    counts = collections.Counter(zip(sample_female_mask(), IS_FEMALE[SOURCE_INDICES], strict=True))
    assert len(counts) == 4
    assert min(counts.values()) >= 5


@pytest.mark.parametrize("config", ["pool", "noise", "lookup", "ims"])
def test_a_pseudo_speaker_depends_far_more_on_the_scope_than_on_noise_in_the_source(config):
    sources = (JOINED_EMBEDDINGS if config == "ims" else XVECTORS)[SOURCE_INDICES]
    noise = 0.3 * sources.std(axis=0) * np.random.default_rng(0).standard_normal(sources.shape, np.float32)
    embeddings = sample_embeddings(config, sources=sources)
    noise_distances = np.linalg.norm(embeddings - sample_embeddings(config, sources=sources + noise), axis=1)
    scope_distances = np.linalg.norm(embeddings - sample_embeddings(config, sources=sources, scope="trial"), axis=1)
    assert scope_distances.min() > 0
    assert noise_distances.mean() < 0.15 * scope_distances.mean()


def test_more_noise_and_gradient_steps_each_lower_the_similarity_at_a_constant_norm():
    small_noise = sample_embeddings("noise", "noise.size=0.5")
    large_noise = sample_embeddings("noise", "noise.size=2")
    with_gradient = sample_embeddings("noise", "noise.size=2", "noise.gradient_steps=10")

    def compute_mean_score(embeddings):
        return np.diag(score_plda(embeddings, XVECTORS[SOURCE_INDICES])).mean()

    assert compute_mean_score(small_noise) > 0
    assert compute_mean_score(small_noise) > compute_mean_score(large_noise) > compute_mean_score(with_gradient)
    centered = np.vstack([small_noise, large_noise, with_gradient]) - XVECTORS.mean(axis=0)
    assert np.ptp(np.linalg.norm(centered, axis=1)) < 1e-3


def test_higher_table_presets_give_less_diverse_pseudo_speakers():
    spreads = [sample_embeddings("lookup", f"table.preset={preset}").std(axis=0).sum() for preset in (1, 2, 3, 4)]
    assert spreads == sorted(spreads, reverse=True)
    assert spreads[-1] > 0


def test_the_gan_samples_again_if_the_result_is_similar_to_the_source():
    first_samples = sample_embeddings("ims", "gan.max_cosine=1", sources=np.tile(JOINED_EMBEDDINGS[:1], (20, 1)))
    embeddings = sample_embeddings("ims", sources=first_samples)
    assert np.diag(compute_cosine_similarity(first_samples, embeddings)).max() < 0.7
