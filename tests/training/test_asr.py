"""Training an ASR model."""

import shutil

import jax
import jiwer
import numpy as np
import pytest
import tiny_models

import vpjax
from vpjax.asr.wav2vec2 import Wav2Vec2Model
from vpjax.training.dataset import select_examples
from vpjax.training.loop import TrainingLoop
from vpjax.training.sharding import TrainingMesh
from vpjax.training.tasks import build_task, load_config

pytestmark = pytest.mark.slow
FAST_LEARNING = (
    "precision=bfloat16",
    "optimizer.rate=1e-2",
    "network.encoder.width=32",
    "augmentation={speeds: [1], noise: 0, band_masks: 0}",
    "data.validation_share=0",
)


@pytest.fixture(scope="module")
def trained_asr(data_dir, tmp_path_factory):
    return tiny_models.train_model("conformer", data_dir, tmp_path_factory.mktemp("conformer"), 250, *FAST_LEARNING)


@pytest.fixture(scope="module")
def untranscribed_data_dir(data_dir, tmp_path_factory):
    directory = tmp_path_factory.mktemp("untranscribed")
    speaker_directory = data_dir.parent / "voices" / "speaker3"
    shutil.copytree(speaker_directory, directory / "corpus" / "speaker", ignore=shutil.ignore_patterns("*.txt"))
    vpjax.prepare("folder", directory / "corpus", directory / "data")
    return directory / "data"


def test_asr_learns_transcripts_and_speakers(trained_asr, data_dir):
    assert trained_asr.metrics["speaker_accuracy"] > 0.6
    paths = [data_dir.parent / "voices" / "speaker3" / f"{index}.wav" for index in (3, 4, 5)]
    transcripts = vpjax.Transcriber(trained_asr.export).transcribe(paths)
    assert jiwer.cer(list(tiny_models.TRANSCRIPTS), [transcript.text for transcript in transcripts]) < 0.15
    assert {transcript.speaker for transcript in transcripts} == {"voices/speaker3"}


def test_data_without_transcripts_is_refused(untranscribed_data_dir, tmp_path):
    with pytest.raises(vpjax.UsageError, match="No training utterance has a transcript"):
        tiny_models.train_model("conformer", untranscribed_data_dir, tmp_path, 1)


def test_student_trains_on_pseudo_labels(trained_asr, untranscribed_data_dir, tmp_path):
    overrides = (f"pseudo_labels={{teacher: {trained_asr.export}, min_confidence: 0.3}}", f"init={trained_asr.export}")
    student = tiny_models.train_model("conformer", untranscribed_data_dir, tmp_path, 1, *FAST_LEARNING, *overrides)
    untrained_ctc_loss = tiny_models.read_metric(trained_asr.export.parent, "ctc_loss")[0]
    assert student.metrics["ctc_loss"] < 0.5 * untrained_ctc_loss


@pytest.mark.parametrize("deleted_token_count", [0, 1])
def test_validation_error_rates_count_deletions(data_dir, monkeypatch, deleted_token_count):
    config = load_config("conformer", [*tiny_models.OVERRIDES["conformer"], "punctuation=false"])
    data = select_examples(data_dir, config.data, config.can_validate_on)
    mesh = TrainingMesh("float32")
    task = build_task(config, data, mesh, False)

    def predict_references(function, variables, batches):
        for batch in batches:
            for row in map(batch.load_row, batch.items):
                tokens = row["tokens"].copy()
                tokens[np.count_nonzero(tokens) - deleted_token_count :] = 0
                yield {"tokens": tokens, "speaker": row["speaker"]}

    monkeypatch.setattr(mesh, "predict_items", predict_references)
    references = [example.entry.text.replace(",", "") for example in data.validation]
    error_count = deleted_token_count * len(references)
    expected_metrics = {
        "cer_percent": 100 * error_count / sum(len(reference) for reference in references),
        "wer_percent": 100 * error_count / sum(len(reference.split()) for reference in references),
        "speaker_percent": 100,
    }
    assert task.compute_validation_metrics({}) == pytest.approx(expected_metrics)


@pytest.mark.weights
def test_parakeet_weights_fill_whole_encoder(data_dir):
    config = load_config("conformer_parakeet")
    mesh = TrainingMesh("float32")
    task = build_task(config, select_examples(data_dir, config.data), mesh, False)
    expected_shapes = jax.tree.map(np.shape, TrainingLoop(task, config, mesh).abstract_state["variables"])
    loaded_shapes = jax.tree.map(np.shape, task.load_init_variables())
    for collection in ("params", "batch_stats"):
        assert loaded_shapes[collection]["encoder"] == expected_shapes[collection]["encoder"]


@pytest.mark.weights
def test_frozen_features_are_computed_once(data_dir, tmp_path, monkeypatch):
    cache_override = f"data.cache_dir={tmp_path / 'cache'}"
    first = tiny_models.train_model("conformer_phones", data_dir, tmp_path / "first", 2, cache_override)
    monkeypatch.delattr(Wav2Vec2Model, "__init__")  # so that the model can't be loaded again
    second = tiny_models.train_model("conformer_phones", data_dir, tmp_path / "second", 2, cache_override)
    assert "validation_per_percent" in first.metrics
    for name in ("loss", "validation_per_percent"):
        assert second.metrics[name] == first.metrics[name]
