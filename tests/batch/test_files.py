"""Locks, exclusive creation and path validation, also on file systems that lack `flock` or hard links."""

import errno
import fcntl
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from vpjax import UsageError
from vpjax.utils import files


def make_failing_call(code):
    def raise_os_error(*_, **__):
        raise OSError(code, os.strerror(code))

    return raise_os_error


@pytest.fixture(params=[None, errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP])
def lock_path(request, tmp_path, monkeypatch):
    """A lock file on a file system where `flock` works, or fails with the given errno."""
    monkeypatch.setattr(files, "_LEASE_SECONDS", 1.0)
    if request.param:
        monkeypatch.setattr(fcntl, "flock", make_failing_call(request.param))
    return tmp_path / "job.lock"


def test_a_held_lock_is_refused_by_name_until_released(lock_path):
    def claim_lock():
        with files.claim_lock(lock_path, "Busy."):
            return True

    with ThreadPoolExecutor(1) as pool:
        with files.acquire_lock(lock_path, blocking=True), pytest.raises(UsageError, match=r"Busy\. .*job\.lock"):
            pool.submit(claim_lock).result()
        assert pool.submit(claim_lock).result()


def test_blocking_locks_serialize_updates(lock_path):
    counter_path = lock_path.with_name("counter")
    counter_path.write_text("0")

    def increment_counter(_):
        with files.acquire_lock(lock_path, blocking=True):
            counter_path.write_text(str(int(counter_path.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment_counter, range(12)))
    assert counter_path.read_text() == "12"


@pytest.mark.parametrize("blocking", [True, False])
def test_the_lease_of_a_process_killed_on_another_host_expires(tmp_path, monkeypatch, blocking):
    monkeypatch.setattr(files, "_LEASE_SECONDS", 1.0)
    monkeypatch.setattr(fcntl, "flock", make_failing_call(errno.ENOSYS))
    lease_path = tmp_path / "job.lock.lease"
    with files.acquire_lock(tmp_path / "job.lock", blocking=False):
        stale_lease = lease_path.read_text().replace(socket.gethostname(), "another-host")
    assert "another-host" in stale_lease
    lease_path.write_text(stale_lease)
    with files.acquire_lock(tmp_path / "job.lock", blocking=blocking):
        assert "another-host" not in lease_path.read_text()


@pytest.mark.parametrize("code", [None, errno.EPERM, errno.ENOSYS, errno.ENOTSUP])
def test_create_private_keeps_the_first_content(tmp_path, monkeypatch, code):
    if code:
        monkeypatch.setattr(os, "link", make_failing_call(code))
    files.create_private(tmp_path / "key", b"first")
    files.create_private(tmp_path / "key", b"second")
    assert (tmp_path / "key").read_bytes() == b"first"
    assert (tmp_path / "key").stat().st_mode & 0o077 == 0
    assert [path.name for path in tmp_path.iterdir()] == ["key"]


@pytest.mark.parametrize("path_type", [str, Path])
@pytest.mark.parametrize("url", ["gs://bucket/out", "S3://bucket", "file:///a", "gs://", "cache::s3://bucket/a"])
def test_local_path_refuses_urls(url, path_type):
    with pytest.raises(UsageError, match="not a local path"):
        files.parse_local_path(path_type(url))


@pytest.mark.parametrize("path", ["out", "12:30.wav", "take:2/a.wav", "C:/audio", "/data/notes:/a", "~draft.wav"])
def test_local_path_accepts_unusual_names(path):
    assert files.parse_local_path(path) == Path(path)
