"""The `vpjax configs` command, which lists the bundled configs or prints one with its bases and defaults."""

from collections.abc import Sequence
from typing import Any

from absl import flags

from vpjax.cli.console import ExitCode, define_string_flags, print_message
from vpjax.errors import UsageError

USAGE = "[NAME]"
DESCRIPTION = (
    "A config describes an anonymization system, a model to train or an evaluation protocol. The printed YAML is a "
    "valid config file, to edit and pass as `--config` or `--protocol`."
)
EXAMPLES = (
    "vpjax configs",
    "vpjax configs cascade --set=keep=timing > my_system.yaml",
)
REQUIRED_FLAGS = ()

_HEADINGS_BY_DIRECTORY = {
    ".": "Systems, for `vpjax anonymize --config` and `vpjax evaluate --config`:",
    "models": "Models, for `vpjax train --config`:",
    "protocols": "Protocols, for `vpjax evaluate --protocol`:",
}


def define_flags() -> flags.FlagValues:
    """Defines the command's flags."""
    flag_values = define_string_flags(name="The same as NAME: a bundled config's name, or a YAML file.")
    flags.DEFINE_multi_string("set", [], "`a.b=c` changes one value of the config.", flag_values=flag_values)
    return flag_values


def run(options: flags.FlagValues) -> ExitCode:
    """Prints the list of configs or, if `options` name one, its values as YAML."""
    import yaml

    from vpjax.config import loader

    if options.name is not None:
        config = _load_any_config(options.name, options.set)
        print_message(yaml.safe_dump(loader.to_json_dict(config), sort_keys=False, allow_unicode=True).rstrip())
    elif options.set:
        raise UsageError("--set needs the name of a config. See `vpjax configs --help`.")
    else:
        print_message("\n\n".join(map(_format_directory, _HEADINGS_BY_DIRECTORY)))
    return ExitCode.SUCCESS


def _format_directory(directory: str) -> str:
    """Each config is described by the first line of its opening comment."""
    from vpjax.config import loader

    lines = [_HEADINGS_BY_DIRECTORY[directory]]
    for name, file in sorted(loader.list_bundled_configs(directory).items()):
        description = file.read_text("utf-8").partition("\n")[0].removeprefix("# ")
        if not description.endswith("."):  # its last sentence continues on the next line
            description = description.rsplit(". ", 1)[0] + "."
        lines.append(f"  {name:<19} {description}")
    return "\n".join(lines)


def _load_any_config(name_or_path: str, overrides: Sequence[str]) -> Any:
    from vpjax.config import loader

    directory = loader.find_config_directory(name_or_path, list(_HEADINGS_BY_DIRECTORY))
    if directory == "models":
        from vpjax.training.tasks import load_config as load_training_config

        return load_training_config(name_or_path, overrides)
    if directory == "protocols":
        from vpjax.evaluation.protocol import load_protocol

        return load_protocol(name_or_path, overrides)
    from vpjax.config.system import load_config

    return load_config(name_or_path, overrides)
