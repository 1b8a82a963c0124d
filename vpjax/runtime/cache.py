"""The cache of what is slow to make and safe to lose: converted weights and compiled networks. It holds no speech."""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
from pathlib import Path

import platformdirs.unix
import xxhash

import vpjax
from vpjax.utils import files

_PACKAGE_DIRECTORY = Path(vpjax.__file__).parent
_FINGERPRINTED_DEPENDENCIES = ("jax", "jaxlib", "flax")


def get_cache_root() -> Path:
    """Returns `$VPJAX_CACHE`, or else `vpjax` in `$XDG_CACHE_HOME` or `~/.cache`, on macOS too."""
    return files.parse_local_path(os.environ.get("VPJAX_CACHE") or platformdirs.unix.Unix("vpjax").user_cache_dir)


def get_cache_directory(kind: str) -> Path:
    """Returns the cache's subdirectory for one `kind` of entry. It may not exist yet."""
    return get_cache_root() / kind


def evict_least_recently_used(directory: Path, pattern: str, max_bytes: int) -> None:
    """Deletes cache entries, starting with the one that was read or written longest ago, until the rest fit.

    Args:
        directory: The directory of the entries.
        pattern: A glob that matches their names. Other files are neither counted nor deleted.
        max_bytes: The total size that may remain.
    """
    entries = []
    for path in directory.glob(pattern):
        with contextlib.suppress(OSError):  # another process may be evicting too
            status = path.stat()
            entries.append((max(status.st_atime, status.st_mtime), status.st_size, path))
    total_bytes = 0
    for _, size, path in sorted(entries, reverse=True):
        total_bytes += size
        if total_bytes > max_bytes:
            with contextlib.suppress(OSError):
                path.unlink()


def compute_fingerprint(*fields: object) -> str:
    """Computes a cache key of 32 hexadecimal digits.

    The key changes with any file of the package (source, config, lexicon or bundled checkpoint), and with the version
    of JAX or Flax.

    Args:
        fields: Everything else that the cached value depends on. Each must have the same `repr` in every process.
    """
    description = repr((_hash_installation(), fields))
    return hashlib.sha256(description.encode()).hexdigest()[:32]


def hash_directory(root: Path) -> str:
    """Hashes the relative path and content of every file below `root`, except bytecode and hidden files."""
    file_hashes = {}
    for directory, _, file_names in root.walk(follow_symlinks=True):
        if directory.name == "__pycache__":
            continue
        for file_name in file_names:
            if not file_name.startswith("."):
                path = directory / file_name
                file_hashes[path.relative_to(root).as_posix()] = xxhash.xxh3_128_hexdigest(path.read_bytes())
    return xxhash.xxh3_128_hexdigest(repr(sorted(file_hashes.items())).encode())


@functools.cache
def _hash_installation() -> str:
    versions = [importlib.metadata.version(name) for name in _FINGERPRINTED_DEPENDENCIES]
    return repr((versions, hash_directory(_PACKAGE_DIRECTORY)))
