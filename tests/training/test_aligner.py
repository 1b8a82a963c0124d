"""The `aligner` task."""

import types

import numpy as np
import pytest
import tiny_models

import vpjax
from vpjax.checkpoints import exports
from vpjax.config.system import HubWeights
from vpjax.models.aligner import ALIGNER_FRAME_RATE
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.training import synthetic_alignments
from vpjax.training.tasks.aligner import AlignerMetadata
from vpjax.tts.kokoro import KokoroTTS

OVERRIDES = [
    *("width=32", "frame_layers=1", "token_layers=1", "batch_size=4", "max_seconds=3", "real_after=50", "steps=60"),
    *("optimizer.warmup_steps=0", "optimizer.rate=1e-2", "log_every=1"),
    *("data.validation_speakers=0", "data.validation_share=0.34"),
]


class ToneTTS:
    """Speaks each token as a tone, whose frequency depends on the token. Punctuation and spaces are silent."""

    sample_rate = 16000

    def __init__(self, *_):
        pass

    def predict_durations(self, requests):
        return [np.full(len(request.phones) + 2, 3) for request in requests]

    def predict_f0(self, requests):
        return [np.zeros(1) for _ in requests]

    def synthesize_speech(self, requests):
        [request] = requests
        frequencies = [0 if token in " ,." else 200 + 150 * (ord(token) % 23) for token in f" {request.phones} "]
        hz = np.repeat(frequencies, request.durations * self.sample_rate // ALIGNER_FRAME_RATE)
        waveform = 0.1 * np.sin(2 * np.pi * hz * np.arange(len(hz)) / self.sample_rate)
        return [types.SimpleNamespace(waveform=waveform)]


@pytest.fixture
def train_aligner(data_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(synthetic_alignments, "KokoroTTS", ToneTTS)

    def train(*overrides):
        all_overrides = [*OVERRIDES, f"data.cache_dir={tmp_path / 'cache'}", *overrides]
        return vpjax.train("aligner", data_dir, tmp_path / "run", overrides=all_overrides)

    return train


def test_aligner_learns_synthetic_durations_then_adds_real_speech(train_aligner, tmp_path):
    result = train_aligner()
    assert result.metrics["validation_frame_accuracy_percent"] > 70

    loss, synthetic_loss, real_loss = (
        np.array(tiny_models.read_metric(tmp_path / "run", name)) for name in ("loss", "synthetic_loss", "real_loss")
    )
    np.testing.assert_allclose(loss, synthetic_loss + np.repeat([0, 0.5], [50, 10]) * real_loss, rtol=1e-4)
    metadata, _ = exports.load_export(result.export, AlignerMetadata)
    shipped_aligner, _ = vpjax.load_model("aligner")
    assert metadata.network.symbols == shipped_aligner.config.symbols


def test_max_seconds_below_every_utterance_is_refused(train_aligner):
    with pytest.raises(vpjax.UsageError, match=r"No transcribed training utterance fits in max_seconds=0\.1"):
        train_aligner("max_seconds=0.1")


@pytest.mark.parametrize("seed", range(5))
def test_punctuation_frames_go_to_the_next_token(seed):
    speech = synthetic_alignments.synthesize_span(ToneTTS(), "a computer made it " * 8, np.random.default_rng(seed))
    frames = speech.waveform.reshape(speech.durations.sum(), -1)
    is_silent_token = np.array(list(f" {speech.phones} ")) == " "
    assert (np.abs(frames).max(1) < 0.01).tolist() == is_silent_token.repeat(speech.durations).tolist()


@pytest.mark.weights
def test_kokoro_waveform_has_the_labelled_length():
    tts = KokoroTTS(HubWeights.from_name("kokoro"), InferenceRuntime())
    speech = synthetic_alignments.synthesize_span(tts, "Nobody recorded this.", np.random.default_rng(0))
    assert len(speech.durations) == len(speech.phones) + 2
    assert len(speech.waveform) == speech.durations.sum() * 16000 // ALIGNER_FRAME_RATE
