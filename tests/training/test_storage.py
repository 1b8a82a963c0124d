"""Prepared data and checkpoints in a bucket, and on a mount that has no directory renames, hard links or `flock`."""

import errno
import fcntl
import os
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
import tiny_models
from helpers import ROOT

import vpjax
from vpjax.checkpoints import bundled
from vpjax.data import records
from vpjax.data.prepared_dataset import find_prepared_splits
from vpjax.training.checkpoints import CheckpointStore
from vpjax.training.log_mirror import LogMirror
from vpjax.training.workdir import lock_workdir
from vpjax.utils import files, path_checks


def raise_unsupported(*_, **__):
    raise OSError(errno.ENOTSUP, os.strerror(errno.ENOTSUP))


@pytest.fixture
def mount(tmp_path, monkeypatch):
    """A directory that has the limits of a gcsfuse mount."""
    replace = os.replace

    def rename_file(source, target):
        return raise_unsupported() if Path(source).is_dir() else replace(source, target)

    monkeypatch.setattr(os, "rename", rename_file)
    monkeypatch.setattr(os, "replace", rename_file)
    monkeypatch.setattr(os, "link", raise_unsupported)
    monkeypatch.setattr(fcntl, "flock", raise_unsupported)
    (tmp_path / "mounts").write_text(f"bucket {tmp_path}/mount fuse.gcsfuse rw 0 0\n")
    monkeypatch.setattr(path_checks, "_MOUNT_TABLE", tmp_path / "mounts")
    return tmp_path / "mount"


@pytest.fixture(params=["mount", "bucket"])
def root(request):
    return files.parse_storage_path(request.getfixturevalue(request.param))


@pytest.fixture
def source(data_dir, tmp_path):
    return shutil.copytree(data_dir.parent / "voices", tmp_path / "voices")


def assert_same_data(data_directory, expected_directory):
    [split] = find_prepared_splits(data_directory)
    [expected] = find_prepared_splits(expected_directory)
    assert split.index["fingerprint"] == expected.index["fingerprint"]
    assert list(split.entries) == list(expected.entries)
    generator = np.random.default_rng(0)
    for index, entry in enumerate(expected.entries):
        span = slice(*sorted(generator.integers(0, entry.samples, 2).tolist()))
        np.testing.assert_array_equal(split.read_pcm(index, span), expected.read_pcm(index, span))


def interrupt_prepare(source, root, monkeypatch):
    """Prepares the first two of four shards."""
    decode_records = records.decode_records
    monkeypatch.setattr(records, "_UTTERANCES_PER_SHARD", 6)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="not supported"):
        patch.setattr(
            records,
            "decode_records",
            lambda utterance: raise_unsupported() if "speaker2" in utterance.id else decode_records(utterance),
        )
        vpjax.prepare("folder", source, root)


def test_interrupted_prepare_resumes_at_the_unfinished_shard(root, source, data_dir, monkeypatch):
    interrupt_prepare(source, root, monkeypatch)
    with pytest.raises(vpjax.UsageError, match="holds no prepared data"):
        find_prepared_splits(root)

    decoded_ids = []
    decode_records = records.decode_records
    monkeypatch.setattr(records, "decode_records", lambda item: decoded_ids.append(item.id) or decode_records(item))
    vpjax.prepare("folder", source, root)
    assert {utterance_id.split("/")[0] for utterance_id in decoded_ids} == {"speaker2", "speaker3"}
    assert_same_data(root, data_dir)
    assert not list(root.glob("voices/train/1.0.0/.*"))


def test_interrupted_prepare_of_other_files_starts_again(root, source, data_dir, monkeypatch):
    shutil.copy(source / "speaker1" / "0.wav", source / "speaker0" / "0.wav")
    interrupt_prepare(source, root, monkeypatch)
    vpjax.prepare("folder", data_dir.parent / "voices", root)
    assert_same_data(root, data_dir)


def test_repaired_file_is_added(root, source, data_dir):
    (source / "speaker1" / "0.wav").write_text("not audio")
    assert vpjax.prepare("folder", source, root)[0].failed
    assert not vpjax.prepare("folder", data_dir.parent / "voices", root)[0].failed
    assert_same_data(root, data_dir)


def test_prepare_keeps_files_that_it_did_not_write(root, source):
    path = root / "voices" / "train" / "1.0.0" / "notes.txt"
    path.parent.mkdir(parents=True)
    files.write_atomically(path, b"mine")
    with pytest.raises(vpjax.UsageError, match=r"1\.0\.0 holds files but no index\.json"):
        vpjax.prepare("folder", source, root)
    assert files.read_file(path) == b"mine"


def test_format_1_in_a_bucket_is_refused(bucket):
    name = "interviews/train/1.0.0/index.json"
    root = files.parse_storage_path(bucket)
    files.write_atomically(root / name, (ROOT / "tests/compatibility/version_1/data" / name).read_bytes())
    with pytest.raises(vpjax.UsageError, match="has format 1, which can't be read from a bucket"):
        find_prepared_splits(root)[0].read_pcm(0)


def test_only_incomplete_checkpoints_are_deleted(root):
    directory = root / "checkpoints"
    with lock_workdir(root):
        store = CheckpointStore(directory)
        for step in (1, 2, 3):
            store.save_checkpoint(step, {"value": jax.numpy.full(3, step)}, {})
        store.close()
    (directory / "3" / "commit_success.txt").unlink()
    for name in ("4.orbax-checkpoint-tmp", "2-best"):
        (directory / name).mkdir()
        files.write_atomically(directory / name / "file", b"content")

    store = CheckpointStore(directory)
    assert store.latest_step == 2
    assert store.restore_state({"value": jax.numpy.zeros(3, int)})["value"].tolist() == [2, 2, 2]
    store.close()
    assert sorted(path.name for path in directory.glob("[0-9]*")) == ["2", "2-best"]


def test_logs_in_a_bucket_are_appended_to_across_runs(bucket):
    workdir = files.parse_storage_path(bucket) / "run"
    for line in ("first\n", "second\n"):
        with LogMirror(workdir) as logs, (logs.directory / "metrics.jsonl").open("a") as file:
            file.write(line)
    assert files.read_file(workdir / "metrics.jsonl") == b"first\nsecond\n"


def test_export_in_a_bucket_is_loaded_and_checked_as_init(bucket, data_dir, tmp_path, monkeypatch):
    monkeypatch.setenv("VPJAX_CACHE", str(tmp_path))
    url = f"{bucket}/run"
    export = files.parse_storage_path(url) / "model.safetensors"
    files.write_atomically(export, bundled.get_bundled_path("xvector").read_bytes())
    expected = vpjax.load_model("xvector")[1]
    jax.tree.map(np.testing.assert_array_equal, vpjax.load_model(url)[1], expected)
    with pytest.raises(vpjax.UsageError, match=f"{url}.*network"):
        tiny_models.train_model("xvector", data_dir, tmp_path / "run", 1, f"init={url}")
