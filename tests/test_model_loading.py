"""Tests of `vpjax.load_model` and of the functions that compute its networks' inputs."""

import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import vpjax
from vpjax.checkpoints import bundled
from vpjax.model_inputs import compute_phone_features, load_feature_extractor, load_vocabulary
from vpjax.model_loading import list_models

SHIPPED_NETWORKS = sorted(set(bundled.list_bundled_models()) - {"pool", "voices"})


def test_model_list_has_every_shipped_network_and_the_public_models():
    assert list_models() == sorted([*SHIPPED_NETWORKS, "diarizer", "kokoro", "parakeet", "wav2vec2"])


@pytest.mark.parametrize("name", SHIPPED_NETWORKS)
def test_variables_are_float32_jax_arrays_in_flax_collections(name):
    _, variables = vpjax.load_model(name)

    assert variables.keys() - {"batch_stats"} == {"params"}
    assert all(isinstance(leaf, jax.Array) and leaf.dtype == jnp.float32 for leaf in jax.tree.leaves(variables))


@pytest.mark.slow
def test_feature_extractor_and_module_reproduce_the_speaker_model(example):
    waveform = example[:16000]
    module, variables = vpjax.load_model("xvector")
    extract_features = load_feature_extractor("xvector")

    @jax.jit
    def embed(variables, waveforms, lengths):
        return module.apply(variables, *extract_features(waveforms, lengths))

    embeddings = embed(variables, waveform[None], np.array([len(waveform)]))

    expected = vpjax.SpeakerModel("xvector", precision="float32").embed([waveform])
    np.testing.assert_allclose(embeddings, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "expected_shape", "expected_lengths"),
    [("hifigan", (2, 20, 80), [20, 10]), ("aligner", (2, 16, 40), [8, 4])],
)
def test_feature_extractor_ignores_padding(name, expected_shape, expected_lengths, example):
    waveforms = np.stack([example[8000:11200]] * 2)
    zero_padded = waveforms * (np.arange(3200) < [[3200], [1600]])
    extract_features = jax.jit(load_feature_extractor(name))

    features, lengths = extract_features(waveforms, np.array([3200, 1600]))

    assert features.shape == expected_shape
    assert lengths.tolist() == expected_lengths
    np.testing.assert_array_equal(features, extract_features(zero_padded, np.array([3200, 1600]))[0])


@pytest.mark.parametrize("name", ["wgan_qc", "aligner"])
@pytest.mark.parametrize("relative_path", ["run", "run/model.safetensors"])
def test_export_loads_by_file_or_run_directory(name, relative_path, tmp_path):
    (tmp_path / "run").mkdir()
    shutil.copy(bundled.get_bundled_path(name), tmp_path / "run" / "model.safetensors")

    module, variables = vpjax.load_model(tmp_path / relative_path)

    expected_module, expected_variables = vpjax.load_model(name)
    assert module == expected_module
    jax.tree.map(np.testing.assert_array_equal, variables, expected_variables)


def test_directory_with_a_model_name_needs_a_path_prefix(tmp_path, monkeypatch):
    (tmp_path / "xvector").mkdir()
    shutil.copy(bundled.get_bundled_path("ecapa"), tmp_path / "xvector" / "model.safetensors")
    monkeypatch.chdir(tmp_path)

    assert vpjax.load_model("xvector")[0].config.architecture == "xvector"
    assert vpjax.load_model("./xvector")[0].config.architecture == "ecapa"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("x-vector", "Did you mean `xvector`.*acoustic, .*parakeet, .*xvector"),
        ("Parakeet", "Did you mean `parakeet`"),
        ("", "neither a model name nor an existing path"),
        ("pool", "`pool` is not a network.*SpeakerPool"),
        ("voices", "`voices` is not a network"),
        (bundled.get_bundled_path("pool"), "is not a network.*speaker pool"),
        ("s3://bucket/run", "s3://bucket/run is a URL"),
    ],
)
def test_invalid_name_is_rejected(name, message):
    with pytest.raises(vpjax.UsageError, match=message):
        vpjax.load_model(name)


@pytest.mark.parametrize("name", ["parakeet", "kokoro", "wav2vec2", "diarizer"])
def test_public_model_is_read_from_weights_dir(name, tmp_path):
    with pytest.raises(vpjax.WeightsError, match=f"{tmp_path.name}.* is missing"):
        vpjax.load_model(name, weights_dir=tmp_path)


def test_url_as_weights_dir_is_rejected():
    with pytest.raises(vpjax.UsageError, match="gs://bucket is a URL"):
        vpjax.load_model("parakeet", weights_dir="gs://bucket")


@pytest.mark.parametrize("name", ["wgan_qc", "fastspeech2", "kokoro", "wav2vec2"])
def test_network_without_audio_features_has_no_feature_extractor(name):
    with pytest.raises(vpjax.UsageError, match=f"{name} has no feature extractor"):
        load_feature_extractor(name)


def test_diarizer_has_no_vocabulary():
    with pytest.raises(vpjax.UsageError, match="diarizer has no vocabulary"):
        load_vocabulary("diarizer")


def test_aligner_vocabulary_matches_its_tokenizer():
    module, _ = vpjax.load_model("aligner")
    vocabulary = load_vocabulary("aligner")

    assert [vocabulary[token] for token in module.config.tokenize_phones("hI")] == ["", "h", "I", ""]


def test_phone_features_are_zero_padded():
    features, token_counts = compute_phone_features([".hI.", ".I."])

    assert token_counts.tolist() == [4, 3]
    assert features.any(axis=-1).tolist() == [[True] * 4, [True, True, True, False]]
