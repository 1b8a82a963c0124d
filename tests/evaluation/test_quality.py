"""Predicted quality: DNSMOS against its makers' code, and its fields in the results."""

import numpy as np
import pytest
from helpers import EXAMPLE, read_samples

import vpjax
from vpjax.evaluation import dnsmos


class DurationModel:
    """Stands in for DNSMOS, and scores a waveform by its duration in seconds."""

    def predict_scores(self, waveform):
        return np.array([len(waveform) / 16000, 4.0])


@pytest.fixture
def fake_dnsmos(monkeypatch):
    monkeypatch.setattr(dnsmos, "is_installed", lambda: True)
    monkeypatch.setattr(dnsmos, "Dnsmos", DurationModel)


@pytest.fixture(scope="module")
def model():
    pytest.importorskip("speechmos")
    return dnsmos.Dnsmos()


def test_scores_match_microsofts_code_at_any_gain(model):
    waveform = read_samples(EXAMPLE)[:40000]
    expected = pytest.importorskip("speechmos.dnsmos").run(0.9 * waveform / np.abs(waveform).max(), 16000)
    assert model.predict_scores(waveform / 100) == pytest.approx([expected["ovrl_mos"], expected["p808_mos"]], abs=1e-3)


def test_digital_silence_gets_the_lowest_score(model):
    assert model.predict_scores(np.zeros(16000, np.float32)).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("seconds", "expected_starts"), [(0.1, [0, 0, 0]), (9.5, [0]), (12, [0, 1, 2]), (35, [*range(7), 24, 25])]
)
def test_windows_are_those_of_microsofts_script(seconds, expected_starts):
    windows = dnsmos.split_into_windows(np.arange(round(16000 * seconds)) / 16000)
    assert [window[0] for window in windows] == expected_starts


def test_changed_weights_are_refused(monkeypatch):
    pytest.importorskip("speechmos")
    monkeypatch.setitem(dnsmos.SHA256_BY_FILE, dnsmos.P835_FILE, "0" * 64)
    with pytest.raises(vpjax.WeightsError, match=r"sig_bak_ovr\.onnx is missing or has changed"):
        dnsmos.Dnsmos()


@pytest.mark.usefixtures("fake_dnsmos")
def test_results_and_report_have_the_mean_and_worst_quality(evaluate_with_fakes, workdir):
    lengths = iter([8000, 16000] * 100)
    overrides = ["protocol.quality.utterances=null", "protocol.attackers.streams=no"]
    results = evaluate_with_fakes(config=lambda samples, _: samples[: next(lengths)], overrides=overrides)
    assert results["splits"]["dev"]["utility"]["quality"] == {
        "utterances": 16,
        "original": {"overall": 1.875, "worst_overall": 1.875, "p808": 4},
        "anonymized": {"overall": 0.75, "worst_overall": 0.5, "p808": 4},
    }
    assert "dnsmos_p835" in results["weights"]
    assert "Predicted quality (dev, 16 utterances)" in (workdir / "report.html").read_text()


def test_quality_is_null_without_the_extra(evaluate_with_fakes):
    results = evaluate_with_fakes(overrides=["protocol.attackers.streams=no"])
    assert results["splits"]["dev"]["utility"]["quality"] is None
