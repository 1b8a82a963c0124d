"""The GPUs that each process gets under Slurm and Open MPI. No test here starts a cluster."""

import os

import jax
import pytest

from vpjax import UsageError, cli, memory
from vpjax.runtime import distributed, launchers

SLURM_STEP = {
    "SLURM_JOB_ID": "7",
    "SLURM_STEP_NODELIST": "127.0.0.1",
    "SLURM_NTASKS": "2",
    "SLURM_PROCID": "0",
    "SLURM_NODEID": "0",
    "SLURM_LOCALID": "0",
    "SLURM_STEP_TASKS_PER_NODE": "1(x2)",
}


def make_environment(task_count, local_rank, gpu_count, **variables):
    return SLURM_STEP | {
        "SLURM_STEP_TASKS_PER_NODE": f"3(x2),{task_count}(x2),5",
        "SLURM_NODEID": "3",
        "SLURM_LOCALID": str(local_rank),
        "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(gpu_count))),
        **variables,
    }


@pytest.fixture
def initialize_calls(monkeypatch):
    """Clears the launchers' variables, and records the calls to `jax.distributed.initialize` instead of making them."""
    for name in list(os.environ):
        if name.startswith(("SLURM_", "OMPI_", "JAX_LOCAL_DEVICE_IDS")):
            monkeypatch.delenv(name)
    calls = []
    monkeypatch.setattr(jax.distributed, "initialize", lambda *arguments, **_: calls.append(arguments))
    return calls


@pytest.mark.parametrize("task_count", [1, 2, 4, 8])
@pytest.mark.parametrize("gpus_per_task", [1, 2, 8])
@pytest.mark.parametrize("variables", [{}, {"SLURM_GPUS_PER_TASK": "1", "SLURM_GPU_BIND": "none"}])
def test_tasks_that_see_all_gpus_use_each_once(task_count, gpus_per_task, variables):
    all_gpus = list(range(task_count * gpus_per_task))
    used_gpus = []
    for local_rank in range(task_count):
        environment = make_environment(task_count, local_rank, len(all_gpus), **variables)
        used_gpus += launchers.select_local_gpus(environment) or all_gpus
    assert used_gpus == all_gpus


@pytest.mark.parametrize(
    ("gpu_count", "variables"),
    [
        (0, {}),
        (1, {}),
        (4, {"SLURM_GPUS_PER_TASK": "4"}),
        (4, {"SLURM_TRES_BIND": "gres/gpu:per_task:4"}),
        (4, {"SLURM_TRES_PER_TASK": "cpu=8,gres/gpu=4"}),
    ],
)
def test_task_that_sees_only_its_gpus_uses_them_all(gpu_count, variables):
    assert launchers.select_local_gpus(make_environment(2, 1, gpu_count, **variables)) == []


def test_open_mpi_takes_precedence_over_the_enclosing_slurm_job():
    environment = make_environment(1, 0, 8, OMPI_COMM_WORLD_LOCAL_SIZE="4", OMPI_COMM_WORLD_LOCAL_RANK="3")
    assert launchers.select_local_gpus(environment) == [6, 7]


def test_jax_local_device_ids_takes_precedence():
    assert launchers.select_local_gpus(make_environment(3, 0, 8, JAX_LOCAL_DEVICE_IDS="0,1")) is None


def test_uneven_division_is_refused():
    with pytest.raises(UsageError, match="8 GPUs don't divide among its 3 tasks"):
        launchers.select_local_gpus(make_environment(3, 0, 8))


def test_one_task_per_node_is_not_restricted_to_its_local_rank(initialize_calls, monkeypatch):
    for name, value in make_environment(1, 0, 8).items():
        monkeypatch.setenv(name, value)
    distributed.initialize_cluster()
    assert initialize_calls == [(None, None, None, [])]


@pytest.mark.parametrize("name", SLURM_STEP)
@pytest.mark.parametrize("value", [None, "many"])
def test_missing_or_malformed_slurm_variable_is_named(initialize_calls, monkeypatch, capsys, name, value):
    if (name, value) == ("SLURM_STEP_NODELIST", "many"):
        value = ""
    for step_name, step_value in (SLURM_STEP | {name: value}).items():
        if step_value is not None:
            monkeypatch.setenv(step_name, step_value)
    monkeypatch.setattr(memory, "reuse_freed_blocks", lambda: None)
    assert cli.run(["evaluate", "--data=in", "--workdir=out", "--config=mcadams", "--distributed"]) == 2
    assert name in capsys.readouterr().err
    assert not initialize_calls


def test_coordinator_without_a_port_is_refused(initialize_calls):
    with pytest.raises(UsageError, match=r"--coordinator must be HOST:PORT, got '127\.0\.0\.1'"):
        distributed.initialize_cluster("127.0.0.1", 0, 2)
