"""The distillation task, mostly with a teacher that outputs the first harmonic of Kokoro's excitation."""

import jax
import numpy as np
import pytest
import tiny_models
from sine_teacher import SineTeacher

import vpjax
from vpjax.config.system import HubWeights
from vpjax.models.distilled_generator import SAMPLE_RATE, SAMPLES_PER_FRAME
from vpjax.models.istftnet import compute_source_phases
from vpjax.training import dataset, feature_cache, tasks, teacher
from vpjax.training.sharding import TrainingMesh


@pytest.fixture
def overrides(monkeypatch, tmp_path):
    monkeypatch.setattr(teacher, "Teacher", SineTeacher)
    monkeypatch.setattr(SineTeacher, "phrase_count", 0)
    return [*tiny_models.OVERRIDES["distilled_generator"], f"data.cache_dir={tmp_path / 'cache'}"]


def build_task(data_dir, overrides):
    config = tasks.load_config("distilled_generator", overrides)
    data = dataset.select_examples(data_dir, config.data, config.can_validate_on)
    return tasks.build_task(config, data, TrainingMesh("float32"), progress=False)


def test_every_crop_has_the_phase_of_the_teachers_excitation(data_dir, overrides):
    task = build_task(data_dir, overrides)
    batches = [task.get_batch(step) for step in range(1, 6)]
    rows = [batch.load_row(item) for batch in batches for item in batch.items]

    for row in rows:
        phases, _ = compute_source_phases(jax.numpy.array(row["f0_hz"])[None, :, None] / SAMPLE_RATE, SAMPLES_PER_FRAME)
        sine = 0.1 * np.sin((phases[0, ..., 0] + row["start_phase"]) * (np.pi / 2**31))
        is_compared = row["frame_weights"] > 0
        np.testing.assert_allclose(row["frames"][is_compared, 4:], sine[is_compared], atol=1e-3)
    assert {(row["frame_weights"][0], row["frame_weights"][-1]) for row in rows} == {(0, 0), (0, 1), (1, 0)}


def test_interrupted_caching_resumes_with_the_same_data(data_dir, overrides, monkeypatch, tmp_path):
    expected_batch = build_task(data_dir, [*overrides, f"data.cache_dir={tmp_path / 'whole'}"]).get_batch(1)
    total_count = SineTeacher.phrase_count
    monkeypatch.setattr(feature_cache, "_CHUNK_SECONDS", 3)
    monkeypatch.setattr(SineTeacher, "max_phrase_count", total_count + 10)
    with pytest.raises(KeyboardInterrupt):
        build_task(data_dir, overrides)
    monkeypatch.setattr(SineTeacher, "max_phrase_count", np.inf)

    batch = build_task(data_dir, overrides).get_batch(1)

    assert SineTeacher.phrase_count == 2 * total_count
    for item, expected_item in zip(batch.items, expected_batch.items, strict=True):
        np.testing.assert_equal(batch.load_row(item), expected_batch.load_row(expected_item))


@pytest.mark.slow
def test_student_learns_and_its_export_loads(data_dir, overrides, tmp_path):
    schedule = ["steps=40", "optimizer={kind: adamw, rate: 0.02, warmup_steps: 0}"]

    result = vpjax.train("distilled_generator", data_dir, tmp_path / "run", overrides=[*overrides, *schedule])

    losses = tiny_models.read_metric(tmp_path / "run")
    assert np.mean(losses[-5:]) < 0.5 * losses[0]
    module, _ = vpjax.load_model(result.export)
    assert module.config.width == 8


@pytest.mark.parametrize("seed", range(20))
def test_prompt_and_its_durations_fit_the_tts_model(seed):
    rng = np.random.default_rng(seed)
    phones = teacher.sample_prompt("nobody recorded this extraordinarily complicated sentence", rng).phones

    durations = teacher._vary_durations(rng.uniform(0, 8, len(phones) + 2), phones, rng)

    assert 2 <= len(phones) <= 510
    assert durations.min() >= 1
    assert durations.sum() <= 32 * 40


@pytest.mark.weights
@pytest.mark.slow
def test_teacher_records_kokoros_speech():
    prompt = teacher.TeacherPrompt("həlˈO.", np.random.default_rng(0))

    [example] = teacher.Teacher(HubWeights.from_name("kokoro"), "auto", None).generate_examples([prompt])

    features, samples = np.split(np.float32(example.frames), [512], axis=1)
    assert samples.shape == (len(example.f0_hz), SAMPLES_PER_FRAME)
    assert 0.01 < samples.std() < 0.3
    np.testing.assert_allclose(features.mean(0), 0, atol=0.01)
