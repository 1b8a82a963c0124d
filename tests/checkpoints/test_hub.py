"""Tests of finding, downloading, verifying and caching public weights."""

import hashlib
import http.server
import os
import subprocess
import sys
import threading
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import EXAMPLE, start_command

from vpjax import UsageError, WeightsError
from vpjax.checkpoints.hub import ModelFiles
from vpjax.config.system import HubWeights
from vpjax.runtime import cache
from vpjax.utils import messages

WEIGHTS = HubWeights("maker/model", "123", {"w.bin": hashlib.sha256(b"abc").hexdigest()})
VARIABLES = {"a": {"x": np.arange(5).astype(jnp.bfloat16)}, "y": np.arange(6, dtype=np.float32).reshape(2, 3).T}
HUGE_TIMEOUT = "1500000000"


@pytest.fixture
def weight_path(tmp_path, monkeypatch):
    monkeypatch.setenv("VPJAX_CACHE", str(tmp_path / "cache"))
    path = tmp_path / "model" / "w.bin"
    path.parent.mkdir()
    path.write_bytes(b"abc")
    return path


@pytest.fixture
def model_files(weight_path, tmp_path):
    return ModelFiles(WEIGHTS, tmp_path)


@pytest.fixture
def convert():
    return mock.Mock(return_value=VARIABLES)


def test_file_is_found_in_the_weights_directory(model_files, weight_path):
    assert model_files.get_verified_path("w.bin") == weight_path


def test_missing_file_is_named_with_its_download_command(model_files, weight_path):
    weight_path.unlink()
    with pytest.raises(WeightsError, match=r"w\.bin is missing.*--local-dir"):
        model_files.get_verified_path("w.bin")


def test_file_damaged_after_its_conversion_is_named_with_its_download_command(model_files, weight_path, convert):
    model_files.load_variables("w.bin", convert, "plain")
    weight_path.write_bytes(b"abcd")
    with pytest.raises(WeightsError, match=r"w\.bin is damaged.*hf download maker/model w\.bin"):
        model_files.load_variables("w.bin", convert, "plain")


def test_url_is_refused_as_the_weights_directory():
    with pytest.raises(UsageError, match="is a URL"):
        ModelFiles(WEIGHTS, "gs://bucket/weights").get_verified_path("w.bin")


def test_weights_are_converted_and_announced_once(model_files, convert, capsys):
    with messages.show_log_messages():
        model_files.load_variables("w.bin", convert, "half")
        cached_variables = model_files.load_variables("w.bin", convert, "half")
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), cached_variables, VARIABLES)
    assert convert.call_count == 1
    assert capsys.readouterr().err.count("Converting the weights of model-half") == 1


@pytest.mark.parametrize(
    "damage", [lambda content: content[:70], lambda content: b"\x01" + content[1:], lambda content: b""]
)
def test_damaged_cache_file_is_replaced(model_files, convert, tmp_path, damage):
    model_files.load_variables("w.bin", convert, "half")
    cache_path = tmp_path / "cache" / "weights" / "model-half"
    content = cache_path.read_bytes()
    cache_path.write_bytes(damage(content))
    model_files.load_variables("w.bin", convert, "half")
    assert convert.call_count == 2
    assert cache_path.read_bytes() == content


def test_new_version_of_the_package_replaces_the_cache_file(model_files, convert, tmp_path, monkeypatch):
    model_files.load_variables("w.bin", convert, "half")
    monkeypatch.setattr(cache, "_hash_installation", lambda: "another version")
    model_files.load_variables("w.bin", convert, "half")
    assert convert.call_count == 2
    assert [path.name for path in (tmp_path / "cache").rglob("*") if path.is_file()] == ["model-half"]


@pytest.mark.parametrize("is_cached", [True, False])
def test_file_is_downloaded_and_announced_only_if_not_cached(weight_path, monkeypatch, capsys, is_cached):
    download = mock.Mock(return_value=str(weight_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: is_cached and str(weight_path))
    with messages.show_log_messages():
        assert ModelFiles(WEIGHTS, None).get_verified_path("w.bin") == weight_path
    expected_count = 0 if is_cached else 1
    assert download.call_count == expected_count
    assert capsys.readouterr().err.count("Downloading w.bin of maker/model") == expected_count


@pytest.mark.slow
def test_offline_run_with_an_empty_cache_names_the_file_and_the_remedy(tmp_path):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    process = start_command(f"--input={EXAMPLE}", f"--output={tmp_path / 'out.wav'}", env=environment)
    _, stderr = process.communicate()
    assert process.returncode == 3
    assert "config.json of nvidia/parakeet-ctc-0.6b is not in the cache" in stderr
    assert "--weights_dir" in stderr
    assert "Traceback" not in stderr


@pytest.mark.slow
def test_download_connects_despite_a_huge_timeout(tmp_path):
    requested_paths = []

    class NotFoundHandler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            requested_paths.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), NotFoundHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_CACHE": str(tmp_path),
            "HF_HUB_ETAG_TIMEOUT": HUGE_TIMEOUT,
            "HF_HUB_OFFLINE": "0",
        }
        start_command(f"--input={EXAMPLE}", f"--output={tmp_path / 'out.wav'}", env=environment).communicate()
        server.shutdown()
    assert any(path.endswith("/config.json") for path in requested_paths)


def test_import_leaves_the_timeout_of_huggingface_hub_unchanged():
    program = f"import {ModelFiles.__module__}, huggingface_hub; print(huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT)"
    environment = os.environ | {"HF_HUB_ETAG_TIMEOUT": HUGE_TIMEOUT}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).strip() == HUGE_TIMEOUT
