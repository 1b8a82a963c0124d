"""Tests of reading, merging and validating YAML configs."""

import random
import re

import pytest

from vpjax import UsageError
from vpjax.config.system import load_config
from vpjax.utils import safe_yaml


def make_alias_bomb(template="[{}]"):
    """Returns a short YAML list that expands to 9 ** 10 items. `template` wraps each level's aliases."""
    levels = ["&a0 {x: 1}"]
    for level in range(1, 11):
        aliases = ", ".join([f"*a{level - 1}"] * 9)
        levels.append(f"&a{level} " + template.replace("{}", aliases))
    return f"[{', '.join(levels)}]"


def make_alias_chain(length):
    """Returns a flat YAML list whose last item is nested `length` levels deep, through aliases."""
    return "[&a0 [], " + ", ".join(f"&a{level + 1} [*a{level}]" for level in range(length)) + "]"


def test_file_is_applied_before_overrides_and_keyword_values(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_bytes("\ufeffkeep: timing\r\nlevel: speaker\r\nphrases:\r\n  comma_seconds: 4e-1\r\n".encode())
    config = load_config(path, ["phrases.turn_seconds=2", "level=Utterance"], keep="prosody", precision=None)
    assert (config.keep, config.level, config.precision) == ("prosody", "utterance", "auto")
    assert (config.phrases.comma_seconds, config.phrases.turn_seconds) == (0.4, 2)


def test_ordinary_aliases_and_merge_keys_are_expanded(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("phrases: {<<: {comma_seconds: &pause 0.5}, turn_seconds: *pause}")
    config = load_config(path)
    assert (config.phrases.comma_seconds, config.phrases.turn_seconds) == (0.5, 0.5)


def test_value_that_looks_like_a_date_stays_text():
    assert str(load_config(overrides=["weights_dir=2024-01-31"]).weights_dir) == "2024-01-31"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("phrases.coma_seconds=1", "phrases.coma_seconds: unknown key. Did you mean `phrases.comma_seconds`"),
        ("comma_seconds=1", "Did you mean `phrases.comma_seconds`"),
        ("bsae=pool", "Did you mean `base`"),
        ("zzz=1", "zzz: unknown key$"),
        ("keep=all", "keep: .*'words', 'timing' or 'prosody', not 'all'"),
        ("sample_rate=16", "sample_rate: .*8000, not 16"),
        ("phrases=3", "phrases: Input should be a mapping of keys to values, not 3$"),
        ("weights_dir=[a]", r"weights_dir: Input should be a path, not \['a'\]$"),
        ("recognizer=!weights parakete", "Did you mean `parakeet`"),
        ("keep", "a.b=c"),
        ("keep=[", "not valid YAML"),
        pytest.param("a." * 5000 + "a=1", "nested more than 32 levels", id="long key"),
    ],
)
def test_invalid_override_is_reported_with_its_key_and_cause(override, message):
    with pytest.raises(UsageError, match=message):
        load_config(overrides=[override])


@pytest.mark.parametrize("key", ["system", "base", "level"])
@pytest.mark.parametrize("source", ["file", "override"])
@pytest.mark.parametrize(
    ("value", "message"),
    [
        pytest.param(make_alias_bomb(), "aliases expand to more than", id="alias bomb"),
        pytest.param(make_alias_bomb("{<<: [{}]}"), "aliases expand to more than", id="merge key bomb"),
        pytest.param(f"[&a {'x' * 9000}{', *a' * 100}]", "aliases expand to more than", id="long scalar aliased"),
        pytest.param("&a [*a]", "refers to the value that contains it", id="alias cycle"),
        pytest.param("[" * 40 + "]" * 40, "nested more than 32 levels", id="deep nesting"),
        pytest.param(make_alias_chain(40), "nested more than 32 levels", id="deep nesting by aliases"),
        pytest.param("x" * (safe_yaml.MAX_SIZE + 1), "larger than 256 KiB", id="large document"),
    ],
)
def test_yaml_beyond_a_limit_is_refused(tmp_path, key, source, value, message):
    path = tmp_path / "config.yaml"
    path.write_text(f"{key}: {value}" if source == "file" else "")
    with pytest.raises(UsageError, match=message):
        load_config(path, [f"{key}={value}"] if source == "override" else [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("level: 2024-13-45", "level: .*not '2024-13-45'"),
        ("level: !!bool maybe", r"'maybe' is not a valid bool.*\(line 1\)"),
        ("level: !!binary aGk=", "the tag binary is not supported"),
        ("level: !!python/object/apply:os.getcwd []", "is not supported"),
        pytest.param(f"system: {'9' * 5000}", "is not a valid int", id="huge integer"),
        pytest.param(f"system: 0x{'f' * 5000}", "is not a valid int", id="huge hexadecimal integer"),
        ('level: "\\UFFFFFFFF"', "not valid YAML"),
        ("level: speaker\nlevel: utterance", r"'level' appears twice \(line 2\)"),
        ("1: 2", "1: unknown key"),
        ("- level", "must hold lines like"),
        ("base: config.yaml", "the base must be a bundled config"),
        ("recognizer: !weights config.yaml", "`!weights` takes one of"),
    ],
)
def test_invalid_file_is_reported_with_its_cause(tmp_path, monkeypatch, content, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "config.yaml").write_text(content)
    with pytest.raises(UsageError, match=message):
        load_config("config.yaml")


def test_random_yaml_loads_or_raises_a_usage_error_without_a_class_name(tmp_path):
    keys = ["system", "base", "level", "sample_rate", "weights_dir", "phrases", "recognizer", "~", "<<", "[a]", "1.5"]
    tags = ["", "", "", "!!int", "!!float", "!!map", "!!seq", "!!set", "!!str", "!!timestamp", "!weights", "&a"]
    values = ["", "=", "<<", "~", "no", "0x_", ".nan", "1:2:3", "2024-02-30", "[]", "[[1]]", "{}", "{1: 2}", "{~: []}"]
    values += ['"\\0"', '"\\ud800"', "*a", "mcadams", "\x07"]
    rng = random.Random(0)
    path = tmp_path / "config.yaml"
    error_messages = []
    for _ in range(300):
        path.write_text(f"{rng.choice(keys)}: {rng.choice(tags)} {rng.choice(values)}")
        try:
            load_config(path)
        except UsageError as error:
            error_messages.append(str(error))
    assert len(error_messages) > 200
    assert not [message for message in error_messages if re.search(r"[a-z]Config|HubWeights|<class|Node", message)]
