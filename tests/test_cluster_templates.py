"""The Slurm and TPU templates, with scripts in place of `srun`, `scontrol`, `gcloud` and `vpjax`."""

import os
import signal
import subprocess
import sys
import time

import pytest
from helpers import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="clusters run Linux")
ARGUMENTS = ["--workdir=gs://bucket/my run", "--set=name=$(echo 'x') \"y\""]
FAKE_PROGRAMS = {
    "srun": 'shift; exec "$@"',
    "scontrol": 'echo "$@" > ~/requeued',
    "gcloud": 'flag=${*: -1}; exec bash -c "${flag#--command=}"',
    "vpjax": 'printf "%s\\n" "$@" > ~/arguments; echo started; until [ -e ~/finish ]; do sleep 0.02; done; '
    'touch ~/finished; exit "$(cat ~/finish)"',
}


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name, body in FAKE_PROGRAMS.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / ".bash_profile").write_text('PATH="$HOME:$PATH"\n')
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    yield tmp_path
    (tmp_path / "finish").touch()


def run_template(name, *arguments):
    return subprocess.run(["bash", ROOT / "train" / name, *arguments], capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(("template", "prefix"), [("slurm.sh", []), ("tpu_pod.sh", ["pod", "zone"])])
@pytest.mark.parametrize(("command", "expected_command"), [([], "train"), (["evaluate"], "evaluate")])
def test_template_passes_on_arguments_output_and_exit_code(home, template, prefix, command, expected_command):
    (home / "finish").write_text("3")
    process = run_template(template, *prefix, *command, *ARGUMENTS)
    assert process.returncode == 3
    assert process.stdout.endswith("started\n")
    assert (home / "arguments").read_text().splitlines() == [expected_command, "--distributed", *ARGUMENTS]
    assert not (home / "requeued").exists()


def test_slurm_job_is_requeued_after_sigterm(home):
    (home / "finish").write_text("143")
    assert run_template("slurm.sh", *ARGUMENTS).returncode == 143
    assert (home / "requeued").read_text() == "requeue 7\n"


def test_pod_run_survives_a_hangup_and_refuses_a_second_start(home):
    command = ["bash", ROOT / "train" / "tpu_pod.sh", "pod", "zone", *ARGUMENTS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        assert "started\n" in process.stdout
        os.killpg(process.pid, signal.SIGHUP)
    second_process = run_template("tpu_pod.sh", "pod", "zone", *ARGUMENTS)
    assert second_process.returncode == 2
    assert "A run is in progress" in second_process.stderr

    (home / "finish").write_text("0")
    deadline = time.monotonic() + 60
    while not (home / "finished").exists():
        assert time.monotonic() < deadline
        time.sleep(0.02)
