"""Joins the processes of a cluster, and lets them wait for each other and exchange small values.

The exchanges go through JAX's coordination service and not through the devices, whose collectives time out if the
hosts arrive minutes apart. Every host must make the same calls in the same order, from one thread.
"""

import collections
import functools
import itertools
import json
import os
import re
import secrets
from collections.abc import Callable
from typing import Any

import jax
from jax._src import distributed as jax_distributed  # JAX has no public access to its key-value store

from vpjax.errors import UsageError, VpjaxError
from vpjax.runtime import launchers
from vpjax.utils import files, path_checks
from vpjax.utils.object_store import StoragePath

_WAIT_MILLISECONDS = 2000  # signal handlers run between two waits
_exchange_indices = itertools.count()


def initialize_cluster(
    coordinator: str | None = None,
    process_index: int | None = None,
    process_count: int | None = None,
    peer_timeout_seconds: int = 100,
) -> None:
    """Initializes `jax.distributed`, so that the processes on a node together use all of its GPUs.

    Args:
        coordinator: `HOST:PORT` of process 0, or None to detect the cluster.
        process_index: This process's index, or None to detect it.
        process_count: The number of processes, or None to detect it.
        peer_timeout_seconds: The seconds without a heartbeat after which a peer counts as dead.

    Raises:
        UsageError: No cluster is found, or the launcher's variables are incomplete.
    """
    if coordinator is not None and not re.fullmatch(r".+:[0-9]{1,5}", coordinator):
        raise UsageError(f"--coordinator must be HOST:PORT, got {coordinator!r}.")
    is_explicit = None not in (coordinator, process_index, process_count)
    if not is_explicit:
        launchers.check_slurm_variables(os.environ)
    local_gpus = launchers.select_local_gpus(os.environ)
    jax.config.update("jax_enable_preemption_service", False)  # It would intercept SIGTERM.
    try:
        jax.distributed.initialize(
            coordinator, process_count, process_index, local_gpus, heartbeat_timeout_seconds=peer_timeout_seconds
        )
    except ValueError as error:
        raise UsageError(f"No cluster was found ({error}). Pass --coordinator=HOST:PORT and --shard=I/N.") from None


def is_primary_host() -> bool:
    """Returns whether this is process 0, which writes the files that only one process may write."""
    return jax.process_index() == 0


def gather_from_hosts(stage: str, value: Any = None) -> list[Any]:
    """Waits until every host has called this, however long that takes. JAX ends the process if a peer dies.

    Args:
        stage: Names the point in the program, and must be the same on every host.
        value: This host's contribution, in JSON's types.

    Returns:
        Each host's `value`, by process index.
    """
    if jax.process_count() == 1:
        return [value]
    client = jax_distributed.global_state.client
    if client is None:
        raise UsageError(f"There are {jax.process_count()} hosts. Pass --distributed, or initialize jax.distributed.")
    prefix = f"vpjax/{next(_exchange_indices)}"
    client.key_value_set(f"{prefix}/{jax.process_index()}", json.dumps([stage, value]))
    values = []
    for process_index in range(jax.process_count()):
        peer_stage, peer_value = json.loads(_wait_for_value(client, f"{prefix}/{process_index}"))
        if peer_stage != stage:
            raise VpjaxError(
                f"Host {jax.process_index()} is at `{stage}` while host {process_index} is at `{peer_stage}`. "
                "All hosts need the same command, files and kind of device."
            )
        values.append(peer_value)
    return values


def synchronize_hosts(stage: str) -> None:
    """Waits until every host has reached the point that `stage` names."""
    gather_from_hosts(stage)


def run_on_primary_host(stage: str, function: Callable[[], Any]) -> Any:
    """Calls `function` on process 0, and returns its result, in JSON's types, on every host. `stage` names the call."""
    return gather_from_hosts(stage, function() if is_primary_host() else None)[0]


def is_directory_shared(directory: StoragePath, *, wait: bool = True) -> bool:
    """Returns, on every host, whether all of them see a file that process 0 writes in `directory`.

    With `wait`, a host keeps looking for as long as NFS may still report a new `directory` as missing.
    """
    if jax.process_count() == 1:
        return True

    def write_probe() -> str | None:
        name = f".probe-{secrets.token_hex(8)}"  # a new name, since NFS clients cache a failed lookup
        try:
            directory.mkdir(parents=True, exist_ok=True)
            files.write_atomically(directory / name, name.encode())
        except OSError:
            return None
        return name

    probe_name = run_on_primary_host("writing a probe file", write_probe)
    if probe_name is None:
        return False
    has_probe = functools.partial(path_checks.exists, directory / probe_name)
    is_visible = path_checks.wait_until_visible(has_probe) if wait else has_probe()
    is_shared = all(gather_from_hosts("reading a probe file", is_visible))
    if is_primary_host():
        (directory / probe_name).unlink()
    return is_shared


def describe_devices() -> str:
    """Returns a line such as `16 devices (NVIDIA H100) in 2 processes, 8 in each`."""
    devices = jax.devices()
    kinds = ", ".join(sorted({device.device_kind for device in devices}))
    description = f"{len(devices)} device{'s' * (len(devices) > 1)} ({kinds})"
    if jax.process_count() == 1:
        return description
    counts = sorted(set(collections.Counter(device.process_index for device in devices).values()))
    return f"{description} in {jax.process_count()} processes, {' or '.join(map(str, counts))} in each"


def _wait_for_value(client: Any, key: str) -> str:
    while True:
        try:
            return client.blocking_key_value_get(key, _WAIT_MILLISECONDS)
        except jax.errors.JaxRuntimeError as error:
            if "DEADLINE_EXCEEDED" not in str(error):
                raise VpjaxError(f"The connection to the other hosts is lost ({str(error).splitlines()[0]}).") from None
