"""Runs a `vpjax` command in several processes on loopback, each of which stands for a host."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
import warnings

from helpers import ROOT

_LAUNCHER_PREFIXES = ("SLURM_", "OMPI_", "KUBERNETES_", "JAX_COORDINATOR_", "JAX_LOCAL_DEVICE_IDS")


def make_environment(device_count):
    """Returns the environment of a host with `device_count` CPU devices, in which JAX detects no cluster."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_LAUNCHER_PREFIXES)} | {
        "JAX_NUM_CPU_DEVICES": str(device_count),
        "JAX_PLATFORMS": "cpu",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",  # tiny models take far longer to compile than to run
        "TPU_SKIP_MDS_QUERY": "1",
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")]),
    }


def make_slurm_variables(index, host_count, port):
    """Returns what `srun` sets for task `index`, with one task per node."""
    return {
        "SLURM_JOB_ID": "7",
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_STEP_TASKS_PER_NODE": f"1(x{host_count})",
        "SLURM_NTASKS": str(host_count),
        "SLURM_PROCID": str(index),
        "SLURM_NODEID": str(index),
        "SLURM_LOCALID": "0",
        "JAX_COORDINATOR_PORT": str(port),
    }


@contextlib.contextmanager
def start_processes(
    arguments, log_directory, host_count=1, devices_per_host=1, use_slurm=False, host_variables=None, script=None
):
    """Yields the processes of `vpjax ARGUMENTS`, and kills them afterwards. Host I logs to `I.log` in `log_directory`.

    `host_variables` are further environment variables, in whose values `{index}` stands for I. `script` is a
    Python file to run in place of `vpjax`.
    """
    command = [sys.executable, "-X", "faulthandler", *([script] if script else ["-m", "vpjax"]), *map(str, arguments)]
    log_paths = [log_directory / f"{index}.log" for index in range(host_count)]
    with contextlib.ExitStack() as stack:
        # The port stays bound, so that no other process is given it. The coordinator's gRPC server can share it.
        reservation = stack.enter_context(socket.socket())
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        reservation.bind(("127.0.0.1", 0))
        _, port = reservation.getsockname()
        processes = []
        for index, log_path in enumerate(log_paths):
            environment = make_environment(devices_per_host) | {"JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}"}
            environment |= {name: value.format(index=index) for name, value in (host_variables or {}).items()}
            host_flags = []
            if use_slurm:
                environment |= make_slurm_variables(index, host_count, port)
                host_flags = ["--distributed"]
            elif host_count > 1:
                host_flags = [f"--coordinator=127.0.0.1:{port}", f"--shard={index}/{host_count}"]
            log_file = stack.enter_context(log_path.open("w"))
            process = subprocess.Popen(command + host_flags, env=environment, stdout=log_file, stderr=log_file)
            stack.callback(process.wait)
            stack.callback(process.kill)
            processes.append(process)
        try:
            yield processes
        except (TimeoutError, subprocess.TimeoutExpired, AssertionError):
            for index, process in enumerate(processes):
                process.send_signal(signal.SIGABRT)  # faulthandler prints every thread's stack
                process.send_signal(signal.SIGCONT)
                process.wait(30)
                warnings.warn(f"The log of host {index}:\n{log_paths[index].read_text()}", stacklevel=1)
            raise


def wait_until(condition, processes):
    """Polls `condition`, and fails if one of `processes` exits first."""
    deadline = time.monotonic() + 180
    while not condition():
        assert all(process.poll() is None for process in processes)
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.002)
