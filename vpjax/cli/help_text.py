"""Formats the output of `--help`."""

import shutil
import textwrap

from absl import flags

from vpjax.cli.commands import COMMANDS, Command

_INTRODUCTION = (
    "vpjax anonymizes speech: it hides who is speaking and keeps what is said. By default, it transcribes the speech "
    "(ASR) and synthesizes the words (TTS) in the voice of a generated pseudo-speaker."
)
_MORE_HELP = (
    "`vpjax COMMAND --help` describes a command and its flags, and `vpjax --helpfull` all of them. "
    "`vpjax --version` prints the version."
)
_MIN_LINE_WIDTH = 60
_MAX_LINE_WIDTH = 120


def format_overview(include_commands: bool) -> str:
    """Returns the list of subcommands, followed by the help of each if `include_commands` is true."""
    summaries = [f"  {name:<10} {command.summary}" for name, command in COMMANDS.items()]
    sections = [
        _wrap_text(_INTRODUCTION),
        "Usage: vpjax COMMAND [flags]",
        "\n".join(["Commands:", *summaries]),
        f"Example:\n  {COMMANDS['anonymize'].module.EXAMPLES[0]}",
        _wrap_text(_MORE_HELP),
    ]
    if include_commands:
        sections += map(format_command_help, COMMANDS)
    return "\n\n".join(sections)


def format_command_help(name: str) -> str:
    """Returns the usage, description, flags and examples of the subcommand `name`."""
    command = COMMANDS[name]
    options = command.module.define_flags()
    name_width = max(map(len, options))
    flag_lines = [
        _wrap_text(describe_flag(options[flag_name], command), label=f"  --{flag_name:<{name_width}}  ")
        for flag_name in options
    ]
    sections = [
        f"Usage: {format_usage(name)}",
        command.summary,
        _wrap_text(command.module.DESCRIPTION),
        "\n".join(["Flags:", *flag_lines]),
        "\n  ".join(["Examples:", *command.module.EXAMPLES]),
    ]
    return "\n\n".join(sections)


def format_usage(name: str) -> str:
    """Returns the synopsis of the subcommand `name`."""
    return f"vpjax {name} {COMMANDS[name].module.USAGE} [flags]"


def describe_flag(flag: flags.Flag, command: Command) -> str:
    """Returns the help of `flag`, with its default and whether `command` requires it."""
    sentences = [flag.help.partition(";\n")[0]]  # absl appends a second line to a repeatable flag's help
    if flag.name in command.module.REQUIRED_FLAGS:
        sentences.append("Required.")
    if isinstance(flag, flags.MultiFlag):
        sentences.append("May be repeated.")
    elif not flag.boolean and flag.default not in (None, []):
        default = ",".join(flag.default) if isinstance(flag.default, list) else flag.default
        sentences.append(f"Default: {default}.")
    return " ".join(sentences)


def _wrap_text(text: str, label: str = "") -> str:
    width = min(max(shutil.get_terminal_size().columns, _MIN_LINE_WIDTH), _MAX_LINE_WIDTH)
    indent = " " * len(label)
    return textwrap.fill(text, width, initial_indent=label, subsequent_indent=indent, break_on_hyphens=False)
