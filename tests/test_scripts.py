"""Tests that the scripts outside the package import, and have a help text."""

import runpy
from pathlib import Path

import pytest
from absl import flags
from absl.testing import flagsaver

ROOT = Path(__file__).parents[1]
NEEDS_PYTORCH_TO_IMPORT = {"baseline_cascade.py"}
SCRIPTS = [
    path
    for pattern in ("evaluate/*/*.py", "train/*.py", "examples/make_example.py")
    for path in sorted(ROOT.glob(pattern))
    if "app.run(main)" in path.read_text("utf-8") and path.name not in NEEDS_PYTORCH_TO_IMPORT
]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_script_imports_and_documents_its_command_and_flags(script, monkeypatch):
    monkeypatch.syspath_prepend(script.parent)
    # `app.run` would change this process's logging, so the test formats the help itself.
    with flagsaver.flagsaver():
        namespace = runpy.run_path(str(script), run_name="script")
        flag_help = flags.FLAGS.module_help("script")
    assert f"python {script.relative_to(ROOT).as_posix()}" in namespace["__doc__"]
    assert "  --" in flag_help
