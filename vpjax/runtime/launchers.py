"""Reads what Slurm and Open MPI tell a process about its node, and divides the node's GPUs among its processes."""

import itertools
import re
from collections.abc import Mapping
from pathlib import Path

from vpjax.errors import UsageError

# JAX detects Slurm only if all of these are set.
_SLURM_NUMBERS = ("SLURM_JOB_ID", "SLURM_NTASKS", "SLURM_PROCID", "SLURM_LOCALID")
_SLURM_NODE_LIST = "SLURM_STEP_NODELIST"
_VISIBLE_GPU_VARIABLES = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_DEVICE_DIRECTORY = Path("/dev")


def check_slurm_variables(environment: Mapping[str, str]) -> None:
    """Raises `UsageError` if `environment` has some of the variables that JAX needs from Slurm, but not all."""
    names = (*_SLURM_NUMBERS, _SLURM_NODE_LIST)
    if _is_open_mpi(environment) or not any(name in environment for name in names):
        return
    if missing_names := [name for name in names if not environment.get(name)]:
        raise UsageError(
            f"Slurm's variables are incomplete: {', '.join(missing_names)} not set. Start the command with `srun`, "
            "which sets them, or pass --coordinator=HOST:PORT and --shard=I/N."
        )
    for name in _SLURM_NUMBERS:
        _read_integer(environment, name)


def select_local_gpus(environment: Mapping[str, str]) -> list[int] | None:
    """Returns this process's GPUs as indices into those that it can see. An empty list stands for all.

    JAX would give each process the one GPU whose index is its local rank. That leaves GPUs idle if a node has fewer
    processes, and fails if the launcher hides the other processes' GPUs.

    Args:
        environment: The process's environment variables.

    Returns:
        The indices, or None if `JAX_LOCAL_DEVICE_IDS` gives them.

    Raises:
        UsageError: The node's GPUs don't divide evenly among its processes.
    """
    if environment.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    local_rank, local_process_count = _read_node_layout(environment)
    if local_process_count == 1:
        return []
    gpu_count = _count_visible_gpus(environment)
    if gpu_count <= 1 or _has_bound_gpus(environment):
        return []
    gpus_per_process, remainder = divmod(gpu_count, local_process_count)
    if remainder:
        raise UsageError(
            f"This node's {gpu_count} GPUs don't divide among its {local_process_count} tasks. "
            "Start one task per node or per GPU, or set JAX_LOCAL_DEVICE_IDS for each."
        )
    return list(range(local_rank * gpus_per_process, (local_rank + 1) * gpus_per_process))


def _is_open_mpi(environment: Mapping[str, str]) -> bool:
    """`mpirun` in a Slurm job passes on Slurm's variables, which then describe its daemons."""
    return "OMPI_COMM_WORLD_LOCAL_SIZE" in environment


def _read_node_layout(environment: Mapping[str, str]) -> tuple[int, int]:
    """Returns this process's rank on its node, and the number of processes there."""
    if _is_open_mpi(environment):
        local_rank = _read_integer(environment, "OMPI_COMM_WORLD_LOCAL_RANK")
        return local_rank, _read_integer(environment, "OMPI_COMM_WORLD_LOCAL_SIZE")
    if _SLURM_NODE_LIST not in environment:
        return 0, 1
    text = environment.get("SLURM_STEP_TASKS_PER_NODE") or environment.get("SLURM_TASKS_PER_NODE", "")
    node_index = _read_integer(environment, "SLURM_NODEID")
    groups = re.findall(r"(\d{1,6})(?:\(x(\d{1,6})\))?", text)  # `2(x3),1` is three nodes with 2 tasks, and one with 1
    task_counts = (int(count) for count, node_count in groups for _ in range(int(node_count or 1)))
    task_count = next(itertools.islice(task_counts, node_index, None), 0)
    local_rank = _read_integer(environment, "SLURM_LOCALID")
    if local_rank >= task_count:
        raise UsageError(
            f"SLURM_STEP_TASKS_PER_NODE is {text!r}, which has no task {local_rank} on node {node_index}. "
            "Pass all of `srun`'s variables on to the command, or set JAX_LOCAL_DEVICE_IDS."
        )
    return local_rank, task_count


def _count_visible_gpus(environment: Mapping[str, str]) -> int:
    for name in _VISIBLE_GPU_VARIABLES:
        if name in environment:
            return len([device for device in environment[name].split(",") if device.strip()])
    return len(list(_DEVICE_DIRECTORY.glob("nvidia[0-9]*")))


def _has_bound_gpus(environment: Mapping[str, str]) -> bool:
    """Returns whether Slurm shows each task only its own GPUs. `--gpus-per-task` implies that binding."""
    if _is_open_mpi(environment):
        return False
    binding = environment.get("SLURM_GPU_BIND") or environment.get("SLURM_TRES_BIND", "")
    if binding:
        return any(mode in binding for mode in ("per_task", "single", "map", "mask"))
    return "SLURM_GPUS_PER_TASK" in environment or "gpu" in environment.get("SLURM_TRES_PER_TASK", "")


def _read_integer(environment: Mapping[str, str], name: str) -> int:
    if name not in environment:
        raise UsageError(f"{name} is not set. Pass all of the launcher's variables on to the command.")
    if not re.fullmatch(r"[0-9]{1,18}", environment[name]):
        raise UsageError(f"{name} must be a non-negative integer, got {environment[name]!r}.")
    return int(environment[name])
