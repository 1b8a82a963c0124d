"""Tests of loading a user's component from a `package.module:Name` reference."""

import sys

import pytest

from vpjax import UsageError
from vpjax.utils import plugins


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    """An empty working directory that is not on `sys.path`, as under the installed command."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry not in ("", ".")])
    yield tmp_path
    sys.modules.pop("user_module", None)


@pytest.mark.parametrize("text", ["module:Name", "package.module:Outer.Inner"])
def test_references_are_recognized(text):
    assert plugins.is_component_reference(text)


@pytest.mark.parametrize("text", ["xvector", "gs://bucket/a", "C:\\models", "runs/a:b", ":Name", "a:", "a:b:c", None])
def test_names_paths_and_urls_are_not_references(text):
    assert not plugins.is_component_reference(text)


def test_module_in_the_working_directory_is_imported(working_directory):
    (working_directory / "user_module.py").write_text("class Outer:\n    inner = 7\n")
    assert plugins.load_component("user_module:Outer.inner") == 7


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [
        ("", "user_module", "must have the form package.module:Name"),
        ("", "absent_module:Sampler", "no module absent_module is installed"),
        ("", "user_module.py:Sampler", "without `.py`"),
        ("Sampler = 1", "user_module:Sampel", "defines no Sampel. Did you mean `Sampler`"),
        ("import absent_dependency", "user_module:Sampler", "importing user_module raised .*absent_dependency"),
        ("def (", "user_module:Sampler", "raised SyntaxError"),
    ],
)
def test_bad_reference_is_reported_with_its_cause(working_directory, source, reference, message):
    (working_directory / "user_module.py").write_text(source)
    with pytest.raises(UsageError, match=message):
        plugins.load_component(reference)
