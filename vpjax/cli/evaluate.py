"""The `vpjax evaluate` command, which measures an anonymization system's privacy and utility."""

from pathlib import Path

from absl import flags

from vpjax.cli import cluster_flags
from vpjax.cli.console import SYSTEM_CONFIG_HELP, ExitCode, define_string_flags, print_message, print_warning

USAGE = "--data=PREFIX|DIR (--config=NAME | --anonymized=DIR) --workdir=DIR"
DESCRIPTION = (
    "It follows a VoicePrivacy Challenge protocol: it anonymizes the data, attacks the output with speaker "
    "verification models, and scores it with ASR. It writes `results.json` and `report.html` in the work directory. "
    "Pass either `--config` or `--anonymized`."
)
EXAMPLES = (
    "vpjax evaluate --data=data/libri_dev --config=cascade --workdir=eval",
    "vpjax evaluate --data=data/libri_dev --config=my_package.my_module:MyTransform --workdir=eval",
    "vpjax evaluate --data=data/libri_dev --config=mcadams --protocol=quick --workdir=eval",
    "vpjax evaluate --data=data/libri_dev --anonymized=other_tool/output --workdir=eval",
)
REQUIRED_FLAGS = ("data", "workdir")


def define_flags() -> flags.FlagValues:
    """Defines the command's flags."""
    flag_values = define_string_flags(
        config=SYSTEM_CONFIG_HELP,
        anonymized="A directory in which another tool wrote a subdirectory for each set.",
        workdir="The directory for the results, the report and the caches. Systems that share one are compared.",
        keep="What passes from the source: words (the default), timing or prosody.",
        level="A pseudo-speaker for each utterance or for each speaker. The default is the protocol's.",
        train="The attackers' training corpus. The default is a training set beside the data.",
        asr="The ASR model for the WER: wav2vec2 (the default), whisper-base, whisper-small or an export.",
        suffix="The suffix of each anonymized set's name. The default is to write `_anon`, and to read any.",
        name="What the report calls the system.",
        weights_dir="A directory to read the public weights from, instead of Hugging Face.",
    )
    repeatable_flags = {
        "data": "The prefix of the Kaldi directories `PREFIX_enrolls` and `PREFIX_trials_*`, a directory of such sets, "
        "or any corpus with speaker labels.",
        "attacker": "An additional speaker verification model: an export, a SpeechBrain directory, an ONNX file "
        "or `package.module:Name`.",
        "set": "`a.b=c` changes one value of the config, and `protocol.a.b=c` one of the protocol.",
    }
    for name, help_text in repeatable_flags.items():
        flags.DEFINE_multi_string(name, None, help_text, flag_values=flag_values)
    flags.DEFINE_string(
        "protocol",
        "2024",
        "The challenge's edition (2022, 2024 or 2026), quick for a rough result, or a YAML file.",
        flag_values=flag_values,
    )
    flags.DEFINE_integer("seed", 0, "Determines the pseudo-speakers, trials and attackers.", flag_values=flag_values)
    cluster_flags.define_cluster_flags(flag_values)
    return flag_values


def run(options: flags.FlagValues) -> ExitCode:
    """Runs the evaluation that `options` describe, and prints its tables, warnings and headlines."""
    from vpjax import memory

    memory.reuse_freed_blocks()
    return cluster_flags.run_on_cluster(options, _evaluate_system)


def _evaluate_system(options: flags.FlagValues) -> ExitCode:
    from vpjax.evaluation import tables
    from vpjax.evaluation.results import parse_results
    from vpjax.evaluation.run import evaluate
    from vpjax.runtime import distributed

    results_json = evaluate(
        options.data,
        options.workdir,
        config=options.config,
        anonymized=options.anonymized,
        keep=options.keep,
        level=options.level,
        protocol=options.protocol,
        train=options.train,
        attackers=options.attacker or (),
        asr=options.asr,
        suffix=options.suffix,
        name=options.name,
        seed=options.seed,
        overrides=options.set or (),
        weights_dir=options.weights_dir,
        progress=True,
    )
    if not distributed.is_primary_host():
        return ExitCode.SUCCESS
    results = parse_results(results_json)

    all_tables = tables.build_data_tables(results)
    for split, result in results.splits.items():
        all_tables += tables.build_split_tables(split, result)
    all_tables += tables.build_emotion_tables(results)
    for table in all_tables:
        print_message(table.format_text() + "\n")
    print_message(
        " ".join(["Not comparable with the challenge's published figures.", *results.differences_from_official])
    )
    for warning in results.warnings:
        print_warning(f"Warning: {warning}")
    for split, result in results.splits.items():
        print_message(tables.format_headline(split, result))
    print_message(f"Report: {Path(options.workdir, 'report.html')}")
    return ExitCode.SUCCESS
