"""Tests that each module of the package imports only from its layer and from lower ones."""

import ast
from pathlib import Path

import vpjax

PACKAGE_DIRECTORY = Path(vpjax.__file__).parent
# From the lowest to the highest. The names in one layer may import each other.
LAYERS = [
    ["errors", "memory"],
    ["utils"],
    ["config"],
    ["audio", "metrics", "ops", "text"],
    ["data", "features", "runtime"],
    ["models"],
    ["checkpoints"],
    ["asr", "diarization", "prosody", "pseudo_speakers", "redaction", "speaker", "tts", "vc", "vocoder"],
    ["model_loading", "model_inputs"],
    ["pipeline"],
    ["batch"],
    ["api"],
    ["training"],
    ["evaluation"],
    ["cli"],
    ["__init__", "__main__"],
]
LAYER_INDICES = {name: index for index, names in enumerate(LAYERS) for name in names}
# `vpjax pool` computes its embeddings with training's datasets.
ALLOWED_UPWARD_IMPORTS = {("pseudo_speakers/pool_builder.py", "training")}


def list_imported_subpackages(path):
    """Returns the top-level names in vpjax that the module at `path` imports from, inside functions too."""
    dotted_names = []
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            dotted_names += [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            dotted_names += [alias.name for alias in node.names]
    return {name.split(".")[1] for name in dotted_names if name.startswith("vpjax.")} & LAYER_INDICES.keys()


def test_no_module_imports_from_a_higher_layer():
    upward_imports = set()
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        relative_path = path.relative_to(PACKAGE_DIRECTORY)
        subpackage = relative_path.parts[0].removesuffix(".py")
        assert subpackage in LAYER_INDICES, f"Add {subpackage} to LAYERS."
        for imported_subpackage in list_imported_subpackages(path):
            if LAYER_INDICES[imported_subpackage] > LAYER_INDICES[subpackage]:
                upward_imports.add((relative_path.as_posix(), imported_subpackage))
    assert upward_imports <= ALLOWED_UPWARD_IMPORTS
