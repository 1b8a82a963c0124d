"""Files and locks in a bucket, against an emulator, and on a mounted bucket."""

import fcntl
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from vpjax import UsageError
from vpjax.runtime.feature_store import FeatureStore
from vpjax.utils import files, object_lease, object_store, path_checks

HOLD_LOCK = """
import os, signal, sys
from vpjax.utils import files
with files.acquire_lock(files.parse_storage_path(sys.argv[1]), blocking=False):
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.fixture
def root(bucket):
    return files.parse_storage_path(bucket)


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr(files, "_LEASE_SECONDS", 2.0)
    monkeypatch.setattr(object_lease, "_MIN_RETRY_SECONDS", 0.01)


@pytest.mark.parametrize("url", ["gs://", "gs:///a", "gs://Bucket/a", "gs://bucket/a/../b", "gs://bucket/run[1]"])
def test_malformed_url_is_refused_by_name(url):
    with pytest.raises(UsageError, match=re.escape(f"{url} must be gs://BUCKET/PATH")):
        files.parse_storage_path(url)


@pytest.mark.parametrize("url", ["gs://bucket/a/b", "gs://bucket/a/b/", "gs://bucket//a/b"])
def test_extra_slashes_are_dropped(url):
    assert str(files.parse_storage_path(url)) == "gs://bucket/a/b"


def test_missing_bucket_is_refused_and_not_created(emulator):
    with pytest.raises(UsageError, match="The bucket gs://misspelled does not exist"):
        object_store.check_access(files.parse_storage_path("gs://misspelled/run"))
    assert "misspelled" not in emulator.storage.buckets


def test_path_checks_tell_objects_from_prefixes(root):
    files.write_atomically(root / "run" / "résumé 1.txt", b"text")
    checks = (path_checks.exists, path_checks.is_file, path_checks.is_dir)
    assert [check(root / "run" / "résumé 1.txt") for check in checks] == [True, True, False]
    assert [check(root / "run") for check in checks] == [True, False, True]
    assert [check(root / "ru") for check in checks] == [False, False, False]


def test_random_ranges_match_those_of_a_local_file(root, tmp_path):
    generator = np.random.default_rng(0)
    content = generator.bytes(1000)
    for path in (root / "a.bin", tmp_path / "a.bin"):
        files.write_atomically(path, content)
        for offset, size in [(0, 0), (0, 1000), *generator.integers(0, 1000, (20, 2)).tolist()]:
            buffer = bytearray(size)
            byte_count = files.read_into(path, offset, memoryview(buffer))
            assert buffer[:byte_count] == content[offset : offset + size]


def test_feature_store_finds_the_chunks_of_another_writer(root):
    reader = FeatureStore(root / "features")
    values = np.arange(12, dtype=np.float32).reshape(6, 2)
    for key in (1, 2):
        FeatureStore(root / "features").write_chunk({key: {"mel": key * values}})
        reader.load_new_chunks()
        np.testing.assert_array_equal(reader.read_frames(key, "mel", 2, 3), key * values[2:5])


def test_held_lock_is_refused_after_a_lease_period_and_leaves_nothing(root, emulator, short_lease):
    with (
        files.acquire_lock(root / "a.lock", blocking=False),
        pytest.raises(UsageError, match=r"Busy\. .*gs://.*a\.lock"),
        files.claim_lock(root / "a.lock", "Busy."),
    ):
        pass
    assert emulator.list_objects(root) == []


def test_blocking_locks_serialize_updates(root, short_lease):
    files.write_atomically(root / "counter", b"0")

    def increment_counter(_):
        with files.acquire_lock(root / "a.lock", blocking=True):
            files.write_atomically(root / "counter", b"%d" % (int(files.read_file(root / "counter")) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment_counter, range(8)))
    assert files.read_file(root / "counter") == b"8"


def test_lock_of_a_process_killed_on_another_host_expires(root, emulator, short_lease):
    files.write_atomically(root / "a.lock.lease" / "other", b'{"machine": "another host", "pid": 1}')
    with files.acquire_lock(root / "a.lock", blocking=False):
        [name] = emulator.list_objects(root / "a.lock.lease")
    assert name != "other"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux identifies the scope of a process ID")
def test_lock_of_a_process_killed_on_this_host_is_taken_without_waiting(root, emulator, monkeypatch):
    assert subprocess.run([sys.executable, "-c", HOLD_LOCK, root / "a.lock"]).returncode == -signal.SIGKILL
    [stale_name] = emulator.list_objects(root)
    monkeypatch.setattr(time, "sleep", None)
    with files.acquire_lock(root / "a.lock", blocking=False):
        assert stale_name not in emulator.list_objects(root)


@pytest.mark.parametrize(
    ("source_and_type", "expected"),
    [
        (("my-bucket", "fuse.gcsfuse"), True),
        (("blobfuse2", "fuse"), True),
        (("server:/rclone", "nfs4"), False),
        (("overlay", "fuse.fuse-overlayfs"), False),
    ],
)
def test_bucket_mount_is_recognized_by_its_program(tmp_path, monkeypatch, source_and_type, expected):
    source, kind = source_and_type
    (tmp_path / "mounts").write_text(f"/dev/sda / ext4 rw 0 0\n{source} {tmp_path}/my\\040data {kind} rw 0 0\n")
    monkeypatch.setattr(path_checks, "_MOUNT_TABLE", tmp_path / "mounts")
    assert path_checks.is_in_bucket(tmp_path / "my data" / "run" / "a.lock") == expected
    assert not path_checks.is_in_bucket(tmp_path / "my data 2")


def test_lock_on_a_mounted_bucket_is_a_file_that_other_hosts_see(tmp_path, monkeypatch):
    monkeypatch.setattr(path_checks, "is_in_bucket", lambda _: True)
    monkeypatch.setattr(fcntl, "flock", None)
    with files.acquire_lock(tmp_path / "a.lock", blocking=False):
        assert [path.name for path in tmp_path.iterdir()] == ["a.lock.lease"]


def test_denied_access_names_the_path_and_the_remedy(root, monkeypatch):
    def deny_request(*_, **__):
        raise OSError("Forbidden: no storage.objects.list access")

    monkeypatch.setattr(object_store._get_client(), "call", deny_request)
    with pytest.raises(UsageError, match=rf"{root}/run can't be accessed \(Forbidden.*Storage Object User"):
        object_store.check_access(root / "run")
