"""Two networks share one wav2vec 2.0 pass."""

from types import SimpleNamespace

import numpy as np
import pytest

from vpjax.vc import content_encoder

WAVEFORMS = list(np.random.default_rng(0).normal(0.1, 1, (3, 150)).astype("f"))
CENTERED = [waveform - waveform.mean() for waveform in WAVEFORMS]


@pytest.fixture
def encoded_waveforms(monkeypatch):
    """Replaces wav2vec 2.0 with a fake whose layer `n` is `n` times the centered waveform, and lists its inputs."""
    inputs = []

    class FakeWav2Vec2:
        FRAME_RATE = 50
        config = SimpleNamespace(width=1)

        def __init__(self, *_):
            pass

        def extract_concatenated_features(self, waveforms, layers):
            inputs.extend(waveforms)
            return [np.outer(waveform - waveform.mean(), layers) for waveform in waveforms]

    monkeypatch.setattr(content_encoder, "Wav2Vec2Model", FakeWav2Vec2)
    return inputs


def build_encoder(layers, weights="base", prefetch_seconds=32):
    runtime = SimpleNamespace(dtype="f", prefetch_seconds=prefetch_seconds)
    return content_encoder.ContentEncoder(SimpleNamespace(weights=weights, layers=layers), runtime, None)


@pytest.mark.parametrize(
    ("layers", "weights", "prefetch_seconds", "expected_count"),
    [
        ((2, 11), "base", 32, 4),
        ((2, 11), "base", 1, 5),  # Only the last waveform's features fit.
        ((2, 4), "base", 32, 6),
        ((2, 11), "other", 32, 6),
    ],
)
def test_collected_features_equal_computed_ones(encoded_waveforms, layers, weights, prefetch_seconds, expected_count):
    collector = build_encoder((9,), prefetch_seconds=prefetch_seconds)
    encoder = build_encoder(layers, weights)
    with collector.collect_features():
        features = encoder.extract_features(WAVEFORMS[1:])
    features = encoder.extract_features(WAVEFORMS[:1]) + features
    np.testing.assert_allclose(features, np.multiply.outer(CENTERED, layers), atol=1e-5)
    np.testing.assert_allclose(collector.extract_features(CENTERED), np.multiply.outer(CENTERED, [9]), atol=1e-5)
    assert len(encoded_waveforms) == expected_count
