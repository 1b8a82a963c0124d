"""A lock between hosts in a bucket, which expires after its holder is killed.

Each contender writes an object of its own, and then lists them all. Listings are strongly consistent, so of two
contenders at least one sees the other. The one that sees no other live object holds the lock, and rewrites its object
as a heartbeat. Ages come from the server's clock alone.
"""

import contextlib
import itertools
import json
import os
import random
import secrets
import socket
import threading
import time
from pathlib import Path

from absl import logging

from vpjax.utils import object_store
from vpjax.utils.object_store import StoragePath

_MIN_RETRY_SECONDS = 1.0  # an object can be written once a second


def acquire_lease(
    directory: StoragePath, lease_seconds: float, heartbeat_seconds: float, timeout: float
) -> contextlib.ExitStack:
    """Acquires the lock, and returns a context manager that releases it.

    Args:
        directory: The `gs://` prefix of the contenders' objects.
        lease_seconds: The age at which an object counts as a killed holder's.
        heartbeat_seconds: The interval at which the holder rewrites its object.
        timeout: The seconds to wait for another holder.

    Raises:
        TimeoutError: Another process still holds the lock after `timeout`.
    """
    path = directory / secrets.token_hex(8)
    owner = json.dumps({"machine": _identify_machine(), "pid": os.getpid()}).encode()
    deadline = time.monotonic() + timeout
    is_released = threading.Event()

    def send_heartbeats() -> None:
        while not is_released.wait(heartbeat_seconds):
            with contextlib.suppress(OSError):  # the lease outlasts several failures
                object_store.write_object(path, owner)

    def release_lease() -> None:
        is_released.set()
        heartbeat_thread.join()
        with contextlib.suppress(OSError):  # it then expires
            object_store.delete_object(path)

    for attempt in itertools.count():
        if _try_acquire(path, owner, lease_seconds):
            break
        if time.monotonic() > deadline:
            raise TimeoutError(f"{directory} is still held after {timeout:g} s.")
        if attempt == 0:
            logging.info("Waiting for the lock %s, which expires %g s after its holder ends.", directory, lease_seconds)
        time.sleep(_MIN_RETRY_SECONDS + random.SystemRandom().uniform(0, heartbeat_seconds / 2))  # breaks ties

    heartbeat_thread = threading.Thread(target=send_heartbeats, daemon=True)
    heartbeat_thread.start()
    stack = contextlib.ExitStack()
    stack.callback(release_lease)
    return stack


def _try_acquire(path: StoragePath, owner: bytes, lease_seconds: float) -> bool:
    """Writes `owner` to `path`, and withdraws it unless every other contender is dead."""
    object_store.write_object(path, owner)
    contenders = object_store.list_objects(path.parent)
    server_time = contenders.pop(path.name)["mtime"]
    for name, metadata in contenders.items():
        is_expired = (server_time - metadata["mtime"]).total_seconds() > lease_seconds
        if not is_expired and not _has_owner_exited(path.parent / name):
            object_store.delete_object(path)
            return False
        object_store.delete_object(path.parent / name)
    return True


def _has_owner_exited(path: StoragePath) -> bool:
    """Returns whether the object at `path` is of a process on this machine that no longer exists."""
    with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        owner = json.loads(object_store.read_range(path))
        return bool(owner["machine"]) and owner["machine"] == _identify_machine() and not _is_running(owner["pid"])
    return False


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:  # it is another user's
        pass
    return True


def _identify_machine() -> str:
    """Identifies the scope of this process's ID, since containers may share a host name. Outside Linux it is ""."""
    try:
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot_id} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return ""
