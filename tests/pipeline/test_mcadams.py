"""Tests of the McAdams system."""

import runpy

import numpy as np
import pytest
import soundfile
from helpers import EXAMPLE, REFERENCE, ROOT, needs_speech, read_samples

import vpjax
from vpjax import cli

pytestmark = pytest.mark.filterwarnings("ignore::vpjax.WeakSystem")

# The definition, a frame at a time in float64.
reference_mcadams = runpy.run_path(str(ROOT / "evaluate/benchmarks/baseline_signals.py"))["apply_mcadams"]


def build_anonymizer(coefficient):
    return vpjax.Anonymizer("mcadams", overrides=[f"coefficients=[{coefficient}, {coefficient}]"])


def compute_snr_db(reference, samples):
    return 10 * np.log10(np.square(reference).sum() / np.square(reference - samples).sum())


@needs_speech
def test_the_output_matches_the_challenge_baseline():
    output = build_anonymizer(0.8)(read_samples(REFERENCE / "1272-128104-0000.flac"), 16000)
    assert compute_snr_db(read_samples(REFERENCE / "1272-128104-0000.mcadams-0.8.flac"), output) > 60


@pytest.mark.parametrize(("coefficient", "sample_count"), [(0.5, 20480), (0.7, 20481), (0.9, 61003)])
def test_the_output_matches_the_definition_across_windows(example, coefficient, sample_count):
    samples = example[8000 : 8000 + sample_count]
    expected = reference_mcadams(samples, coefficient)
    assert compute_snr_db(expected, build_anonymizer(coefficient)(samples, 16000)) > 60


def test_signals_that_are_not_speech_stay_finite_and_keep_their_length():
    indices = np.arange(9000)
    signals = [
        np.zeros(9000),
        np.full(9000, 0.5),
        np.sin(0.2 * indices),
        (-1) ** indices,
        indices % 100 == 0,
        indices[:100],
        1e5 * indices,
        np.zeros(0),
    ]
    outputs = build_anonymizer(0.5).arrays([signal.astype(float) for signal in signals], 16000)
    assert [len(output) for output in outputs] == [len(signal) for signal in signals]
    assert all(np.isfinite(output).all() for output in outputs)
    assert not outputs[0].any()


def test_the_output_depends_on_the_name_and_not_on_the_batch_or_a_silent_channel(example, key_file):
    anonymizer = vpjax.Anonymizer("mcadams", key_file=key_file)
    first, second = anonymizer.arrays([example, example], 22050, names=["a", "b"])
    stereo = anonymizer(np.outer(example, [1, 0]), 22050, name="a")
    np.testing.assert_allclose(stereo, np.outer(first, [1, 0]), atol=1e-3)
    assert compute_snr_db(first, second) < 10


def test_the_system_warns_that_it_is_weak():
    with pytest.warns(vpjax.WeakSystem, match=r"equal error rate of \d"):
        vpjax.Anonymizer("mcadams")


def test_a_file_with_nan_fails_alone_also_when_the_job_resumes(tmp_path, capsys):
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "good.flac").write_bytes(EXAMPLE.read_bytes())
    soundfile.write(tmp_path / "in" / "bad.wav", np.append(np.zeros(99999), np.nan), 16000, "FLOAT")
    command = ["anonymize", f"--input={tmp_path}/in", f"--output={tmp_path}/out", "--config=mcadams", "--keep_names"]
    assert [cli.run(command), cli.run(command)] == [1, 1]
    assert "bad.wav: it holds NaN" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["good.wav"]


@pytest.mark.parametrize(
    ("options", "message"), [({"keep": "words"}, "no choice of keep"), ({"overrides": ["coefficients=[1, 1]"]}, "0.95")]
)
def test_invalid_settings_are_refused(options, message):
    with pytest.raises(vpjax.UsageError, match=message):
        vpjax.Anonymizer("mcadams", **options)
