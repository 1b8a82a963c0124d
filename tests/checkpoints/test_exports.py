"""Tests of finding and reading exports and bundled checkpoints."""

import hashlib
import json

import pytest
import safetensors.numpy

import vpjax
from vpjax.checkpoints import bundled, exports
from vpjax.utils import files


def test_damaged_export_is_named(tmp_path):
    (tmp_path / "model.safetensors").write_text("not weights")
    with pytest.raises(vpjax.WeightsError, match=r"model\.safetensors is missing or damaged"):
        vpjax.SpeakerModel(tmp_path)


def test_unknown_model_name_gets_a_suggestion():
    with pytest.raises(vpjax.UsageError, match=r"neither a file nor a shipped model.*Did you mean `xvector`"):
        vpjax.SpeakerModel("xvektor")


def test_export_of_another_kind_is_refused():
    with pytest.raises(vpjax.UsageError, match="wgan_qc is not a speaker model, but a voice GAN"):
        vpjax.SpeakerModel("wgan_qc")


@pytest.mark.parametrize("class_name", ["SpeakerModel", "SpeakerPool", "Transcriber", "Vocoder"])
def test_url_is_refused_as_a_model_path(class_name):
    with pytest.raises(vpjax.UsageError, match="s3://bucket/model is a URL"):
        getattr(vpjax, class_name)("s3://bucket/model")


def test_export_in_a_bucket_is_downloaded_once_for_each_version(bucket, emulator, tmp_path, monkeypatch):
    monkeypatch.setenv("VPJAX_CACHE", str(tmp_path))
    with pytest.raises(vpjax.UsageError, match=f"{bucket}/run is neither a file nor a shipped model"):
        exports.locate_export(f"{bucket}/run")
    for name in ("wgan_qc", "pool"):
        content = bundled.get_bundled_path(name).read_bytes()
        files.write_atomically(files.parse_storage_path(f"{bucket}/run/model.safetensors"), content)
        assert exports.locate_export(f"{bucket}/run").read_bytes() == content
        emulator.requests.clear()
        assert exports.locate_export(f"{bucket}/run/model.safetensors").read_bytes() == content
        assert not any("alt=media" in path for _, path, _ in emulator.requests)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"format": 2}, "has format 2, which this release can't read"),
        ({"format": "1", "config": {}}, "damaged"),
        ({"format": 1}, "damaged"),
        ([], "damaged"),
    ],
)
def test_header_of_a_newer_or_invalid_format_is_refused(tmp_path, header, message):
    path = tmp_path / "model.safetensors"
    safetensors.numpy.save_file({}, path, {"vpjax": json.dumps(header)})
    with pytest.raises(vpjax.WeightsError, match=message):
        bundled.load_checkpoint(path)


def test_bundled_checkpoints_total_less_than_40_megabytes():
    assert sum(bundled.get_bundled_path(name).stat().st_size for name in bundled.list_bundled_models()) < 40e6


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("acoustic", "1295d57886f814f4"),
        ("acoustic_asr", "9c542fab97d394cb"),
        ("aligner", "668de80200243f85"),
        ("cbhg", "6c9c67606c818c4c"),
        ("conformer_phones", "35a7b845cbb65dfb"),
        ("conformer_speaker", "4b2742a6b193229f"),
        ("ecapa", "1d78e754b5383775"),
        ("f0", "6bfbe77e27057206"),
        ("fastspeech2", "ec9ace06e167360f"),
        ("hifigan", "352ae5fc17c16a79"),
        ("pool", "3f14cbd2a0040e0a"),
        ("pooled_wav2vec2", "931d3afc340f5ce4"),
        ("voices", "a4143ec0cbd7584f"),
        ("wgan_qc", "78f3f1abbcfaf080"),
        ("xvector", "8637cb280512516e"),
    ],
)
def test_bundled_checkpoint_is_unchanged_since_the_release(name, expected):
    """Users' exports, pools and jobs refer to each of these files by its SHA-256."""
    assert hashlib.sha256(bundled.get_bundled_path(name).read_bytes()).hexdigest()[:16] == expected
