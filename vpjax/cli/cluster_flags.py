"""The flags with which `train` and `evaluate` run on several hosts."""

import os
import sys
import traceback
from collections.abc import Callable

from absl import flags

from vpjax.cli.console import ExitCode, report_error
from vpjax.errors import UsageError, VpjaxError


def define_cluster_flags(flag_values: flags.FlagValues) -> None:
    """Adds `--distributed`, `--coordinator`, `--shard` and `--peer_timeout` to `flag_values`."""
    flags.DEFINE_bool("distributed", False, "Work with the other hosts of a pod or Slurm job.", flag_values=flag_values)
    flags.DEFINE_string(
        "coordinator",
        None,
        "HOST:PORT of process 0, for --distributed where JAX detects no cluster. Needs --shard.",
        flag_values=flag_values,
    )
    flags.DEFINE_string("shard", None, "I/N: this is process I of N, counting from 0.", flag_values=flag_values)
    flags.DEFINE_integer(
        "peer_timeout", 100, "Seconds until an unresponsive host ends the run.", lower_bound=1, flag_values=flag_values
    )


def run_on_cluster(options: flags.FlagValues, run_command: Callable[[flags.FlagValues], ExitCode]) -> ExitCode:
    """Joins the cluster that the parsed `options` describe, if any, and returns `run_command(options)`."""
    if not (options.distributed or options.coordinator):
        if options.shard:
            raise UsageError(f"--shard={options.shard} needs --coordinator.")
        return run_command(options)
    from vpjax.batch.shards import Shard, initialize_distributed

    shard = Shard.parse(options.shard) if options.shard else None
    initialize_distributed(options.coordinator, shard, options.peer_timeout)
    try:
        return run_command(options)
    except (Exception, KeyboardInterrupt) as error:
        if not isinstance(error, VpjaxError | OSError):
            traceback.print_exc()
        exit_code = ExitCode.USAGE_ERROR if isinstance(error, UsageError) else ExitCode.RUNTIME_ERROR
        report_error(f"{error}\nThis host stops, and the others will. The same command resumes.", exit_code)
        sys.stdout.flush()
        os._exit(exit_code)  # a normal exit would wait for hosts that are dead, or that are waiting for this one
