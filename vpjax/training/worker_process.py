"""Sends a task to Grain's worker processes, and ties their lifetime to the training process's."""

import functools
import io
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable
from typing import Any

import cloudpickle
import jax

from vpjax import memory
from vpjax.errors import UsageError

_CACHED_FUNCTION_TYPE = type(functools.cache(len))


class PickledFunction:
    """A function that is pickled once, and unpickled at its first call in each worker process."""

    def __init__(self, function: Callable[..., Any]) -> None:
        """Pickles `function` with everything that it refers to, or raises a `UsageError`."""
        content = io.BytesIO()
        try:
            _TaskPickler(content).dump(function)
        except (TypeError, AttributeError, pickle.PicklingError) as error:
            raise UsageError(f"input.workers must be 0 for a task that can't be pickled ({error}).") from None
        self._content = content.getvalue()

    def __call__(self, *arguments: Any) -> Any:
        """Calls the function with `arguments`."""
        return self._function(*arguments)

    @functools.cached_property
    def _function(self) -> Callable[..., Any]:
        content = self._content
        self._content = b""
        return pickle.loads(content)  # the parent process wrote it


class _TaskPickler(cloudpickle.Pickler):
    """Leaves out what a worker can't use: devices, and the contents of `functools` caches."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, jax.Device | jax.sharding.Mesh | jax.sharding.Sharding):
            return _return_none, ()
        # `pickle` refers to a cached function by name, which works only at the top level of a module.
        if isinstance(value, _CACHED_FUNCTION_TYPE) and not getattr(value, "__qualname__", "").isidentifier():
            return _cache_function, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _return_none() -> None:
    return None


def _cache_function(function: Callable[..., Any], cache_parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**cache_parameters)(function)


def initialize_worker(worker_index: int, worker_count: int) -> None:
    """Prepares a new worker process. Grain passes `worker_index` and `worker_count`, which are unused."""
    jax.config.update("jax_platforms", "cpu")  # the accelerators belong to the training process
    memory.reuse_freed_blocks()
    # A terminal and Slurm signal every process of a job, but training needs batches up to the step that it saves.
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
