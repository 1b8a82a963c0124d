"""Tests of Kokoro through the public `TextToSpeech`."""

import jiwer
import numpy as np
import pytest
import soxr

import vpjax
from vpjax.asr.wav2vec2 import Wav2Vec2Model
from vpjax.config.system import HubWeights
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.tts import kokoro


@pytest.fixture(scope="module")
def tts():
    return vpjax.TextToSpeech("kokoro")


def test_voices_are_distinct_and_follow_from_the_seed():
    voices = vpjax.GaussianSampler().sample(3, np.random.default_rng(0))

    assert np.unique(voices, axis=0).shape == (3, 256)
    np.testing.assert_array_equal(voices, vpjax.GaussianSampler().sample(3, np.random.default_rng(0)))


@pytest.mark.weights
@pytest.mark.slow
def test_text_is_spoken_whole_across_chunks(tts, monkeypatch):
    monkeypatch.setattr(kokoro, "_MAX_CHUNK_TOKENS", 32)
    voices = vpjax.GaussianSampler().sample(1, np.random.default_rng(0))

    [waveform] = tts.synthesize(["Nobody said this, because a computer made it."], voices)

    asr = Wav2Vec2Model(HubWeights.from_name("wav2vec2"), InferenceRuntime())
    [text] = asr.transcribe([soxr.resample(waveform, tts.sample_rate, 16000)])
    assert jiwer.cer("nobody said this because a computer made it", text) < 0.05


@pytest.mark.weights
@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "texts", "size", "message"),
    [
        ("speak", ["Hello."], 256, "Use `synthesize`"),
        ("synthesize", ["Hello."], 704, r"shape \(1, 256\) and not \(1, 704\)"),
        ("synthesize", ["..."], 256, "has no phones"),
    ],
)
def test_invalid_call_is_refused(tts, method, texts, size, message):
    with pytest.raises(vpjax.UsageError, match=message):
        getattr(tts, method)(texts, np.zeros((1, size)))
