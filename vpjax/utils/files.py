"""File operations that are safe against crashes and concurrent processes: atomic writes and locks."""

import contextlib
import errno
import hashlib
import io
import math
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from absl import logging

from vpjax.errors import UsageError
from vpjax.utils import object_lease, object_store, path_checks
from vpjax.utils.object_store import StoragePath

MAX_NAME_BYTES = 255  # The limit for one path component on common file systems.

# `Path` collapses gs://bucket to gs:/bucket. A scheme has two or more characters, unlike a Windows drive letter.
_URL_PATTERN = re.compile(r"://|^[a-z][a-z0-9+.:-]+:(?:[/\\]|$)", re.IGNORECASE)
_FLOCK_UNSUPPORTED_ERRNOS = frozenset({errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP})
# Longer than the 60 s for which NFS clients cache file attributes by default, plus one heartbeat.
_LEASE_SECONDS = 90.0
_HEARTBEATS_PER_LEASE = 9
_QUIET_WAIT_SECONDS = 2.0


class LockUnavailableError(UsageError):
    """Another process holds a lock that was requested without blocking."""


def parse_local_path(path: str | os.PathLike[str]) -> Path:
    """Converts a user's `path` to a `Path`, with `~` expanded.

    Raises:
        UsageError: `path` is a URL, which `Path` would treat as a directory with a name such as `gs:`.
    """
    if _URL_PATTERN.search(os.fspath(path)):
        raise UsageError(f"{path} is a URL, not a local path. Mount it first, or copy it to a local disk.")
    return Path(os.path.expanduser(path))  # noqa: PTH111 - `Path.expanduser` raises on a name such as ~draft.wav


def parse_storage_path(path: str | os.PathLike[str]) -> StoragePath:
    """Converts a user's `path`, which is local or a `gs://` URL. It refuses any other URL."""
    return object_store.parse_url(path) if object_store.is_url(path) else parse_local_path(path)


@contextlib.contextmanager
def acquire_lock(path: StoragePath, *, blocking: bool) -> Iterator[None]:
    """Holds an exclusive lock between processes for a `with` block.

    The lock is `flock`, which ends with its process. A file system without it (Lustre, NFS without a lock daemon, a
    bucket) gets a lease in `<path>.lease`, which its holder renews and any host may take over once it has expired.

    Args:
        path: The lock file. With `flock`, it is created if missing, and stays afterwards.
        blocking: Whether to wait for the current holder. Without `flock`, even a non-blocking call waits for up to
            one lease period, since only that distinguishes a live holder from a killed one.

    Raises:
        LockUnavailableError: `blocking` is false and another process holds the lock.
    """
    import filelock  # Importing a model doesn't need it.

    lease_path = path.with_name(f"{path.name}.lease")
    if path_checks.is_in_bucket(path):
        with _acquire_lease(lease_path, blocking=blocking):
            yield
        return
    with contextlib.ExitStack() as stack:
        try:
            lock = filelock.FileLock(path, fallback_to_soft=False)
            try:
                stack.enter_context(lock.acquire(timeout=_QUIET_WAIT_SECONDS if blocking else 0))
            except filelock.Timeout:
                if not blocking:
                    raise LockUnavailableError(f"Another process holds the lock file {path}.") from None
                logging.info("Waiting for another process to release the lock file %s.", path)
                stack.enter_context(lock.acquire())
        except OSError as error:
            if error.errno not in _FLOCK_UNSUPPORTED_ERRNOS:
                raise
            stack.enter_context(_acquire_lease(lease_path, blocking=blocking))
        yield


def _acquire_lease(path: StoragePath, *, blocking: bool) -> contextlib.AbstractContextManager[object]:
    """Acquires the lease file `path`, which needs neither `flock` nor hard links and is removed on release."""
    import filelock

    heartbeat_seconds = _LEASE_SECONDS / _HEARTBEATS_PER_LEASE
    timeout = _LEASE_SECONDS + 3 * heartbeat_seconds
    if object_store.is_url(path):
        try:
            return object_lease.acquire_lease(
                path, _LEASE_SECONDS, heartbeat_seconds, math.inf if blocking else timeout
            )
        except TimeoutError:
            raise LockUnavailableError(f"Another process holds the lock file {path}.") from None
    lease = filelock.SoftFileLease(path, lease_duration=_LEASE_SECONDS, heartbeat_interval=heartbeat_seconds)
    with contextlib.suppress(filelock.Timeout):
        return lease.acquire(timeout=min(_QUIET_WAIT_SECONDS, heartbeat_seconds))
    logging.info("Waiting for the lock file %s, which expires %g s after its holder ends.", path, _LEASE_SECONDS)
    try:
        return lease.acquire(timeout=-1 if blocking else timeout)
    except filelock.Timeout:
        raise LockUnavailableError(f"Another process holds the lock file {path}.") from None


