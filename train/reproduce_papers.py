"""Trains every network of the papers' systems, and evaluates the systems. A second run resumes.

python train/reproduce_papers.py --voxceleb=VoxCeleb --libritts=LibriTTS --challenge=challenge --output_dir=papers

docs/reproducing.md describes the stages.
"""

import json
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from absl import app, flags

from vpjax.cli.console import ExitCode

_EXPERIMENTS_DIRECTORY = Path(__file__).resolve().parents[1] / "evaluate" / "experiments"
_VPJAX = [sys.executable, "-m", "vpjax"]
_STAGES = ["prepare", "train", "pool", "systems", "evaluate", "compare"]
_SYSTEM_NAMES = ["pool", "noise", "f0_regressor", "asr_embedding", "lookup", "ims"]
_CLEAN_SPLIT = "libritts/train_clean_100"

_VOXCELEB = flags.DEFINE_string("voxceleb", "VoxCeleb", "The directory of VoxCeleb.")
_LIBRITTS = flags.DEFINE_string("libritts", "LibriTTS", "The directory of LibriTTS.")
_CHALLENGE = flags.DEFINE_string("challenge", "challenge", "The directory of the challenge's Kaldi directories.")
_OUTPUT_DIR = flags.DEFINE_string("output_dir", None, "Receives data, runs, systems and eval.", required=True)
_STAGE_NAMES = flags.DEFINE_list("stages", _STAGES, "The stages to run.")
_RUNS = flags.DEFINE_list("runs", None, "The runs of the train stage. By default, all.")
_SYSTEMS = flags.DEFINE_list("systems", _SYSTEM_NAMES, "The systems to evaluate.")
_SMALL = flags.DEFINE_bool("small", False, "Use the small configs in place of the `_paper` ones.")
_SET = flags.DEFINE_multi_string("set", [], "`RUN:a.b=c` changes a run's config, and `protocol:a.b=c` the protocol.")
_LAUNCHER = flags.DEFINE_string("launcher", None, "Replaces `vpjax train`, as in `sbatch --wait train/slurm.sh`.")
_DRY_RUN = flags.DEFINE_bool("dry_run", False, "Print the commands, and run none.")

Command = list[str]


class Run(NamedTuple):
    """A training run: its small `config`, the prepared `splits` that it learns from, and its `settings`."""

    config: str
    splits: str
    settings: dict[str, Any]


def get_output_path(*parts: str) -> str:
    """Returns the absolute path of `parts` below `--output_dir`."""
    return str(Path(_OUTPUT_DIR.value).resolve().joinpath(*parts))


def get_run_paths(*names: str) -> list[str]:
    """Returns the workdir of each of the runs `names`."""
    return [get_output_path("runs", name) for name in names]


def get_config_name(small_name: str) -> str:
    """Returns the config of the selected size, given the name of the small one."""
    return small_name if _SMALL.value else f"{small_name}_paper"


def get_overrides(target: str) -> list[str]:
    """Returns the `a.b=c` of each `--set` that starts with `target`."""
    return [value.removeprefix(f"{target}:") for value in _SET.value if value.startswith(f"{target}:")]


def list_runs() -> dict[str, Run]:
    """Returns the runs by name. The first five depend on no other run, and the rest only on those."""
    xvector, ecapa, phones, asr = get_run_paths("xvector", "ecapa", "phones", "asr")
    return {
        "xvector": Run("xvector", "voxceleb/train", {}),
        "ecapa": Run("ecapa", "voxceleb/train", {}),
        "phones": Run("conformer", "libritts/*", {"units": "phones"}),
        "asr": Run("conformer", _CLEAN_SPLIT, {"units": "characters", "speaker_token": True}),
        "hifigan": Run("hifigan", _CLEAN_SPLIT, {}),
        "acoustic": Run("acoustic", _CLEAN_SPLIT, {"speaker_models": [xvector]}),
        "acoustic_asr": Run("acoustic", _CLEAN_SPLIT, {"speaker_models": [asr]}),
        "f0": Run("f0", _CLEAN_SPLIT, {"speaker_model": xvector}),
        "cbhg": Run("cbhg", "libritts/*", {"frozen": None, "recognizer": phones}),
        "fastspeech2": Run("fastspeech2", _CLEAN_SPLIT, {"speaker_models": [xvector, ecapa]}),
        "wgan_qc": Run("wgan_qc", _CLEAN_SPLIT, {"speaker_models": [xvector, ecapa]}),
    }


def build_system_configs() -> dict[str, dict[str, Any]]:
    """Returns each system's config. `postfilters`, `pitch_mapping` and `through` undo vpjax's own additions."""
    run = {name: get_output_path("runs", name) for name in [*list_runs(), "pool"]}
    common = {"vocoder": run["hifigan"], "postfilters": False, "speaker_pool": run["pool"]}
    unmapped = {"pitch_mapping": "none"}
    baseline = {"synthesizer": run["acoustic"], "speaker_models": [run["xvector"]]} | unmapped
    settings_by_system = {
        "pool": baseline,
        "noise": baseline,
        "f0_regressor": baseline | {"pitch_regressor": run["f0"]},
        "asr_embedding": {"synthesizer": run["acoustic_asr"], "speaker_models": [run["asr"]]} | unmapped,
        "lookup": {"synthesizer": run["cbhg"], "phone_recognizer": run["phones"]} | unmapped,
        "ims": {
            "synthesizer": run["fastspeech2"],
            "speaker_models": [run["xvector"], run["ecapa"]],
            "gan": {"model": run["wgan_qc"]},
            "phone_recognizer": run["phones"],
            "through": "phones",
        },
    }
    return {name: {"base": name} | common | settings for name, settings in settings_by_system.items()}


