"""An evaluation on a cluster: in two processes, and on a mount without permissions."""

import json
import re
from pathlib import Path

import pytest
from cluster_processes import start_processes

import vpjax
from vpjax.evaluation import run
from vpjax.evaluation.workdir import lock_workdir
from vpjax.utils import messages

TINY_ATTACKER = """
base: xvector
network: {channels: [8], sizes: [3], dilations: [1], embedding_size: 4}
data: {validation_speakers: 0}
augmentation: {speeds: [1.0], reverberation: 0, noise: 0, channel: 0}
optimizer: {kind: sgd, warmup_steps: 0}
batch_size: 12
crop_seconds: 0.5
"""


def test_two_hosts_divide_the_work_and_match_one_host(data_prefix, evaluate_with_fakes, fake_system, tmp_path):
    (tmp_path / "tiny.yaml").write_text(TINY_ATTACKER)
    attackers = f"{{pretrained: ['challenge_fixtures:SpectrumAttacker'], trained: [{tmp_path}/tiny.yaml], epochs: 1}}"
    arguments = ["evaluate", f"--data={data_prefix}", "--config=mcadams", f"--workdir={tmp_path / 'shared'}"]
    arguments += [f"--set=protocol.attackers={attackers}", "--set=protocol.pitch_extractor=praat"]
    script = Path(__file__).with_name("fake_host.py")
    with start_processes(arguments, tmp_path, host_count=2, script=script) as processes:
        assert [process.wait(240) for process in processes] == [0, 0]
    logs = [(tmp_path / f"{index}.log").read_text() for index in range(2)]
    results = json.loads((tmp_path / "shared" / "results.json").read_text())
    assert ["Report: " in log for log in logs] == [True, False]
    assert "Mesh: 2 devices (cpu) in 2 processes" in logs[0]

    fake_system.refused_ids = {"ann-1"}
    expected = evaluate_with_fakes()
    first_names, second_names = (re.findall(r"anonymized (\S+/\S+)\n", log) for log in logs)
    utterance_count = len(list(tmp_path.glob("work/systems/*/anonymized/*/wav/*.wav")))
    assert len({*first_names, *second_names}) == len(first_names) + len(second_names) == utterance_count
    summary_counts = [sum(map(int, re.findall(r"summarized (\d+)", log))) for log in logs]
    for counts in ([len(first_names), len(second_names)], summary_counts):
        assert min(counts) >= 0.4 * sum(counts) > 0

    assert results["data"] == expected["data"]
    for name, split in results["splits"].items():
        expected_split = expected["splits"][name]
        assert (split["utility"], split["streams"]) == (expected_split["utility"], expected_split["streams"])
        pretrained_attacks = [attack for attack in split["attacks"] if attack["attacker"] != "retrained tiny"]
        assert pretrained_attacks == expected_split["attacks"] != split["attacks"]


def test_workdir_without_permissions_gets_a_warning(workdir, monkeypatch, capsys):
    (workdir / "cache").mkdir(parents=True)
    (workdir / "cache").chmod(0o755)
    monkeypatch.setattr(Path, "chmod", lambda *_: None)  # as on gcsfuse
    with messages.show_log_messages(), lock_workdir(workdir):
        assert f"Others can read {workdir / 'cache'}" in capsys.readouterr().err


def test_function_is_refused_on_several_hosts(data_prefix, workdir, monkeypatch):
    monkeypatch.setattr(run.jax, "process_count", lambda: 2)
    with pytest.raises(vpjax.UsageError, match="A function can be evaluated in 1 process, not 2"):
        vpjax.evaluate(data_prefix, workdir, config=lambda samples, _: samples)
