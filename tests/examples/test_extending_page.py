"""Follows the first section of docs/extending.md, with the page's own code."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import soundfile
from helpers import EXAMPLE, ROOT

from vpjax import cli


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::vpjax.WeakSystem", "ignore::vpjax.DoubtfulResult")
def test_toy_asr_and_sampler_run_as_the_page_says():
    page = (ROOT / "docs" / "extending.md").read_text("utf-8")
    module, config, command, script = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:4]
    Path("my_components.py").write_text(module)
    Path("my_system.yaml").write_text(config)
    Path("examples").mkdir()
    shutil.copy(EXAMPLE, "examples")
    namespace = {}

    exit_code = cli.run(shlex.split(command)[1:])
    exec(script, namespace)

    assert exit_code == 0
    assert 0.3 < soundfile.info("goodbye.wav").duration < 2
    assert namespace["output"].std() > 0.01
