"""The `vpjax` command: finds the subcommand, parses its flags, and turns errors into messages and exit codes."""

import sys
import warnings
from collections.abc import Sequence

from absl import flags

import vpjax
from vpjax.cli import help_text
from vpjax.cli.commands import COMMANDS
from vpjax.cli.console import ExitCode, print_warning, report_error
from vpjax.errors import UsageError, VpjaxError, format_suggestion
from vpjax.utils import messages

_HELP_FLAGS = {"-h", "--help", "--helpfull"}


def main() -> None:
    """Runs the command in `sys.argv`, and exits with its exit code."""
    warnings.showwarning = lambda message, *_: print_warning(f"vpjax: warning: {message}")  # type: ignore[assignment]
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> ExitCode:
    """Runs the command that `arguments` give, without the program's name, and returns its exit code."""
    name = _find_command_name(arguments)
    if "--version" in arguments:
        print(f"vpjax {vpjax.__version__}")
        return ExitCode.SUCCESS
    if not arguments or _HELP_FLAGS & set(arguments):
        print(help_text.format_command_help(name) if name else help_text.format_overview("--helpfull" in arguments))
        return ExitCode.SUCCESS
    try:
        if name is None:
            suggestion = format_suggestion(arguments[0], [*COMMANDS, "--help", "--version"])
            raise UsageError(
                f"Expected a command ({', '.join(COMMANDS)}), not {arguments[0]!r}.{suggestion} See `vpjax --help`."
            )
        return _run_command(name, arguments)
    except (flags.Error, UsageError) as error:
        return report_error(str(error), ExitCode.USAGE_ERROR)
    except VpjaxError as error:
        return report_error(str(error), ExitCode.RUNTIME_ERROR)
    except OSError as error:
        return report_error(f"{error}. Once that is fixed, the same command resumes.", ExitCode.RUNTIME_ERROR)
    except KeyboardInterrupt:
        return report_error("Interrupted. The same command resumes.", ExitCode.INTERRUPTED)


def _find_command_name(arguments: Sequence[str]) -> str | None:
    """The command comes first, or after some flags, where a flag's value could look like a command too."""
    if arguments and not arguments[0].startswith("-"):
        return arguments[0] if arguments[0] in COMMANDS else None
    return next((name for name in COMMANDS if name in arguments), None)


def _run_command(name: str, arguments: Sequence[str]) -> ExitCode:
    from vpjax.runtime import cache

    options = _parse_flags(name, arguments)
    cache.get_cache_root()  # refuses a URL before the command writes anything
    with messages.show_log_messages():
        return COMMANDS[name].module.run(options)


def _parse_flags(name: str, arguments: Sequence[str]) -> flags.FlagValues:
    command = COMMANDS[name]
    options = command.module.define_flags()
    help_hint = f"See `vpjax {name} --help`."
    try:
        positional_arguments = options(["vpjax", *arguments])[1:]
    except flags.UnrecognizedFlagError as error:
        suggestion = format_suggestion(error.flagname, options, prefix="--")
        raise UsageError(f"Unknown command line flag {error.flagname!r}.{suggestion} {help_hint}") from None
    if command.positional_flag and len(positional_arguments) == 2:
        options[command.positional_flag].parse(positional_arguments.pop())
    if positional_arguments != [name]:
        unexpected = " ".join(positional_arguments).removeprefix(f"{name} ")
        raise UsageError(f"Unexpected argument {unexpected!r}. Usage: {help_text.format_usage(name)}")
    for flag_name in options:
        value = options[flag_name].value
        if value in ("", [""]) or (value is None and flag_name in command.module.REQUIRED_FLAGS):
            raise UsageError(f"--{flag_name} needs a value. {help_hint}")
    return options