@contextlib.contextmanager
def claim_lock(lock: StoragePath, refusal: str) -> Iterator[None]:
    """Holds the lock file `lock` for a `with` block, or raises a `UsageError` whose message starts with `refusal`."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(acquire_lock(lock, blocking=False))
        except LockUnavailableError as error:
            raise LockUnavailableError(f"{refusal} {error}") from None
        yield


def compute_sha256(path: Path) -> str:
    """Returns the SHA-256 of the file at `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_file(path: StoragePath) -> bytes:
    """Reads the whole file at `path`."""
    return object_store.read_range(path) if object_store.is_url(path) else path.read_bytes()


def open_file(path: StoragePath) -> BinaryIO:
    """Opens `path` to read bytes. An object in a bucket is downloaded whole, into memory."""
    return io.BytesIO(object_store.read_range(path)) if object_store.is_url(path) else path.open("rb")


def read_into(path: StoragePath, byte_offset: int, buffer: memoryview) -> int:
    """Fills `buffer` from `byte_offset` of `path`. Returns the byte count, which is lower if the file ends first."""
    if object_store.is_url(path):
        content = object_store.read_range(path, byte_offset, byte_offset + len(buffer))
        buffer[: len(content)] = content
        return len(content)
    with path.open("rb") as file:
        file.seek(byte_offset)
        return file.readinto(buffer)


def delete_directory(directory: StoragePath) -> None:
    """Deletes `directory` and all that it holds, if it exists."""
    if object_store.is_url(directory):
        directory.rmtree(missing_ok=True)  # type: ignore[union-attr]
    elif path_checks.exists(directory):
        shutil.rmtree(directory)


@contextlib.contextmanager
def stage_uploads(directory: StoragePath) -> Iterator[Path]:
    """Yields a local directory for a library that can't write to a URL. Its files are in `directory` after the block.

    A local `directory` is created and yielded itself.
    """
    if not object_store.is_url(directory):
        directory.mkdir(parents=True, exist_ok=True)
        yield directory
        return
    with tempfile.TemporaryDirectory(prefix="vpjax-upload-") as name:
        yield Path(name)
        for path in sorted(Path(name).iterdir()):
            object_store.upload_file(path, directory / path.name)


def sync_file(path: Path) -> None:
    """Flushes the contents of the file at `path` to the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def move_file(source: Path, path: Path) -> None:
    """Replaces `path` with `source` atomically. Between file systems, `source` is copied and stays."""
    try:
        source.replace(path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        staging_path = get_staging_path(path)
        try:
            shutil.copyfile(source, staging_path)
            sync_file(staging_path)
            staging_path.replace(path)
        finally:
            staging_path.unlink(missing_ok=True)


def get_staging_path(path: Path) -> Path:
    """Returns where `move_file` stages a copy for `path`. The name is fixed, so a run after a crash reuses it."""
    name = f".{path.name}.partial"
    if len(os.fsencode(name)) > MAX_NAME_BYTES:
        name = f".{hashlib.sha256(os.fsencode(path.name)).hexdigest()}.partial"
    return path.with_name(name)


@contextlib.contextmanager
def atomic_replace(path: Path) -> Iterator[Path]:
    """Yields a temporary file, readable only by its owner, that replaces `path` if the `with` block succeeds."""
    with _create_temporary_sibling(path) as staging_path:
        yield staging_path
        sync_file(staging_path)
        staging_path.replace(path)


def write_private(path: Path, content: bytes) -> None:
    """Writes `content` to `path` atomically, readable only by its owner."""
    with atomic_replace(path) as staging_path:
        staging_path.write_bytes(content)


def write_atomically(path: StoragePath, content: bytes) -> None:
    """Writes `content` to `path` atomically, with the permissions of any new file so that a team can share it."""
    if object_store.is_url(path):
        object_store.write_object(path, content)
        return
    staging_path = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        staging_path.write_bytes(content)
        sync_file(staging_path)
        staging_path.replace(path)
    finally:
        staging_path.unlink(missing_ok=True)


def create_private(path: Path, content: bytes) -> None:
    """Like `write_private`, but keeps an existing `path`, even one that another process has just created."""
    with _create_temporary_sibling(path) as staging_path:
        staging_path.write_bytes(content)
        sync_file(staging_path)
        try:
            os.link(staging_path, path)
        except FileExistsError:
            pass
        except OSError:  # FAT, exFAT and bucket mounts have no hard links, and differ in their errno.
            with _acquire_lease(path.with_name(f".{path.name}.lease"), blocking=True):
                if not path_checks.exists(path):
                    staging_path.replace(path)


@contextlib.contextmanager
def _create_temporary_sibling(path: Path) -> Iterator[Path]:
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    os.close(descriptor)
    try:
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)
