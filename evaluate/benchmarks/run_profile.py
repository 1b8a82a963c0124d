"""Measures where a run spends its wall-clock time: in each network, and holding the global interpreter lock (GIL)."""

import collections
import contextlib
import dataclasses
import functools
import resource
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

from vpjax.asr import parakeet
from vpjax.runtime.bucketing import BatchItem
from vpjax.runtime.layered_inference import LayeredNetwork
from vpjax.runtime.mesh import InferenceRuntime

type Network = Callable[[Sequence[BatchItem]], list]

_PROBE_INTERVAL_SECONDS = 0.002


@dataclasses.dataclass
class NetworkCost:
    """The totals over all calls of one batched function. `seconds` includes padding, transfers and waiting."""

    call_count: int = 0
    item_count: int = 0
    seconds: float = 0.0


@contextlib.contextmanager
def wrap_networks(wrap: Callable[[str, Network], Network]) -> Iterator[None]:
    """Replaces each batched function that the default system builds in this context with `wrap(name, function)`."""
    build_batched = InferenceRuntime.build_batched_function
    build_layered = parakeet.build_layered_function

    def wrap_batched(runtime: InferenceRuntime, function: Callable, *args: Any, **kwargs: Any) -> Network:
        return wrap(function.__name__, build_batched(runtime, function, *args, **kwargs))

    def wrap_layered(runtime: InferenceRuntime, network: LayeredNetwork, *args: Any, **kwargs: Any) -> Network:
        run_items = build_layered(runtime, network, *args, **kwargs)
        # On an accelerator, it is a batched function, and so is already wrapped.
        return wrap(network.compute_outputs.__name__, run_items) if runtime.on_cpu else run_items

    with (
        mock.patch.object(InferenceRuntime, "build_batched_function", wrap_batched),
        mock.patch.object(parakeet, "build_layered_function", wrap_layered),
    ):
        yield


@contextlib.contextmanager
def measure_networks() -> Iterator[dict[str, NetworkCost]]:
    """Yields the cost of each batched function that is built in this context, by name. The dictionary stays current."""
    costs: dict[str, NetworkCost] = collections.defaultdict(NetworkCost)

    def run_timed(name: str, run_items: Network, items: Sequence[BatchItem]) -> list:
        start_time = time.perf_counter()
        outputs = run_items(items)
        costs[name].call_count += 1
        costs[name].item_count += len(items)
        costs[name].seconds += time.perf_counter() - start_time
        return outputs

    with wrap_networks(lambda name, run_items: functools.partial(run_timed, name, run_items)):
        yield costs


def measure_gil_fraction(workload: Callable[[], object]) -> float:
    """Calls `workload`, and returns the fraction of that time in which a thread held the GIL. It needs Linux.

    A probe thread sleeps repeatedly. A sleep is one voluntary context switch, and a wait for the GIL after it is at
    least one more. A thread that holds the GIL without a core counts too, so use idle cores.
    """
    is_done = threading.Event()
    was_held: list[bool] = []

    def probe_gil() -> None:
        while not is_done.is_set():
            switch_count = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
            time.sleep(_PROBE_INTERVAL_SECONDS)
            was_held.append(resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw - switch_count > 1)

    probe = threading.Thread(target=probe_gil)
    probe.start()
    try:
        workload()
    finally:
        is_done.set()
        probe.join()
    return sum(was_held) / max(len(was_held), 1)
