"""Formats the command reference from the subcommands' flags and help texts."""

from collections.abc import Iterator

from absl import flags

from reference_pages.tables import format_table
from vpjax.cli import help_text
from vpjax.cli.commands import COMMANDS, Command
from vpjax.cli.console import EXIT_CODE_MEANINGS


def format_blocks() -> Iterator[str]:
    """Yields the page as Markdown blocks."""
    yield "# Commands"
    yield "`vpjax COMMAND --help` prints each section of this page, and `vpjax --version` the version."
    summaries = [(f"[`{name}`](#vpjax-{name})", command.summary) for name, command in COMMANDS.items()]
    yield format_table(["command", "what it does"], summaries)
    for name, command in COMMANDS.items():
        yield from _format_command(name, command)
    yield "## Exit codes"
    yield format_table(["code", "meaning"], [(str(code), meaning) for code, meaning in EXIT_CODE_MEANINGS.items()])


def _format_command(name: str, command: Command) -> Iterator[str]:
    options = command.module.define_flags()
    yield f"## vpjax {name}"
    yield f"```text\n{help_text.format_usage(name)}\n```"
    yield f"{command.summary} {command.module.DESCRIPTION}"
    yield format_table(["flag", "meaning"], [_format_flag(options[flag_name], command) for flag_name in options])
    yield "```sh\n" + "\n".join(command.module.EXAMPLES) + "\n```"


def _format_flag(flag: flags.Flag, command: Command) -> tuple[str, str]:
    return f"`--{flag.name}`", help_text.describe_flag(flag, command)