def write_system_configs() -> None:
    """Writes each system's config, and that of the evaluation's ASR model, to `systems`."""
    directory = Path(get_output_path("systems"))
    directory.mkdir(parents=True, exist_ok=True)
    configs = build_system_configs() | {"recognizer": {"base": get_config_name("conformer"), "units": "characters"}}
    for name, config in configs.items():
        (directory / f"{name}.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


def iter_training_commands() -> Iterator[Command]:
    """Yields the command of each of `--runs`."""
    launcher = shlex.split(_LAUNCHER.value) if _LAUNCHER.value else [*_VPJAX, "train"]
    for name, run in list_runs().items():
        if _RUNS.value is None or name in _RUNS.value:
            settings = {"data.splits": run.splits} | run.settings
            overrides = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in settings.items()]
            yield [
                *launcher,
                f"--config={get_config_name(run.config)}",
                f"--data_dir={get_output_path('data')}",
                f"--workdir={get_output_path('runs', name)}",
                *(f"--set={override}" for override in overrides + get_overrides(name)),
            ]


def iter_commands(stage: str) -> Iterator[Command]:
    """Yields the commands of `stage`. The `systems` stage has none."""
    data_flag = f"--data_dir={get_output_path('data')}"
    libritts_flags = ["--corpus=libritts", f"--source={_LIBRITTS.value}"]
    attacker_flag = f"--attacker={get_output_path('runs', 'xvector')}"
    workdir_flag = f"--workdir={get_output_path('eval')}"
    overrides = [f"attackers.trained=[{get_config_name('xvector')}]", "attackers.epochs=30", *get_overrides("protocol")]
    override_flags = [f"--set=protocol.{override}" for override in overrides]
    recognizer_path = json.dumps(get_output_path("systems", "recognizer.yaml"), ensure_ascii=False)
    protocol_flags = ["--protocol=2022", f"--set=protocol.recognizer.train={recognizer_path}", *override_flags]

    if stage == "prepare":
        yield [*_VPJAX, "prepare", "--corpus=voxceleb", f"--source={_VOXCELEB.value}", "--splits=train", data_flag]
        yield [*_VPJAX, "prepare", *libritts_flags, "--splits=train-clean-100,train-other-500", data_flag]
    elif stage == "train":
        yield from iter_training_commands()
    elif stage == "pool" and not Path(get_output_path("runs", "pool")).exists():
        models_flag = f"--speaker_models={','.join(get_run_paths('xvector', 'asr'))}"
        output_flag = f"--output={get_output_path('runs', 'pool')}"
        yield [*_VPJAX, "pool", *libritts_flags, "--splits=train-other-500", models_flag, output_flag]
    elif stage == "evaluate":
        for name in _SYSTEMS.value:
            options = [f"--data={_CHALLENGE.value}", f"--config={get_output_path('systems', f'{name}.yaml')}"]
            yield [*_VPJAX, "evaluate", *options, workdir_flag, attacker_flag, *protocol_flags]
    elif stage == "compare":
        options = [f"--data={_CHALLENGE.value}/libri_test", f"--configs={get_output_path('systems')}", workdir_flag]
        page_flag = f"--page={get_output_path('comparison.md')}"
        yield [sys.executable, f"{_EXPERIMENTS_DIRECTORY}/systems.py", *options, *protocol_flags, page_flag]
        yield [
            sys.executable,
            f"{_EXPERIMENTS_DIRECTORY}/hypothesis_tests.py",
            *options,
            *override_flags,
            attacker_flag,
        ]


def check_names(flag_name: str, names: list[str], valid_names: list[str]) -> None:
    """Raises `app.UsageError` if any of `names`, from the flag `flag_name`, is not in `valid_names`."""
    for name in names:
        if name not in valid_names:
            raise app.UsageError(f"--{flag_name} must name one of {', '.join(valid_names)}; got {name!r}.")


def main(_: list[str]) -> int:
    """Runs `--stages` in order, and returns the exit code of the first command that fails, or 0."""
    check_names("stages", _STAGE_NAMES.value, _STAGES)
    check_names("runs", _RUNS.value or [], list(list_runs()))
    check_names("systems", _SYSTEMS.value, _SYSTEM_NAMES)
    check_names("set", [value.partition(":")[0] for value in _SET.value], [*list_runs(), "protocol"])
    for stage in sorted(_STAGE_NAMES.value, key=_STAGES.index):
        if stage == "systems" and not _DRY_RUN.value:
            write_system_configs()
        for command in iter_commands(stage):
            print(shlex.join(command), flush=True)
            exit_code = 0 if _DRY_RUN.value else subprocess.call(command)
            has_only_skipped_files = stage in ("prepare", "pool") and exit_code == ExitCode.PARTIAL_FAILURE
            if exit_code and not has_only_skipped_files:
                return exit_code
    return 0


if __name__ == "__main__":
    app.run(main)
