"""Tests of the cache's location, fingerprints and size limits, and of the notice about compilation."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import vpjax
from vpjax.runtime import cache, compilation
from vpjax.utils import messages


@pytest.fixture
def package_directory(tmp_path):
    (tmp_path / "models" / "nested").mkdir(parents=True)
    (tmp_path / "models" / "nested" / "layer.py").write_text("width = 1")
    (tmp_path / "lexicon.json.gz").write_bytes(b"words")
    return tmp_path


def test_default_cache_root_follows_xdg_cache_home(monkeypatch):
    monkeypatch.delenv("VPJAX_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", "/scratch")
    assert cache.get_cache_root() == Path("/scratch/vpjax")


@pytest.mark.parametrize("name", ["models/nested/layer.py", "lexicon.json.gz", "models/new.py"])
def test_directory_hash_changes_with_any_file(package_directory, name):
    old_hash = cache.hash_directory(package_directory)
    (package_directory / name).write_text("changed")
    assert cache.hash_directory(package_directory) != old_hash


def test_directory_hash_changes_when_a_file_moves(package_directory):
    old_hash = cache.hash_directory(package_directory)
    (package_directory / "models" / "nested").rename(package_directory / "ops")
    assert cache.hash_directory(package_directory) != old_hash


def test_directory_hash_ignores_bytecode(package_directory):
    expected = cache.hash_directory(package_directory)
    (package_directory / "__pycache__").mkdir()
    (package_directory / "__pycache__" / "layer.pyc").write_text("bytecode")
    assert cache.hash_directory(package_directory) == expected


def test_fingerprint_covers_the_whole_package():
    assert cache.hash_directory(Path(vpjax.__file__).parent) in cache._hash_installation()


def test_eviction_keeps_the_most_recently_used_entries_and_other_files(tmp_path):
    # Each file's access and modification time.
    times = {"entry-old": (1, 1), "entry-read": (9, 0), "entry-written": (0, 8), "other": (0, 0)}
    for name, file_times in times.items():
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, file_times)
    cache.evict_least_recently_used(tmp_path, "entry-*", max_bytes=25)
    assert {path.name for path in tmp_path.iterdir()} == {"entry-read", "entry-written", "other"}


def test_traces_of_old_package_versions_are_evicted(tmp_path, monkeypatch):
    monkeypatch.setenv("VPJAX_CACHE", str(tmp_path))
    compilation.load_or_trace_function(jax.jit(jnp.sin), "sine", jnp.ones(2))
    [old_trace] = (tmp_path / "traced").iterdir()
    os.utime(old_trace, (0, 0))
    monkeypatch.setattr(compilation, "_MAX_TRACE_CACHE_BYTES", 1.5 * old_trace.stat().st_size)
    monkeypatch.setattr(cache, "_hash_installation", lambda: "another version")
    compilation.load_or_trace_function(jax.jit(jnp.sin), "sine", jnp.ones(2))
    [new_trace] = (tmp_path / "traced").iterdir()
    assert new_trace != old_trace


def run_program(statements, cache_root):
    """Runs `statements` in a new process that shows log messages, and returns its stderr."""
    program = f"""
import threading, jax, jax.numpy as jnp
import {messages.__name__} as messages
import {compilation.__name__} as compilation
with messages.show_log_messages():
    {statements}
"""
    environment = os.environ | {"VPJAX_CACHE": str(cache_root)}
    return subprocess.run(
        [sys.executable, "-c", program], env=environment, check=True, capture_output=True, text=True
    ).stderr


@pytest.mark.slow
def test_tracing_is_announced_once_and_only_if_not_cached(tmp_path):
    statements = "for size in (2, 3): compilation.load_or_trace_function(jax.jit(jnp.sin), 'sine', jnp.ones(size))"
    assert run_program(statements, tmp_path).count("Compiling") == 1
    assert "Compiling" not in run_program(statements, tmp_path)


def test_slow_xla_compilation_is_announced(tmp_path):
    # Each timer fires as soon as it starts, so that any compilation counts as slow.
    statements = "threading.Timer.start = lambda timer: timer.function(); "
    statements += "compilation.enable_compilation_cache(); jnp.ones(2) + 1"
    assert run_program(statements, tmp_path).count("Compiling") == 1


@pytest.mark.slow
def test_truncated_xla_entries_are_replaced(tmp_path):
    statements = "compilation.enable_compilation_cache(); "
    statements += "jax.config.update('jax_persistent_cache_min_compile_time_secs', 0); jnp.cos(jnp.sin(jnp.ones(2)))"
    run_program(statements, tmp_path)
    *cut_paths, intact_path = sorted((tmp_path / "compiled").glob("*-cache"))
    intact_time = intact_path.stat().st_mtime_ns
    sizes = {path: path.stat().st_size for path in cut_paths}
    assert len(sizes) >= 2
    for index, (path, size) in enumerate(sizes.items()):
        os.truncate(path, size // 2 if index else 0)

    assert "Error reading" not in run_program(statements, tmp_path)
    assert all(path.stat().st_size > 0.9 * size for path, size in sizes.items())
    assert intact_path.stat().st_mtime_ns == intact_time
