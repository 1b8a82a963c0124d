"""Tests of what all subcommands share: help, the version, suggestions and log messages."""

import logging
import subprocess
import sys

import absl.logging
import pytest
import tqdm
from helpers import EXAMPLE

import vpjax
from vpjax import cli
from vpjax.cli.commands import COMMANDS
from vpjax.utils import messages

COMMAND_NAMES = list(COMMANDS)


def log_from_package(level, message):
    """Logs `message` as a module of the package would."""
    eval(compile("log(level, message)", vpjax.__file__, "eval"), {"log": absl.logging.log}, locals())


def test_version_flag_prints_the_version(capsys):
    assert cli.run(["--version"]) == 0
    assert capsys.readouterr().out == f"vpjax {vpjax.__version__}\n"


@pytest.mark.parametrize("name", COMMAND_NAMES)
def test_overview_and_command_help_say_what_the_command_does(capsys, name):
    assert cli.run(["--help"]) == 0
    [summary] = [
        line.split(maxsplit=1)[1] for line in capsys.readouterr().out.splitlines() if line[2:].startswith(name)
    ]
    assert len(summary.split()) > 5
    assert cli.run([name, "--help"]) == 0
    assert summary in capsys.readouterr().out


def test_helpfull_lists_the_flags_of_every_command(capsys):
    assert cli.run(["--helpfull"]) == 0
    assert {"--key_file", "--protocol", "--peer_timeout"} <= set(capsys.readouterr().out.split())


def test_help_imports_no_slow_dependency():
    program = "import sys; from vpjax import cli; cli.run(['--helpfull']); print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True, text=True).stdout
    assert not {"jax", "numpy", "pydantic", "tqdm"} & set(output.splitlines()[-1].split())


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("anonymise --config pool", "Did you mean `anonymize`?"),
        ("--verison", "Did you mean `--version`?"),
        ("anonymize --keyfile=key", "Did you mean `--key_file`?"),
        ("anonymize --weights-dir=weights", "Did you mean `--weights_dir`?"),
        ("anonymize --input=a --output=b --config=mcadam", "Did you mean `mcadams`?"),
        ("anonymize --input=a --output=b --set=levl=speaker", "Did you mean `level`?"),
    ],
)
def test_misspelt_name_gets_a_suggestion(capsys, arguments, expected):
    assert cli.run(arguments.split()) == 2
    assert expected in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "cache_root"),
    [
        ("--config=gs://bucket/config.yaml", "cache"),
        ("--weights_dir=gs://bucket/weights", "cache"),
        ("--set=weights_dir=gs://bucket/weights", "cache"),
        ("--config=mcadams", "gs://bucket/cache"),
    ],
)
def test_url_is_refused_before_anything_is_written(tmp_path, monkeypatch, capsys, flag, cache_root):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VPJAX_CACHE", cache_root)
    assert cli.run(["anonymize", f"--input={EXAMPLE}", "--output=output", flag]) == 2
    assert "is a URL" in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


def test_command_prints_the_log_messages_of_the_package_once(monkeypatch, capsys):
    def run_command(_):
        with messages.show_log_messages():
            log_from_package(absl.logging.INFO, "Reading \x1b[2J.wav")
        log_from_package(absl.logging.WARNING, "a warning")
        absl.logging.info("a dependency's status")
        return 0

    monkeypatch.setattr(COMMANDS["configs"].module, "run", run_command)
    assert cli.run(["configs"]) == 0
    assert capsys.readouterr().err == "Reading \\x1b[2J.wav\nvpjax: warning: a warning\n"


def test_logging_configuration_is_restored_after_a_command():
    logger = logging.getLogger("absl")
    expected = (logger.level, logger.propagate, list(logger.handlers))
    cli.run(["configs"])
    assert (logger.level, logger.propagate, logger.handlers) == expected


def test_log_message_gets_its_own_line_above_a_progress_bar(capsys):
    with messages.show_log_messages(), tqdm.tqdm(total=2, bar_format="bar {n}"):
        log_from_package(absl.logging.INFO, "Compiling")
    visible_lines = [line.rpartition("\r")[2] for line in capsys.readouterr().err.split("\n")]
    assert visible_lines[:2] == ["Compiling", "bar 0"]


@pytest.mark.parametrize("name", COMMAND_NAMES)
def test_examples_in_help_have_valid_flags(monkeypatch, capsys, name):
    assert cli.run([name, "--help"]) == 0
    examples = capsys.readouterr().out.partition("Examples:\n")[2].splitlines()
    for command in COMMANDS.values():
        monkeypatch.setattr(command.module, "run", lambda _: 0)
    exit_codes = {cli.run(example.partition(" > ")[0].split()[1:]) for example in examples}
    assert exit_codes == {0}


@pytest.mark.parametrize("name", ["anonymize", "evaluate", "train"])
def test_help_says_that_a_config_takes_user_code(capsys, name):
    assert cli.run([name, "--help"]) == 0
    assert "package.module:Name" in capsys.readouterr().out


def test_flags_of_help_fit_the_terminal(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    assert cli.run(["anonymize", "--help"]) == 0
    flag_section = capsys.readouterr().out.partition("Flags:")[2].partition("Examples:")[0]
    assert max(map(len, flag_section.splitlines())) <= 80
