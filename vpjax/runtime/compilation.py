"""Compiles each network once for each input shape, across runs.

JAX's persistent cache skips XLA, but every new process would still trace a deep network in Python for a second or more
a shape. So the traced program is cached too.
"""

import contextlib
import functools
import hashlib
import os
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
from absl import logging
from jax import export
from jax.experimental.compilation_cache import compilation_cache

from vpjax.runtime import cache, distributed
from vpjax.utils import files

# Each new version of the package or of JAX adds its own entries, so both caches need a limit.
_MAX_TRACE_CACHE_BYTES = 512 << 20
_MAX_XLA_CACHE_BYTES = 4 << 30
_TRACE_FILE_PATTERN = "[0-9a-f]" * 32
_XLA_FILE_PATTERN = "*-" + "[0-9a-f]" * 64 + "-cache"
_VERIFIED_MARKER = ".verified"  # its modification time is that of the newest entry that was found complete
_ZSTD_MAGIC = bytes.fromhex("28b52ffd")
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_JAX_OPTIONS_THAT_CHANGE_TRACES = ("jax_enable_x64", "jax_threefry_partitionable")
_XLA_COMPILE_EVENT = "/jax/core/compile/backend_compile_duration"
_SLOW_COMPILE_SECONDS = 3.0  # longer than it takes to load a cached program, or to compile a single operation


class _CompilationNotice:
    """Logs once that networks are being compiled.

    JAX reports a miss of its persistent cache only after it has compiled. So a timer detects a slow compilation.
    """

    def __init__(self) -> None:
        self._logged = threading.Lock()  # acquired once, and never released
        self._timers_by_thread: dict[int, threading.Timer] = {}

    def log_once(self) -> None:
        if self._logged.acquire(blocking=False):
            logging.info("Compiling networks for this machine, which can take minutes. Later runs reuse the result.")

    def start_timer(self, event: str, *_: object, **__: object) -> None:
        if event == _XLA_COMPILE_EVENT and not self._logged.locked():
            timer = threading.Timer(_SLOW_COMPILE_SECONDS, self.log_once)
            timer.daemon = True
            self._timers_by_thread[threading.get_ident()] = timer
            timer.start()

    def cancel_timer(self, event: str, *_: object, **__: object) -> None:
        if event == _XLA_COMPILE_EVENT and (timer := self._timers_by_thread.pop(threading.get_ident(), None)):
            timer.cancel()


@functools.cache
def _get_compilation_notice() -> _CompilationNotice:
    notice = _CompilationNotice()
    jax.monitoring.register_scalar_listener(notice.start_timer)
    jax.monitoring.register_event_duration_secs_listener(notice.cancel_timer)
    return notice


def enable_compilation_cache() -> None:
    """Points JAX's persistent compilation cache at the package's cache, unless the program has chosen a directory.

    From then on, the first slow compilation is logged.
    """
    _get_compilation_notice()
    if jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    directory = cache.get_cache_directory("compiled")
    cache.evict_least_recently_used(directory, _XLA_FILE_PATTERN, _MAX_XLA_CACHE_BYTES)
    _delete_truncated_entries(directory)
    jax.config.update("jax_compilation_cache_dir", str(directory))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    compilation_cache.reset_cache()  # JAX reads the setting once, at the program's first compilation


@contextlib.contextmanager
def require_shared_cache() -> Iterator[None]:
    """Turns the persistent compilation cache off for a `with` block, unless all hosts share it. Call it on every host.

    Only process 0 writes the cache, and XLA divides GPU autotuning among the processes. With a cache of its own,
    process 0 would skip a compilation in which the others wait for it.
    """
    enable_compilation_cache()
    was_enabled = jax.config.values["jax_enable_compilation_cache"]
    location = jax.config.values["jax_compilation_cache_dir"]
    settings = distributed.gather_from_hosts("comparing compilation caches", [was_enabled, location])
    is_configured = all(is_enabled and host_location for is_enabled, host_location in settings)
    if is_configured and any("://" in host_location for _, host_location in settings):
        is_shared = all(setting == settings[0] for setting in settings)
    else:
        is_shared = is_configured and distributed.is_directory_shared(Path(location), wait=False)
    if is_shared or not was_enabled or not location:
        yield
        return
    if distributed.is_primary_host():
        logging.info("The hosts don't share %s, so they compile without a cache.", location)
    _set_cache_enabled(False)
    try:
        yield
    finally:
        _set_cache_enabled(True)


