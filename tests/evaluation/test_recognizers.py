"""Selecting the ASR model that the WER is measured with."""

import pytest

from vpjax.evaluation import recognizers
from vpjax.evaluation.comparison import load_comparisons
from vpjax.evaluation.protocol import load_protocol


class FakeWhisper:
    def __init__(self, *_):
        pass

    def transcribe(self, waveforms):
        return ["Um, nobody recorded it."] * len(waveforms)


@pytest.mark.parametrize(
    ("overrides", "model", "normalization"),
    [
        ([], None, "plain"),
        (["model=wav2vec2"], None, "plain"),
        (["model=Whisper-Small"], "whisper-small", "whisper"),
        (["model=openai/whisper-base"], "whisper-base", "whisper"),
        (["model=whisper-base", "normalization=plain"], "whisper-base", "plain"),
        (["model=runs/Whisper-base"], "runs/Whisper-base", "plain"),
    ],
)
def test_recognizer_determines_the_default_normalization(overrides, model, normalization):
    config = load_protocol("2024", [f"recognizer.{override}" for override in overrides]).recognizer
    assert (config.model, config.normalization) == (model, normalization)


def test_results_of_two_recognizers_are_kept_and_compared_apart(evaluate_with_fakes, workdir, monkeypatch):
    monkeypatch.setattr(recognizers, "WhisperModel", FakeWhisper)
    for asr, expected_wer in ((None, 0), ("whisper-base", 100 / 3)):
        results = evaluate_with_fakes(asr=asr, overrides=["protocol.attackers.streams=no"])
        assert results["splits"]["dev"]["utility"]["wer_percent"] == pytest.approx(expected_wer)
    assert len(results["weights"]["recognizer"]) == 64
    titles = [comparison.title for comparison in load_comparisons(workdir)]
    assert sorted(title.endswith("recognizer whisper-base") for title in titles) == [False, True]
