"""Tests of the shipped F0 regressor."""

import numpy as np
import pytest
from helpers import EXAMPLE

import vpjax
from vpjax.metrics.utility import compute_pitch_agreement
from vpjax.prosody.f0_extraction import F0_RANGE_HZ, build_f0_extractor
from vpjax.runtime.mesh import InferenceRuntime

POOL = vpjax.SpeakerPool()
SEX_MASKS = [np.array(POOL.sexes) == sex for sex in "fm"]


@pytest.fixture(scope="module")
def predicted_contours(example):
    """The example's F0 for the mean female and the mean male embedding."""
    voices = np.stack([POOL.embeddings("xvector")[mask].mean(0) for mask in SEX_MASKS])
    return vpjax.F0Predictor().predict([example, EXAMPLE], voices)


def test_predicted_f0_has_the_median_of_the_target_speaker(predicted_contours):
    medians = [np.median(f0_hz[f0_hz > 0]) for f0_hz in predicted_contours]

    assert medians == pytest.approx([np.median(POOL.pitch_hz[mask]) for mask in SEX_MASKS], rel=0.1)


def test_predicted_f0_follows_the_source_intonation(predicted_contours, example):
    [source_f0_hz] = build_f0_extractor(InferenceRuntime(), *F0_RANGE_HZ)([example])

    metrics = compute_pitch_agreement([(source_f0_hz, predicted_contours[0])])

    assert metrics["correlation"] > 0.6
    assert metrics["voicing_percent"] > 88
