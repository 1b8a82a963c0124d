"""The flags, messages and exit codes that the subcommands have in common."""

import collections
import enum
from collections.abc import Sequence

from absl import flags

from vpjax.utils import messages

SYSTEM_CONFIG_HELP = (
    "The anonymization system: a bundled config (see `vpjax configs`), a YAML file, "
    "or your own transform as `package.module:Name`."
)

_MAX_PROBLEMS_SHOWN = 10


class ExitCode(enum.IntEnum):
    """The exit codes of the `vpjax` command."""

    SUCCESS = 0
    PARTIAL_FAILURE = 1
    USAGE_ERROR = 2
    RUNTIME_ERROR = 3
    INTERRUPTED = 130
    TERMINATED = 143


EXIT_CODE_MEANINGS = {
    ExitCode.SUCCESS: "Success.",
    ExitCode.PARTIAL_FAILURE: "The job finished, but an input failed or the output directory holds an unexpected file.",
    ExitCode.USAGE_ERROR: "A flag, config or input is invalid.",
    ExitCode.RUNTIME_ERROR: "An error ended the job early.",
    ExitCode.INTERRUPTED: "SIGINT (Ctrl-C) ended the job.",
    ExitCode.TERMINATED: "SIGTERM ended the job.",
}


def define_string_flags(**descriptions: str) -> flags.FlagValues:
    """Defines a string flag without a default for each keyword, whose value is the flag's help text."""
    flag_values = flags.FlagValues()
    for name, description in descriptions.items():
        flags.DEFINE_string(name, None, description, flag_values=flag_values)
    return flag_values


def format_statuses(counts: collections.Counter[str]) -> str:
    """Returns a line such as `3 ok, 1 failed`, given the `counts` of a report's statuses."""
    return ", ".join(f"{count} {status}" for status, count in counts.most_common()) or "Nothing to do"


def format_count(count: int, noun: str) -> str:
    """Returns `count` before the singular or the regular plural of `noun`."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def report_error(message: str, code: ExitCode) -> ExitCode:
    """Prints the error `message` on stderr, and returns the exit `code`."""
    print_warning(f"vpjax: {message}")
    return code


def print_message(message: str) -> None:
    """Prints `message` on stdout, with control characters escaped."""
    print(messages.escape_control_characters(message))


def print_warning(message: str) -> None:
    """Prints `message` on stderr, with control characters escaped."""
    messages.print_to_stderr(message)


def print_problems(problems: Sequence[str], full_list: str) -> None:
    """Prints the first few `problems` on stderr, and refers to the file or command `full_list` for the rest."""
    for problem in problems[:_MAX_PROBLEMS_SHOWN]:
        print_warning(problem)
    if len(problems) > _MAX_PROBLEMS_SHOWN:
        print_warning(f"{full_list} lists {len(problems) - _MAX_PROBLEMS_SHOWN} more.")
