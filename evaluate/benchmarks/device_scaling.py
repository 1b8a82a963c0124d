"""Times one training step on this machine's cores, divided into simulated devices and into processes.

python evaluate/benchmarks/device_scaling.py --data_dir=data

The batch stays the same. Simulated devices share the cores, so this measures the overhead of sharding, not the speed-up
on a pod.
"""

import multiprocessing
import os
import socket
import statistics
from concurrent.futures import ProcessPoolExecutor

import jax
from absl import app, flags
from timing import measure_seconds
from train_step import TrainStep

from vpjax import memory
from vpjax.batch.shards import Shard, initialize_distributed

_DATA_DIR = flags.DEFINE_string("data_dir", None, "The output directory of `vpjax prepare`.", required=True)
_CONFIG = flags.DEFINE_string("config", "xvector", "As for `vpjax train`.")
_SET = flags.DEFINE_multi_string("set", [], "As for `vpjax train`.")
_STEP_COUNT = 20


def time_step_in_process(
    cores: list[int], device_count: int, coordinator: str, shard: Shard, step_arguments: tuple[str, str, list[str]]
) -> float:
    """Returns the median seconds per step in this process.

    Args:
        cores: The CPU cores that the process may use.
        device_count: The number of simulated devices.
        coordinator: The `HOST:PORT` of process 0, if there are several.
        shard: The index of this process, and the number of processes.
        step_arguments: The arguments of `TrainStep`.
    """
    os.sched_setaffinity(0, cores)
    memory.reuse_freed_blocks()
    jax.config.update("jax_num_cpu_devices", device_count)
    jax.config.update("jax_enable_compilation_cache", False)  # a cached program is tuned to the cores that compiled it
    if shard.count > 1:
        initialize_distributed(coordinator, shard)
    train_step = TrainStep(*step_arguments)
    return statistics.median(measure_seconds(train_step) for _ in range(_STEP_COUNT))


def time_layout(cores_by_process: list[list[int]], device_count: int) -> float:
    """Returns the seconds per step of the slowest of `cores_by_process`, with `device_count` devices in each."""
    with socket.create_server(("127.0.0.1", 0)) as unused_socket:
        _, port = unused_socket.getsockname()
    coordinator = f"127.0.0.1:{port}"
    process_count = len(cores_by_process)
    step_arguments = (_CONFIG.value, _DATA_DIR.value, _SET.value)
    with ProcessPoolExecutor(process_count, multiprocessing.get_context("spawn")) as executor:
        futures = []
        for index, cores in enumerate(cores_by_process):
            shard = Shard(index, process_count)
            futures.append(
                executor.submit(time_step_in_process, cores, device_count, coordinator, shard, step_arguments)
            )
        return max(future.result() for future in futures)


def main(_: list[str]) -> None:
    """Prints the step time of each layout, and its speed-up over one core."""
    cores = sorted(os.sched_getaffinity(0))
    single_core_seconds = time_layout([cores[:1]], 1)
    print(f"1 core, 1 device: {single_core_seconds:.3f} s", flush=True)
    layouts = {f"{len(cores)} cores, {count} device(s)": ([cores], count) for count in (1, 2, 4, 8)}
    layouts["2 processes"] = ([cores[::2], cores[1::2]], 1)
    for label, (cores_by_process, device_count) in layouts.items():
        step_seconds = time_layout(cores_by_process, device_count)
        print(f"{label}: {step_seconds:.3f} s, {single_core_seconds / step_seconds:.2f}x", flush=True)


if __name__ == "__main__":
    app.run(main)
