"""Parity of the PII tagger with `transformers`, on the tiny checkpoint that evaluate/parity/pii_tagger.py stored."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

from vpjax.checkpoints import privacy_filter
from vpjax.checkpoints.hub import ModelFiles
from vpjax.checkpoints.mapped_file import MappableModelFiles, MappedFile
from vpjax.config.system import HubWeights
from vpjax.errors import WeightsError
from vpjax.redaction.tagger import build_network, compute_windowed_logits
from vpjax.runtime.bucketing import BatchItem
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.utils import files

REFERENCE = Path(__file__).parents[1] / "checkpoints/references/privacy_filter"
CONFIG = privacy_filter.read_config(REFERENCE / "config.json")


def build_tiny_network(is_streamed):
    runtime = InferenceRuntime("float32")
    runtime.on_cpu = is_streamed  # An accelerator runs the whole module.
    return build_network(MappedFile(REFERENCE / "model.safetensors"), CONFIG, runtime)


@pytest.mark.slow
@pytest.mark.parametrize("is_streamed", [True, False], ids=["streamed", "module"])
def test_padded_logits_match_transformers(is_streamed):
    reference = np.load(REFERENCE / "outputs.npz")
    token_ids = reference["token_ids"]
    _, logits = build_tiny_network(is_streamed)([BatchItem((token_ids[::-1][:150],)), BatchItem((token_ids,))])
    np.testing.assert_allclose(logits[: len(token_ids)], reference["logits"], atol=2e-4)


@pytest.mark.parametrize("length", [1, 128, 129, 1024, 1025, 1920, 1921, 5000])
def test_windows_give_each_token_its_own_logits_with_context(length):
    def return_neighbours(items):
        windows = [np.pad(item.sequences[0], 64, constant_values=-1) for item in items]
        return [np.stack([window[:-128], window[64:-64], window[128:]], axis=1) for window in windows]

    token_ids = np.arange(length)
    _, logits = compute_windowed_logits(return_neighbours, [token_ids[:1], token_ids])
    np.testing.assert_array_equal(logits, return_neighbours([BatchItem((token_ids,))])[0])


def test_checkpoint_with_unused_tensors_is_refused():
    with pytest.raises(WeightsError, match="left over"):
        privacy_filter.read_variables(
            MappedFile(REFERENCE / "model.safetensors"), dataclasses.replace(CONFIG, layers=1)
        )


def test_mapped_file_is_verified_again_after_it_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("VPJAX_CACHE", str(tmp_path / "cache"))
    content = (REFERENCE / "model.safetensors").read_bytes()
    path = tmp_path / "tiny/model.safetensors"
    path.parent.mkdir()
    path.write_bytes(content)
    model_files = MappableModelFiles(HubWeights("test/tiny", "0", {path.name: files.compute_sha256(path)}), tmp_path)
    assert model_files.map_file(path.name).tensors["score.bias"].shape == (len(CONFIG.labels),)
    path.write_bytes(content[:-2])
    with pytest.raises(WeightsError, match="damaged"):
        model_files.map_file(path.name)


@pytest.mark.weights
def test_token_ids_match_transformers():
    tokenizer = privacy_filter.load_tokenizer(ModelFiles(HubWeights.from_name("pii_tagger"), None))
    expected = [
        40617, 922, 1308, 382, 5372, 1730, 293, 6, 1697, 847, 326, 575, 4561, 540, 220, 899, 102209, 9903,
    ]  # fmt: skip
    assert tokenizer.encode_ordinary(" hello my name is zoë o'brien and i live at 12 Elm Street") == expected
