"""Times vpjax and a baseline alternately, so that a busy machine slows both."""

import os
import statistics
import time
from collections.abc import Callable, Mapping

Workload = Callable[[], object]
CORE_COUNT = len(os.sched_getaffinity(0))


def measure_seconds(workload: Workload) -> float:
    """Returns the wall-clock seconds of one call of `workload`."""
    start_time = time.perf_counter()
    workload()
    return time.perf_counter() - start_time


def measure_warm_seconds(workload: Workload) -> float:
    """Returns the shorter time of two calls of `workload`, since the first may compile or fill caches."""
    return min(measure_seconds(workload), measure_seconds(workload))


def select_fastest(baselines: Mapping[str, Workload]) -> str:
    """Prints the time of each of `baselines`, and returns the key of the fastest."""
    times = {setting: measure_warm_seconds(workload) for setting, workload in baselines.items()}
    print("  baseline:", "; ".join(f"{setting} {seconds:.3g} s" for setting, seconds in times.items()), flush=True)
    return min(times, key=times.__getitem__)


def compare_times(workload: Workload, baseline: Workload, round_count: int) -> float:
    """Prints the median times of vpjax's `workload` and of `baseline` over `round_count` rounds; returns the first."""
    first_call_seconds = measure_seconds(workload)
    rounds = [(measure_seconds(workload), measure_seconds(baseline)) for _ in range(round_count)]
    median, baseline_median = map(statistics.median, zip(*rounds, strict=True))
    speedups = [baseline_seconds / seconds for seconds, baseline_seconds in rounds]
    print(
        f"  vpjax {median:.3g} s, baseline {baseline_median:.3g} s: {baseline_median / median:.2f}x "
        f"({min(speedups):.2f} to {max(speedups):.2f}). "
        f"Compiling took {max(first_call_seconds - median, 0):.0f} s more.",
        flush=True,
    )
    return median
