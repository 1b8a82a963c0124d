"""Tests of `vpjax configs`."""

import pytest
import yaml

from vpjax import cli
from vpjax.config import loader


def test_list_names_and_describes_every_bundled_config(capsys):
    assert cli.run(["configs"]) == 0
    rows = [line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines() if line.startswith("  ")]
    expected_names = [
        name for directory in (".", "models", "protocols") for name in loader.list_bundled_configs(directory)
    ]
    assert sorted(dict(rows)) == sorted(expected_names)


@pytest.mark.parametrize(
    ("name", "key", "expected"),
    [("ims", "vocoder", "hifigan"), ("attacker", "seed", 0), ("2022", "trials", "same_gender")],
)
def test_printed_config_includes_inherited_values(capsys, name, key, expected):
    assert cli.run(["configs", name]) == 0
    assert yaml.safe_load(capsys.readouterr().out)[key] == expected


def test_printed_config_is_a_valid_config_file(tmp_path, capsys):
    assert cli.run(["configs", "ims", "--set=gan.draws=3"]) == 0
    printed_config = capsys.readouterr().out
    assert "draws: 3" in printed_config
    (tmp_path / "config.yaml").write_text(printed_config)
    assert cli.run(["configs", str(tmp_path / "config.yaml")]) == 0
    assert capsys.readouterr().out == printed_config


def test_unknown_name_gets_a_suggestion_from_any_directory(capsys):
    assert cli.run(["configs", "xvektor"]) == 2
    assert "Did you mean `xvector`?" in capsys.readouterr().err