def _set_cache_enabled(is_enabled: bool) -> None:
    jax.config.update("jax_enable_compilation_cache", is_enabled)
    compilation_cache.reset_cache()


def _delete_truncated_entries(directory: Path) -> None:
    """Deletes the entries that a kill or a full disk cut short. Each entry is checked once, by the next process.

    JAX writes an entry in place and never replaces it, so a truncated one would be compiled again in every run.
    """
    marker = directory / _VERIFIED_MARKER
    verified_time = 0
    with contextlib.suppress(OSError):
        verified_time = marker.stat().st_mtime_ns
    newest_time = verified_time
    for path in directory.glob(_XLA_FILE_PATTERN):
        with contextlib.suppress(OSError):  # another process may have deleted it
            modified_time = path.stat().st_mtime_ns
            if modified_time > verified_time and not _is_complete_entry(path.read_bytes()):
                path.unlink()
            newest_time = max(newest_time, modified_time)
    if newest_time > verified_time:
        with contextlib.suppress(OSError):  # the cache is read-only
            marker.touch()
            os.utime(marker, ns=(newest_time, newest_time))


def _is_complete_entry(content: bytes) -> bool:
    """JAX compresses an entry with Zstandard where Python has it, and otherwise with zlib."""
    if content.startswith(_ZSTD_MAGIC):
        if sys.version_info < (3, 14):
            return True
        from compression import zstd

        decompress, error_type = zstd.decompress, zstd.ZstdError
    else:
        decompress, error_type = zlib.decompress, zlib.error  # type: ignore[assignment]
    try:
        decompress(content)
    except error_type:
        return False
    return True


def load_or_trace_function(jitted_function: Any, cache_key: object, *arguments: Any) -> Callable[..., Any]:
    """Traces a function for arguments of the given shapes and types, or loads that trace from the cache.

    Args:
        jitted_function: The result of `jax.jit`.
        cache_key: Describes all that the function depends on, other than its arguments and the package's files. Its
            `repr` must be the same in every process.
        arguments: Trees of arrays. The last array is on the devices that the function will run on.

    Returns:
        A jitted function that takes such arguments.
    """
    shapes = jax.tree.map(lambda array: (array.shape, array.dtype.name), arguments)
    jax_options = [jax.config.values[name] for name in _JAX_OPTIONS_THAT_CHANGE_TRACES]
    path = cache.get_cache_directory("traced") / cache.compute_fingerprint(cache_key, shapes, jax_options)
    program = _read_trace(path)
    if program is None:
        _get_compilation_notice().log_once()
        last_array = jax.tree.leaves(arguments)[-1]
        is_on_cpu = all(device.platform == "cpu" for device in last_array.devices())
        platforms = ["cpu"] if is_on_cpu else None  # None is the machine's accelerator
        program = export.export(jitted_function, platforms=platforms)(*arguments).serialize()
        _write_trace(path, program)
    return jax.jit(export.deserialize(program).call)


def _read_trace(path: Path) -> bytearray | None:
    """Returns None if the file is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)  # for eviction, since a file system may not record access times
    checksum = content[:_CHECKSUM_BYTES]
    program = bytearray(content[_CHECKSUM_BYTES:])
    return program if checksum == hashlib.sha256(program).digest() else None


def _write_trace(path: Path, program: bytearray) -> None:
    with contextlib.suppress(OSError):  # a full or read-only disk costs only time
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write_private(path, hashlib.sha256(program).digest() + program)
        cache.evict_least_recently_used(path.parent, _TRACE_FILE_PATTERN, _MAX_TRACE_CACHE_BYTES)
