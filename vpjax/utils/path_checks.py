"""Path checks that raise when the answer is unknown, as on a dropped mount, where `Path`'s methods return False."""

import errno
import os
import re
import stat
import time
from collections.abc import Callable
from pathlib import Path

from vpjax.utils import object_store
from vpjax.utils.object_store import StoragePath

VISIBILITY_TIMEOUT_SECONDS = 75  # NFS clients cache a failed lookup or a listing for up to 60 s by default.
_ABSENT_ERRNOS = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)
_POLL_SECONDS = 0.2
_MOUNT_TABLE = Path("/proc/self/mounts")
_BUCKET_MOUNT_PROGRAMS = re.compile("gcsfuse|blobfuse|s3fs|mountpoint-s3|goofys|geesefs|rclone")


def exists(path: StoragePath) -> bool:
    """Returns whether `path` exists, following symbolic links."""
    return bool(_get_mode(path))


def is_file(path: StoragePath) -> bool:
    """Returns whether `path` is a regular file, following symbolic links."""
    return stat.S_ISREG(_get_mode(path))


def is_dir(path: StoragePath) -> bool:
    """Returns whether `path` is a directory, following symbolic links."""
    return stat.S_ISDIR(_get_mode(path))


def is_owner_only(path: Path) -> bool:
    """Returns whether the mode of `path` denies all access to other users. Windows has no such modes."""
    return os.name == "nt" or not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def is_in_bucket(path: StoragePath) -> bool:
    """Returns whether `path` is a URL, or on a mounted bucket. `flock` succeeds there, but no other host sees it."""
    if object_store.is_url(path):
        return True
    try:
        mounts = [line.split() for line in os.fsdecode(_MOUNT_TABLE.read_bytes()).splitlines()]
    except OSError:  # Only Linux has the table.
        return False
    descriptions = {Path(directory.replace(r"\040", " ")): (source, kind) for source, directory, kind, *_ in mounts}
    resolved_path = path.resolve()
    for directory in (resolved_path, *resolved_path.parents):
        if directory in descriptions:
            source, kind = descriptions[directory]
            return kind.startswith("fuse") and bool(_BUCKET_MOUNT_PROGRAMS.search(f"{source} {kind}"))
    return False


def wait_until_visible(is_visible: Callable[[], bool]) -> bool:
    """Polls `is_visible` for as long as a shared disk may hide another host's new file, and returns its last result."""
    deadline = time.monotonic() + VISIBILITY_TIMEOUT_SECONDS
    while not is_visible():
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True


def _get_mode(path: StoragePath) -> int:
    """Returns the `st_mode` of `path`, or 0 if it doesn't exist."""
    if object_store.is_url(path):
        metadata = object_store.read_metadata(path)
        if metadata is None:
            return 0
        return stat.S_IFDIR if metadata["type"] == "directory" else stat.S_IFREG
    try:
        return path.stat().st_mode
    except ValueError:  # No file can have this name.
        return 0
    except OSError as error:
        if error.errno in _ABSENT_ERRNOS:
            return 0
        raise
