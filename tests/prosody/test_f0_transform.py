"""Tests of moving the source's F0 into a pseudo-speaker's range."""

import numpy as np
import pytest

from vpjax.asr.types import WORD_F0_RATE, Word
from vpjax.prosody.f0_transform import F0Range, map_f0, transfer_f0
from vpjax.pseudo_speakers.pool import F0_QUANTILES

CONTOUR_SHAPE = np.sin(np.linspace(0, 9, 80))
PREDICTED_HZ = np.where(np.arange(80) % 10, 200, 0).astype(np.float32)
TARGET_QUANTILES_HZ = np.geomspace(160, 260, 50)
IS_ACTIVE = np.arange(900) < 600


def transfer_contour(median_hz, log_amplitude):
    word = Word("x", 2.0, 3.0, f0_hz=median_hz * np.exp(log_amplitude * CONTOUR_SHAPE))
    source_range = F0Range.from_contours([word.f0_hz])
    return transfer_f0(PREDICTED_HZ, WORD_F0_RATE, 2.0, [word], source_range, F0Range(np.log(200), 0.15))


def generate_random_contour(seed):
    rng = np.random.default_rng(seed)
    return rng.uniform(80, 150, 900) * (rng.random(900) < 0.7)


def test_transfer_removes_the_median_and_spread_of_the_source():
    np.testing.assert_allclose(transfer_contour(100, 0.1), transfer_contour(260, 0.3), rtol=1e-4)


def test_transfer_keeps_the_predicted_voicing():
    np.testing.assert_array_equal(transfer_contour(100, 0.1) > 0, PREDICTED_HZ > 0)


def test_transfer_keeps_the_shape_of_the_contour():
    is_voiced = PREDICTED_HZ > 0
    log_f0 = np.log(transfer_contour(100, 0.1)[is_voiced])
    assert np.corrcoef(log_f0, CONTOUR_SHAPE[is_voiced])[0, 1] > 0.999


@pytest.mark.parametrize("seed", range(5))
def test_median_mapping_gives_the_target_median(seed):
    f0_hz = generate_random_contour(seed)
    mapped_hz = map_f0(f0_hz, IS_ACTIVE, TARGET_QUANTILES_HZ, "median")
    assert np.median(mapped_hz[IS_ACTIVE & (f0_hz > 0)]) == pytest.approx(np.median(TARGET_QUANTILES_HZ))


@pytest.mark.parametrize("seed", range(5))
def test_quantile_mapping_gives_the_target_quantiles_in_the_order_of_the_source(seed):
    f0_hz = generate_random_contour(seed)
    is_mapped = IS_ACTIVE & (f0_hz > 0)
    mapped_hz = map_f0(f0_hz, IS_ACTIVE, TARGET_QUANTILES_HZ, "quantiles")[is_mapped]
    np.testing.assert_allclose(np.quantile(mapped_hz, F0_QUANTILES), TARGET_QUANTILES_HZ, rtol=0.01)
    assert (np.diff(mapped_hz[f0_hz[is_mapped].argsort()]) >= 0).all()


@pytest.mark.parametrize("mapping", ["median", "quantiles"])
@pytest.mark.parametrize("seed", range(5))
def test_mapping_leaves_unvoiced_and_inactive_frames_unchanged(seed, mapping):
    f0_hz = generate_random_contour(seed)
    is_excluded = ~IS_ACTIVE | (f0_hz == 0)
    mapped_hz = map_f0(f0_hz, IS_ACTIVE, TARGET_QUANTILES_HZ, mapping)
    np.testing.assert_array_equal(mapped_hz[is_excluded], f0_hz[is_excluded])
