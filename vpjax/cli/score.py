"""The `vpjax score` command, which computes privacy metrics from an attacker's scores."""

import json

from absl import flags

from vpjax.cli.console import ExitCode, define_string_flags, print_message

USAGE = "--trials=FILE --scores=FILE"
DESCRIPTION = "The scores may come from any speaker verification system. No audio or model is read."
EXAMPLES = (
    "vpjax score --trials=trials.txt --scores=scores.txt",
    "vpjax score --trials=trials.txt --scores=scores.txt --json",
)
REQUIRED_FLAGS = ("trials", "scores")

_REQUIREMENTS = {"linkability": "needs 20 targets", "tar_percent": "needs 100 non-targets"}


def define_flags() -> flags.FlagValues:
    """Defines the command's flags."""
    flag_values = define_string_flags(
        trials="Lines of `<speaker> <utterance> <target|nontarget>`, or VoxCeleb's `<1|0> <enrollment> <utterance>`.",
        scores="Lines of `<speaker> <utterance> <score>`, in any order. A higher score means the same speaker.",
    )
    flags.DEFINE_bool("json", False, "Print one JSON object.", flag_values=flag_values)
    return flag_values


def run(options: flags.FlagValues) -> ExitCode:
    """Prints the metrics for the files that the parsed `options` name, and returns the exit code."""
    from vpjax.evaluation.score import score

    metrics = score(options.trials, options.scores)
    if options.json:
        print_message(json.dumps(metrics))
        return ExitCode.SUCCESS
    for name, value in metrics.items():
        text = _REQUIREMENTS[name] if value is None else f"{value:.4f}"
        print_message(f"{name:<22} {text}")
    return ExitCode.SUCCESS
