"""The `vpjax train` command, which trains or fine-tunes a model and exports it."""

import signal

from absl import flags

from vpjax.cli import cluster_flags
from vpjax.cli.console import ExitCode, define_string_flags, print_message, report_error

USAGE = "--config=NAME|YAML --data_dir=DIR --workdir=DIR"
DESCRIPTION = (
    "It writes checkpoints, metrics and the exported `model.safetensors` in the work directory. A system's config "
    "takes that file in place of a shipped model."
)
EXAMPLES = (
    "vpjax train --config=xvector --data_dir=data --workdir=runs/xvector",
    "vpjax train --config=ecapa --set=init=ecapa --set=steps=500 --data_dir=data --workdir=runs/finetuned",
)
REQUIRED_FLAGS = ("config", "data_dir", "workdir")


def define_flags() -> flags.FlagValues:
    """Defines the command's flags."""
    flag_values = define_string_flags(
        config="A bundled config (see `vpjax configs`) or a YAML file, whose `task` may be `package.module:Name`.",
        data_dir="The output directory of `vpjax prepare`, or its gs:// URL.",
        workdir="The directory or gs:// URL for checkpoints, metrics and the exported model. "
        "The same command resumes a run there.",
    )
    flags.DEFINE_integer("steps", None, "Stop after this step. By default, the config's last.", flag_values=flag_values)
    flags.DEFINE_multi_string("set", [], "`a.b=c` changes one value of the config.", flag_values=flag_values)
    flags.DEFINE_bool("profile", False, "Write a JAX trace of five steps in the workdir.", flag_values=flag_values)
    cluster_flags.define_cluster_flags(flag_values)
    return flag_values


def run(options: flags.FlagValues) -> ExitCode:
    """Trains as the parsed `options` say, on one host or several, and returns the exit code."""
    from vpjax import memory

    memory.reuse_freed_blocks()
    return cluster_flags.run_on_cluster(options, _train_model)


def _train_model(options: flags.FlagValues) -> ExitCode:
    from vpjax.training.run import train

    result = train(
        options.config,
        options.data_dir,
        options.workdir,
        steps=options.steps,
        overrides=options.set,
        progress=True,
        profile=options.profile,
    )
    if result.signal:
        exit_code = ExitCode.INTERRUPTED if result.signal == signal.SIGINT else ExitCode.TERMINATED
        return report_error(f"Saved step {result.step}. The same command resumes.", exit_code)
    print_message(f"Model: {result.export}")
    return ExitCode.SUCCESS
