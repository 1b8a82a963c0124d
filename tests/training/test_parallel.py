"""Training on several devices and in several processes, including the failure of a process."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny_models
from cluster_processes import make_environment, start_processes, wait_until

import vpjax
from vpjax.checkpoints import exports
from vpjax.utils import files

pytestmark = pytest.mark.slow
OVERRIDES = ("optimizer.kind=sgd", "checkpoint_every=5", "augmentation.speeds=[1]", "data.validation_share=0")
LARGE_STEP_COUNT = 4000
# Two hosts once stalled before their first checkpoint, for an unknown reason. On a timeout, `start_hosts` reports their
# stacks in a warning.
retry_on_timeout = pytest.mark.flaky(reruns=1, only_rerun=["TimeoutError", "TimeoutExpired"])


def start_hosts(data_dir, workdir, steps, overrides=OVERRIDES, name="xvector", log_directory=None, **cluster_options):
    """Starts the processes of a training run. By default, host I logs to `I.log` beside `workdir`."""
    arguments = ["train", f"--config={name}", f"--data_dir={data_dir}", f"--workdir={workdir}", f"--steps={steps}"]
    arguments += [
        "--peer_timeout=10",
        *(f"--set={override}" for override in (*tiny_models.OVERRIDES[name], *overrides)),
    ]
    return start_processes(arguments, log_directory or workdir.parent, **cluster_options)


def get_saved_step(workdir):
    return max((int(path.parent.name) for path in workdir.glob("checkpoints/*/commit_success.txt")), default=0)


def is_saving(workdir):
    return max((int(path.name) for path in workdir.glob("checkpoints/[0-9]*")), default=0) > get_saved_step(workdir)


@pytest.mark.weights
@pytest.mark.parametrize("name", tiny_models.OVERRIDES)
def test_one_and_four_devices_agree(name, data_dir, tmp_path):
    command = [sys.executable, Path(__file__).with_name("four_devices.py"), name, data_dir, tmp_path]
    process = subprocess.run(command, env=make_environment(4), capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    result = json.loads(process.stdout)
    assert all(distance < 1e-3 for distance in result["distances"].values()), result
    assert result["sharded_array_count"] > 0


@retry_on_timeout
def test_run_resumes_after_signals_on_changing_host_layouts(data_dir, tmp_path):
    workdir = tmp_path / "run"
    primary_log = tmp_path / "0.log"

    # One of two hosts is killed during a save.
    sharded_overrides = [*OVERRIDES, "shard_state=true"]
    with start_hosts(data_dir, workdir, LARGE_STEP_COUNT, host_count=2, overrides=sharded_overrides) as processes:
        wait_until(lambda: get_saved_step(workdir) and is_saving(workdir), processes)
        processes[1].kill()
        assert processes[0].wait(90) != 0
    step = get_saved_step(workdir)

    # A single host with four devices is killed during a save.
    with start_hosts(data_dir, workdir, LARGE_STEP_COUNT, devices_per_host=4) as processes:
        wait_until(lambda: get_saved_step(workdir) > step and is_saving(workdir), processes)
    assert f"Resuming from step {step}\n" in primary_log.read_text()
    step = get_saved_step(workdir)

    # SIGTERM to one of two Slurm tasks makes both save.
    slurm_layout = {"host_count": 2, "devices_per_host": 2, "use_slurm": True}
    with start_hosts(data_dir, workdir, LARGE_STEP_COUNT, **slurm_layout) as processes:
        wait_until(lambda: get_saved_step(workdir) > step, processes)
        processes[1].send_signal(signal.SIGTERM)
        assert [process.wait(90) for process in processes] == [143, 143]
    startup_log, resume_message, _ = primary_log.read_text().partition(f"Resuming from step {step}\n")
    assert resume_message
    assert "Mesh: 4 devices (cpu) in 2 processes, 2 in each; the state is replicated" in primary_log.read_text()
    assert "without a cache" not in startup_log
    assert "connected to 3 peer ranks" in startup_log  # Gloo's deadline must not depend on compilation times
    step = get_saved_step(workdir)
    assert len(tiny_models.read_metric(workdir)) == step

    # With a compilation cache on each host, neither uses it.
    separate_caches = {"VPJAX_CACHE": f"{tmp_path}/cache{{index}}"}
    with start_hosts(data_dir, workdir, step + 3, host_count=2, host_variables=separate_caches) as processes:
        assert [process.wait(240) for process in processes] == [0, 0]
    assert "so they compile without a cache" in primary_log.read_text()
    assert not list(tmp_path.glob("cache*/compiled/*"))
    tiny_models.train_model("xvector", data_dir, tmp_path / "uninterrupted", step + 3, *OVERRIDES)
    np.testing.assert_allclose(
        tiny_models.read_metric(workdir), tiny_models.read_metric(tmp_path / "uninterrupted"), rtol=1e-2
    )
    assert (workdir / "model.safetensors").exists()


@retry_on_timeout
def test_run_in_a_bucket_resumes_after_a_kill_and_a_hangup(data_dir, tmp_path, emulator, bucket):
    data_url = f"{bucket}/data"
    vpjax.prepare("folder", data_dir.parent / "voices", data_url)
    workdir_url = f"{bucket}/run"

    def list_steps(suffix):
        names = emulator.list_objects(f"{workdir_url}/checkpoints")
        return [0] + [int(name.split("/")[0]) for name in names if name[0].isdigit() and re.fullmatch(suffix, name)]

    def get_committed_step():
        return max(list_steps(r"\d+/commit_success\.txt"))

    # Both hosts are killed during a save.
    options = {"log_directory": tmp_path, "overrides": [*OVERRIDES, "shard_state=true"]}
    with start_hosts(data_url, workdir_url, LARGE_STEP_COUNT, host_count=2, **options) as processes:
        wait_until(lambda: max(list_steps(".*")) > get_committed_step() > 0, processes)
    step = get_committed_step()

    # One host takes over the lock, reads in a worker process, and saves on SIGHUP.
    options["overrides"] = [*OVERRIDES, "input.workers=1"]
    with start_hosts(data_url, workdir_url, LARGE_STEP_COUNT, **options) as processes:
        wait_until(lambda: get_committed_step() > step, processes)
        processes[0].send_signal(signal.SIGHUP)
        assert processes[0].wait(90) == 143
    log = (tmp_path / "0.log").read_text()
    assert f"Resuming from step {step}\n" in log
    step = get_committed_step()
    assert f"Saved step {step}." in log

    result = tiny_models.train_model("xvector", data_url, workdir_url, step + 2, *OVERRIDES)
    expected = tiny_models.train_model("xvector", data_dir, tmp_path / "uninterrupted", step + 2, *OVERRIDES)
    losses = tiny_models.read_metric(files.parse_storage_path(workdir_url))
    np.testing.assert_allclose(losses, tiny_models.read_metric(expected.export.parent), rtol=1e-2)
    assert str(result.export) == f"{workdir_url}/model.safetensors"
    assert exports.read_model_kind(workdir_url) == exports.read_model_kind(expected.export)

    assert set(list_steps(".*")) == {0, step, step + 2}
    top_level_names = {name.split("/")[0] for name in emulator.list_objects(workdir_url)}
    assert top_level_names == {"checkpoints", "metrics.jsonl", "model.safetensors", "tensorboard"}
    for _, path, has_credentials in emulator.requests:
        assert not has_credentials
        assert not re.search("copyTo|rewriteTo|moveTo", path)


@retry_on_timeout
def test_unresponsive_host_ends_run(data_dir, tmp_path):
    with start_hosts(data_dir, tmp_path / "run", LARGE_STEP_COUNT, host_count=2) as processes:
        wait_until(lambda: get_saved_step(tmp_path / "run"), processes)
        processes[1].send_signal(signal.SIGSTOP)
        assert processes[0].wait(90) != 0


@retry_on_timeout
def test_two_hosts_divide_feature_extraction_and_match_one_host(data_dir, tmp_path, emulator, bucket):
    overrides = ["optimizer.kind=sgd", f"data.cache_dir={bucket}/cache"]
    with start_hosts(data_dir, tmp_path / "run", 3, host_count=2, overrides=overrides, name="wgan_qc") as processes:
        assert [process.wait(240) for process in processes] == [0, 0]
    assert sum(name.endswith(".bin") for name in emulator.list_objects(bucket)) == 4  # two models, on two hosts
    tiny_models.train_model("wgan_qc", data_dir, tmp_path / "one_host", 3, "optimizer.kind=sgd")
    np.testing.assert_allclose(
        tiny_models.read_metric(tmp_path / "run"), tiny_models.read_metric(tmp_path / "one_host"), rtol=1e-4
    )


def test_watchdog_ends_stalled_process():
    script = (
        "import time\n"
        "from vpjax.training.preemption import PreemptionHandler\n"
        "with PreemptionHandler(stall_seconds=0.2): time.sleep(600)"
    )
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert process.returncode == 1
    assert process.stderr.startswith("Timeout")
