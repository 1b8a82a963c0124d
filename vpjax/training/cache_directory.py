"""Keeps cached features apart for each version of the code, and deletes those of other versions.

Any change to the package may change a feature, so the version is the fingerprint of the whole package. Features are
large, so those of another version are deleted, unless a running process holds its shared lock. A bucket has no
such lock, so nothing is deleted there.
"""

import contextlib
import fcntl
import os
import re
import shutil
import weakref
from pathlib import Path

from vpjax.runtime import cache
from vpjax.utils import object_store, path_checks
from vpjax.utils.object_store import StoragePath

_LOCK_FILE = ".lock"
_VERSION_NAME = re.compile(r"[0-9a-f]{32}")
_UNVERSIONED_CHUNK_NAME = re.compile(r"[0-9a-f]{16}\.(bin|json)")


class VersionedDirectory:
    """The current version's subdirectory of a cache, protected from deletion for the lifetime of this object.

    Attributes:
        path: The subdirectory.
    """

    def __init__(self, parent: StoragePath) -> None:
        """Creates and locks the subdirectory in `parent`, and deletes the unused subdirectories of other versions."""
        self.path = parent / cache.compute_fingerprint()
        object_store.check_access(parent)
        self.path.mkdir(parents=True, exist_ok=True)
        if path_checks.is_in_bucket(parent):
            return
        with contextlib.suppress(OSError):  # the cache is read-only, or its file system has no locks
            descriptor = os.open(self.path / _LOCK_FILE, os.O_RDONLY | os.O_CREAT, 0o666)
            weakref.finalize(self, os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        for entry in sorted(parent.iterdir()):
            with contextlib.suppress(OSError):  # the entry is in use, belongs to another user, or is already deleted
                if entry != self.path:
                    _delete_superseded_entry(entry)


def _delete_superseded_entry(entry: Path) -> None:
    if _UNVERSIONED_CHUNK_NAME.fullmatch(entry.name):  # vpjax 0.1.0 wrote its chunks directly in the parent
        entry.unlink()
    elif _VERSION_NAME.fullmatch(entry.name):
        with (entry / _LOCK_FILE).open("a") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(entry)
