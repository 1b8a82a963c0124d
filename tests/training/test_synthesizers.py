"""Training the vocoder and the models that predict mel frames."""

import jax
import numpy as np
import pytest
import tiny_models
from helpers import EXAMPLE_TEXT

import vpjax
from vpjax.asr.phone_aligner import PhoneAligner
from vpjax.checkpoints import bundled
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text import tokenization
from vpjax.training import targets
from vpjax.vocoder.mel_analysis import build_mel_extractor

pytestmark = pytest.mark.slow
NO_VALIDATION = "data.validation_share=0"


@pytest.fixture(scope="module")
def acoustic_workdir(data_dir, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("acoustic")
    optimizer = "optimizer={kind: adamw, rate: 0.01, warmup_steps: 0}"
    tiny_models.train_model("acoustic", data_dir, workdir, 30, "steps=30", optimizer, NO_VALIDATION)
    return workdir


@pytest.fixture(scope="module")
def acoustic_model(acoustic_workdir):
    return vpjax.VoiceConverter(acoustic_workdir)


@pytest.fixture(scope="module")
def posterior_cbhg_export(data_dir, tmp_path_factory):
    overrides = ("frozen=null", "recognizer=conformer_phones", "data.seconds_a_speaker=1", NO_VALIDATION)
    return tiny_models.train_model("cbhg", data_dir, tmp_path_factory.mktemp("cbhg"), 1, *overrides).export


def read_params(export):
    _, variables = bundled.load_checkpoint(export)
    return variables["params"]


def test_discriminators_start_in_resumed_run_and_are_not_exported(data_dir, tmp_path):
    overrides = ("loss.adversarial_after=2", "source_filter.corrections=0", NO_VALIDATION)
    assert tiny_models.train_model("hifigan", data_dir, tmp_path, 2, *overrides).metrics["discriminator_loss"] == 0
    result = tiny_models.train_model("hifigan", data_dir, tmp_path, 4, *overrides)
    for name in ("discriminator_loss", "adversarial_loss", "feature_loss"):
        assert result.metrics[name] > 0
    assert set(read_params(result.export)) == {"stack", "head"}


def test_hifigan_generator_learns(data_dir, tmp_path, example):
    sizes = "width: 16, upsampling: [16, 10], upsampling_sizes: [32, 20], block_sizes: [3], block_dilations: [[1]]"
    overrides = ("source_filter=null", f"hifigan={{{sizes}}}", "steps=30", "optimizer={rate: 0.01, warmup_steps: 0}")
    tiny_models.train_model("hifigan", data_dir, tmp_path, 30, *overrides, NO_VALIDATION)
    losses = tiny_models.read_metric(tmp_path)
    assert np.mean(losses[-5:]) < 0.8 * np.mean(losses[:2])
    vocoder = vpjax.Vocoder(tmp_path)
    [frames] = vocoder.analyze([example[:8000]])
    [waveform] = vocoder.render([frames.mel])
    assert waveform.shape == (8000,)


@pytest.mark.weights
def test_cbhg_converts_from_posteriors(posterior_cbhg_export, example):
    model = vpjax.VoiceConverter(posterior_cbhg_export)
    [frames] = model.convert([example[:16001]], [model.table_voice(model.speakers[:1])])
    assert frames.mel.shape == (101, 80)
    assert np.isfinite(frames.mel).all()


@pytest.mark.weights
def test_cbhg_table_voice_scales_speaker_and_shared_rows(posterior_cbhg_export):
    model = vpjax.VoiceConverter(posterior_cbhg_export)
    first = model.table_voice(model.speakers[:1])
    second = model.table_voice(model.speakers[1:2])
    mixed = model.table_voice(model.speakers[:2], alpha=2, beta=0.5)
    np.testing.assert_allclose(mixed[:48], first[:48] + second[:48], atol=1e-6)
    np.testing.assert_allclose(mixed[48:], first[48:] / 2)


@pytest.mark.weights
def test_cbhg_refuses_posteriors_of_another_recognizer(posterior_cbhg_export):
    with pytest.raises(vpjax.UsageError, match="was not trained on the posteriors of conformer_speaker"):
        vpjax.VoiceConverter(posterior_cbhg_export, recognizer="conformer_speaker")


@pytest.mark.weights
def test_fine_tuning_cbhg_keeps_known_rows_and_adds_zero_rows(data_dir, tmp_path):
    overrides = ("optimizer={kind: sgd, rate: 1e-4}", NO_VALIDATION)
    initial = tiny_models.train_model(
        "cbhg", data_dir, tmp_path / "initial", 1, *overrides, "data.validation_speakers=[speaker0]"
    )
    fine_tuned = tiny_models.train_model(
        "cbhg", data_dir, tmp_path / "fine_tuned", 1, *overrides, f"init={initial.export}"
    )
    expected_params = read_params(initial.export)
    expected_params["table"] = np.pad(expected_params["table"], ((1, 0), (0, 0)))
    differences = jax.tree.map(np.subtract, read_params(fine_tuned.export), expected_params)
    assert max(np.abs(difference).max() for difference in jax.tree.leaves(differences)) < 1e-3


@pytest.mark.weights
def test_acoustic_model_learns(acoustic_workdir):
    losses = tiny_models.read_metric(acoustic_workdir)
    assert np.mean(losses[-5:]) < 0.8 * np.mean(losses[:2])


@pytest.mark.weights
def test_acoustic_model_shifts_f0_to_requested_median(acoustic_model, example):
    [frames] = acoustic_model.convert([example[:16000]], np.eye(1, 512), median_hz=[90])
    assert np.median(frames.hz[frames.hz > 0]) == pytest.approx(90)


@pytest.mark.weights
def test_acoustic_model_uses_given_f0_contour(acoustic_model, example):
    f0_hz = np.linspace(100, 200, 100, dtype=np.float32)
    [frames] = acoustic_model.convert([example[:16000]], np.eye(1, 512), tracks=[f0_hz])
    np.testing.assert_array_equal(frames.hz, f0_hz)


@pytest.mark.weights
@pytest.mark.parametrize(
    ("argument", "expected_message"),
    [
        ({"voices": np.eye(1, 704)}, r"shape \(1, 512\) and not \(1, 704\)"),
        ({"codes": 7}, r"no codebook of 7\. It has \[4, 8\]"),
        ({"median_hz": [0]}, "median_hz needs"),
        ({"tracks": [np.zeros(9)]}, "its track has 9"),
    ],
)
def test_acoustic_model_refuses_invalid_argument(acoustic_model, example, argument, expected_message):
    arguments = {"voices": np.eye(1, 512)} | argument
    with pytest.raises(vpjax.UsageError, match=expected_message):
        acoustic_model.convert([example[:16000]], **arguments)


@pytest.mark.weights
def test_acoustic_model_has_no_speaker_table(acoustic_model):
    with pytest.raises(vpjax.UsageError, match="has no table"):
        acoustic_model.table_voice(["speaker0"])


def test_token_ends_align_phones_with_their_spectra(example):
    waveform = np.tile(example, 2)
    phones = tokenization.tokenize_text(f"{EXAMPLE_TEXT} {EXAMPLE_TEXT}", "phones", False)
    [start_frames] = PhoneAligner(InferenceRuntime()).align_phones([waveform], [phones])
    [mel] = build_mel_extractor(InferenceRuntime())([waveform])

    code_points, end_frames = targets.compute_token_ends(phones, start_frames, len(mel)).T

    durations = np.diff(end_frames, prepend=0)
    assert durations.min() > 0
    assert end_frames[-1] == len(mel)
    assert chr(code_points[len(code_points) // 2]) == ","  # the pause between the two sentences
    frame_tokens = np.repeat(code_points, durations)
    spectral_tilt = mel[:, 60:].mean(1) - mel[:, :20].mean(1)
    fricative_tilt = np.median(spectral_tilt[frame_tokens == ord("s")])
    nasal_tilt = np.median(spectral_tilt[frame_tokens == ord("n")])
    assert fricative_tilt > nasal_tilt + 5
