"""Fixtures that restore what release 0.1.0 stored, in a temporary working directory."""

import shutil

import pytest
from compatibility_inputs import FIXTURE_DIRECTORY, ROOT_PLACEHOLDER


@pytest.fixture
def restore_fixture(tmp_path, monkeypatch):
    """Returns a function that copies a stored file or directory into the working directory, which is `tmp_path`.

    The working directory's path replaces `ROOT_PLACEHOLDER`, as if the release had run there.
    """
    monkeypatch.chdir(tmp_path)

    def restore(name, target_name=None):
        source = FIXTURE_DIRECTORY / name
        target = tmp_path / (target_name or name)
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, target)
        else:
            shutil.copyfile(source, target)
        for path in target.rglob("*"):
            if path.is_file():
                path.write_bytes(path.read_bytes().replace(ROOT_PLACEHOLDER.encode(), bytes(tmp_path.resolve())))
        return target

    return restore
