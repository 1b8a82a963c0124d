"""Runs the code of docs/networks.md, and checks its table of shapes against the networks."""

import functools
import math
import os
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest
from helpers import ROOT

import vpjax
from vpjax.model_loading import list_models
from vpjax.models.conformer import ConformerConfig, ConformerCTC
from vpjax.models.sortformer import Sortformer, SortformerConfig
from vpjax.models.styletts2 import StyleTTS2
from vpjax.models.wav2vec2 import Wav2Vec2, Wav2Vec2Config

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs" / "networks.md").read_text(encoding="utf-8")
AXIS_SIZES = {"B": 3, "N": 5, "T": 19, "S": 19 * 320 + 80}
# The default configs are those of the public checkpoints, so their shapes need no download.
PUBLIC_MODULES = {
    "diarizer": Sortformer(SortformerConfig()),
    "kokoro": StyleTTS2(),
    "parakeet": ConformerCTC(ConformerConfig()),
    "wav2vec2": Wav2Vec2(Wav2Vec2Config()),
}
TABLE_ROWS = re.findall(r"^\| `(\w+)` \| (?:`(\w+)` )?\| (.+?) \| (.+?) \|", PAGE.partition("## Shapes")[2], re.M)


def parse_axis(axis):
    """Evaluates an axis such as `80`, `2T` or `T/8`."""
    if axis.isdigit():
        return int(axis)
    factor, name, divisor = re.fullmatch(r"(\d*)([A-Z])(?:/(\d+))?", axis).groups()
    return math.ceil(int(factor or 1) * AXIS_SIZES[name] / int(divisor or 1))


def parse_arrays(cell):
    """Returns the shape and dtype of each array that a table cell lists."""
    arrays = []
    for label, axes in re.findall(r"([^,\]]*)`\[(.+?)\]`", cell):
        dtype = jnp.float32
        if re.search("lengths|counts|ids|sizes", label):
            dtype = jnp.int32
        elif "whether" in label:
            dtype = jnp.bool
        arrays.append(jax.ShapeDtypeStruct(tuple(map(parse_axis, axes.split(", "))), dtype))
    return arrays


def test_page_code_prints_the_values_in_its_comments_on_two_devices(tmp_path):
    blocks = re.findall(r"(?<!<!-- needs-download -->\n)^```python\n(.*?)^```", PAGE, re.M | re.S)
    code = "\n".join(blocks)
    script = tmp_path / "networks.py"
    script.write_text(code, encoding="utf-8")
    environment = os.environ | {
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": "2",
        "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",  # shortens compilation
        "HF_HOME": str(tmp_path),
        "HF_HUB_OFFLINE": "1",
    }

    result = subprocess.run([sys.executable, script], cwd=ROOT, env=environment, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    expected_lines = re.findall(r"^print\(.*\)  # (.*)$", code, re.M)
    assert len(expected_lines) >= 10
    assert result.stdout.splitlines() == expected_lines


def test_shape_table_lists_every_model():
    assert sorted({name for name, *_ in TABLE_ROWS}) == list_models()


@pytest.mark.parametrize(
    ("name", "method", "input_cell", "output_cell"), TABLE_ROWS, ids=[f"{row[0]}-{row[1]}" for row in TABLE_ROWS]
)
def test_shape_table_matches_the_network(name, method, input_cell, output_cell):
    inputs = parse_arrays(input_cell)
    options = {"max_frames": AXIS_SIZES["T"]} if name == "kokoro" else {}
    if method == "decode":
        [encode_outputs] = [row[3] for row in TABLE_ROWS if row[:2] == (name, "encode")]
        encoded = dict(zip(re.findall(r"`(\w+)` `", encode_outputs), parse_arrays(encode_outputs), strict=True))
        encoded["duration"] = encoded["duration"].update(dtype=jnp.int32)
        inputs.insert(0, encoded)

    if name in PUBLIC_MODULES:
        initialize = functools.partial(PUBLIC_MODULES[name].init_with_output, **options)
        outputs, _ = jax.eval_shape(initialize, jax.random.key(0), *inputs)
    else:
        module, variables = vpjax.load_model(name)
        outputs = jax.eval_shape(functools.partial(module.apply, method=method or None), variables, *inputs)

    expected_shapes = [array.shape for array in parse_arrays(output_cell)]
    assert [array.shape for array in jax.tree.leaves(outputs)] == expected_shapes
