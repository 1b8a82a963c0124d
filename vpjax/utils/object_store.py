"""Reads and writes objects in Google Cloud Storage, where a `gs://` URL is an `etils.epath.Path`.

A bucket has no directories, renames, appends or locks. An object appears whole or not at all, and every listing that
follows shows it. Nothing here imports the client until a URL is used.
"""

import contextlib
import functools
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vpjax.errors import UsageError

if TYPE_CHECKING:
    from etils import epath

type StoragePath = Path | epath.Path
"""A local path, or a `gs://` URL."""

_URL_PREFIX = "gs://"
# The clients take `*?[` for a glob and `#` for a generation, and would keep `.` and `..` as names.
_VALID_URL = re.compile(r"gs://[a-z0-9][a-z0-9._-]+[a-z0-9](/(?!\.\.?(/|$))[^/*?\[\]#\x00-\x1f]*)*")


def is_url(path: str | os.PathLike[str]) -> bool:
    """Returns whether `path` is a `gs://` URL."""
    return os.fspath(path).startswith(_URL_PREFIX)


def parse_url(url: str | os.PathLike[str]) -> "epath.Path":
    """Converts a user's `gs://` `url` to a path. It makes no request."""
    from etils import epath

    if not _VALID_URL.fullmatch(os.fspath(url)):
        raise UsageError(
            f"{url} must be gs://BUCKET/PATH, with a bucket name in lower case, "
            "and without `.`, `..` or any of *?[]# in the path."
        )
    return epath.Path(url)


def check_access(path: StoragePath) -> None:
    """Raises `UsageError` if `path` is in a bucket that is missing or can't be listed. Call it before any other use.

    The client would otherwise take such a bucket for an empty one.
    """
    if not is_url(path):
        return
    bucket_name, _, prefix = os.fspath(path).removeprefix(_URL_PREFIX).partition("/")
    try:
        with _open_client(path) as client:  # With the prefix, since an account may have access to that alone.
            client.call("GET", "b/{}/o", bucket_name, prefix=prefix and f"{prefix}/", maxResults=1, json_out=True)
    except FileNotFoundError:
        raise UsageError(f"The bucket {_URL_PREFIX}{bucket_name} does not exist.") from None
    except OSError as error:
        raise UsageError(
            f"{error}. The account needs the role Storage Object User. Outside Google Cloud, run "
            "`gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
        ) from None


def read_metadata(url: StoragePath) -> dict[str, Any] | None:
    """Returns the `type` of `url`, `file` or `directory`, with a file's `size` and `generation`. None means absent."""
    with contextlib.suppress(FileNotFoundError), _open_client(url) as client:
        return client.info(os.fspath(url))
    return None


def list_objects(url: StoragePath) -> dict[str, dict[str, Any]]:
    """Returns the metadata of each object directly below `url`, by name. `mtime` is by the server's clock."""
    with contextlib.suppress(FileNotFoundError), _open_client(url) as client:
        listing = client.ls(os.fspath(url), detail=True)
        return {entry["name"].rpartition("/")[2]: entry for entry in listing if entry["type"] == "file"}
    return {}


def read_range(url: StoragePath, start: int = 0, end: int | None = None) -> bytes:
    """Reads the bytes of `url` from offset `start` up to `end`, by default all. A range takes one request."""
    if start == end:
        return b""
    with _open_client(url) as client:
        return client.cat_file(os.fspath(url), start=start or None, end=end)


def write_object(url: StoragePath, content: bytes) -> None:
    """Creates or replaces the object `url` with `content`, atomically."""
    with _open_client(url) as client:
        client.pipe_file(os.fspath(url), content)


def delete_object(url: StoragePath) -> None:
    """Deletes the object `url`, if it exists."""
    with contextlib.suppress(FileNotFoundError), _open_client(url) as client:
        client.rm_file(os.fspath(url))


def upload_file(source: Path, url: StoragePath) -> None:
    """Creates or replaces the object `url` with the local file `source`, atomically."""
    with _open_client(url) as client:
        client.put_file(os.fspath(source), os.fspath(url))


def download_file(url: StoragePath, destination: Path) -> None:
    """Copies the object `url` to the local file `destination`."""
    with _open_client(url) as client:
        client.get_file(os.fspath(url), os.fspath(destination))


@contextlib.contextmanager
def _open_client(url: str | os.PathLike[str]) -> Iterator[Any]:
    """Yields the gcsfs client, and turns each of its errors into an `OSError` that names `url`."""
    try:
        yield _get_client()
    except (FileNotFoundError, ImportError):
        raise
    except Exception as error:  # gcsfs, aiohttp and google-auth each raise their own types
        cause = " ".join(str(error).split()) or type(error).__name__
        raise OSError(f"{url} can't be accessed ({cause})") from error


@functools.cache
def _get_client() -> Any:
    """Returns the client that `epath`, and so Orbax, uses too."""
    from etils.epath import backend

    client = backend.fsspec_backend.fs(_URL_PREFIX)
    # By default a listing is cached for ever, which hides what other hosts and TensorStore write.
    client.dircache.use_listings_cache = False
    client.invalidate_cache()
    return client
