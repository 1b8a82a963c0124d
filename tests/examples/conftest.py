"""Copies the examples out of the repository, as a user's own modules."""

import shutil
import sys

import pytest
from helpers import ROOT


@pytest.fixture(autouse=True)
def user_directory(tmp_path, monkeypatch):
    """Makes a copy of `examples/` the working directory, and forgets its modules afterwards."""
    directory = shutil.copytree(ROOT / "examples", tmp_path / "user", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.chdir(directory)
    monkeypatch.syspath_prepend(directory)
    yield directory
    for path in directory.glob("*.py"):
        sys.modules.pop(path.stem, None)
