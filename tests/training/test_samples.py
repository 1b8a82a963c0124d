"""The audio and spectrograms that synthesis tasks write for TensorBoard."""

import io

import jax
import numpy as np
import pytest
import soundfile
import tiny_models
from PIL import Image

from vpjax.training import metrics_writer
from vpjax.training.dataset import select_examples
from vpjax.training.loop import TrainingLoop
from vpjax.training.samples import SynthesisSample, draw_spectrograms
from vpjax.training.sharding import TrainingMesh
from vpjax.training.tasks import build_task, load_config


def read_media(workdir):
    """Returns each waveform or image by its tag and step."""
    media = {}
    for step, value in tiny_models.iter_tensorboard_values(workdir):
        if value.HasField("audio"):
            media[value.tag, step], _ = soundfile.read(io.BytesIO(value.audio.encoded_audio_string))
        elif value.HasField("image"):
            media[value.tag, step] = np.array(Image.open(io.BytesIO(value.image.encoded_image_string)))
    return media


def test_spectrograms_share_a_scale_and_have_low_bands_at_the_bottom():
    target = np.full((30, 80), -30.0)
    target[:, 0] = 0
    generated_panel, target_panel = np.split(draw_spectrograms([target[:20] - 5, target]).sum(-1), 2)
    assert target_panel[:, 0].argmax() == 2 * 79
    assert target_panel[0, 0] < generated_panel[2 * 79, 0] < target_panel[2 * 79, 0]
    assert (generated_panel[:, 20:] == target_panel[0, 0]).all()


def test_samples_continue_in_a_new_event_file_and_may_be_non_finite(tmp_path, monkeypatch):
    monkeypatch.setattr(metrics_writer, "_MAX_AUDIO_SECONDS_PER_EVENT_FILE", 0.015)
    waveform = np.tile([np.nan, 3, -0.5, 0], 40)
    writer = metrics_writer.MetricsWriter(tmp_path, 0, 3, False)
    for step in (1, 2, 3):
        writer.write_samples(step, [SynthesisSample(waveform, np.full((1, 80), np.nan))])
    writer.close()
    assert len(list((tmp_path / "tensorboard").iterdir())) == 2
    media = read_media(tmp_path)
    assert list(media) == [(tag, step) for step in (1, 2, 3) for tag in ("audio/0", "spectrogram/0")]
    np.testing.assert_allclose(media["audio/0", 3], np.tile([0, 1, -0.5, 0], 40), atol=1e-4)


@pytest.mark.slow
def test_vocoder_run_logs_held_out_utterances(data_dir, tmp_path):
    overrides = ("logged_samples=2", "source_filter.corrections=0", "data.seconds_a_speaker=1")
    assert tiny_models.train_model("hifigan", data_dir, tmp_path, 1, *overrides).metrics["learning_rate"] > 0
    media = read_media(tmp_path)
    assert set(media) == {(f"{kind}/{index}", 1) for kind in ("audio", "spectrogram") for index in range(2)}
    for index in range(2):
        waveform = media[f"audio/{index}", 1]
        assert 11000 < len(waveform) <= 19500  # the lengths of the corpus's utterances
        assert waveform.std() > 0
        assert media[f"spectrogram/{index}", 1].shape == (2 * 2 * 81, len(waveform) // 160, 3)


@pytest.mark.slow
@pytest.mark.weights
@pytest.mark.parametrize("name", ["acoustic", "cbhg", "fastspeech2"])
def test_predicted_frames_are_vocoded(data_dir, name):
    config = load_config(name, [*tiny_models.OVERRIDES[name], "data.seconds_a_speaker=1"])
    mesh = TrainingMesh("float32")
    task = build_task(config, select_examples(data_dir, config.data, config.can_validate_on), mesh, False)
    shapes = TrainingLoop(task, config, mesh).abstract_state["variables"]
    variables = jax.tree.map(lambda leaf: np.full(leaf.shape, 0.01, leaf.dtype), shapes)
    [sample] = task.synthesize_samples(variables, 1)
    assert sample.mel.shape == sample.target_mel.shape == (len(sample.waveform) // 160, 80)
    assert 11000 < len(sample.waveform) <= 19500
    assert sample.waveform.std() > 0
