"""Trains a bundled model, and stores it in the package in half precision. docs/models.md lists the data.

python train/train_bundled_model.py --model=xvector --data_dir=data --workdir=runs/xvector
python train/train_bundled_model.py --model=pool --data_dir=data

Retrain `wgan_qc`, `f0`, `fastspeech2`, `acoustic`, `acoustic_asr` and `pool` when their speaker models change.
"""

import jax
import numpy as np
from absl import app, flags, logging

import vpjax
from vpjax import memory
from vpjax.checkpoints import bundled, exports
from vpjax.pseudo_speakers import pool_builder
from vpjax.training import dataset
from vpjax.utils import files

VALIDATION_SPEAKERS = (19, 26, 32, 118, 226, 332, 700, 1255, 1650, 3663)
_COMMON = [
    "data.splits=librispeech/train,librispeech/pool,emotion",
    f"data.validation_speakers={list(VALIDATION_SPEAKERS)}",
]
_SYNTHESIS = [*_COMMON, "data.splits=librispeech/train,librispeech/pool", "data.seconds_a_speaker=150"]
_POOL_MODELS = ("xvector", "ecapa", "conformer_speaker")
RECIPES = {
    "aligner": [*_COMMON, "data.splits=librispeech/train"],
    "xvector": _COMMON,
    "ecapa": _COMMON,
    "pooled_wav2vec2": [*_COMMON, "data.splits=librispeech/train,librispeech/pool"],
    "conformer_phones": [*_COMMON, "data.splits=librispeech/train"],
    "conformer_speaker": [*_COMMON, "data.splits=librispeech/train"],
    "f0": [*_COMMON, "data.splits=librispeech/train,librispeech/pool", "data.seconds_a_speaker=240"],
    "hifigan": _SYNTHESIS,
    "acoustic": _SYNTHESIS,
    "acoustic_asr": _SYNTHESIS,
    "cbhg": _SYNTHESIS,
    "fastspeech2": [*_SYNTHESIS, "data.seconds_a_speaker=360", "pseudo_labels.teacher=conformer_phones"],
    "wgan_qc": [*_COMMON, "data.splits=librispeech/train,librispeech/pool"],
}

_MODEL = flags.DEFINE_enum("model", None, [*RECIPES, "pool"], "The model to train.", required=True)
_DATA_DIR = flags.DEFINE_string("data_dir", None, "The output directory of `vpjax prepare`.", required=True)
_WORKDIR = flags.DEFINE_string("workdir", "runs/bundled", "The training run's directory.")


def convert_to_half_precision(arrays: dict) -> dict:
    """Casts the matrices in `arrays` to float16. Vectors are kept: they are small, and a variance can underflow."""
    return jax.tree.map(lambda array: array.astype(np.float16) if array.ndim > 1 else array, arrays)


def build_bundled_pool() -> None:
    """Writes the bundled speaker pool."""
    config = dataset.DataConfig(
        splits=("librispeech/train", "librispeech/pool"),
        validation_speakers=VALIDATION_SPEAKERS,
        seconds_a_speaker=pool_builder.SECONDS_PER_SPEAKER,
    )
    data = dataset.select_examples(files.parse_local_path(_DATA_DIR.value), config)
    metadata, arrays = pool_builder.compute_pool(data.training, _POOL_MODELS, progress=True)
    exports.save_export(
        bundled.get_bundled_path("pool"), metadata, convert_to_half_precision(arrays), {"data": data.fingerprints}
    )


def main(_: list[str]) -> None:
    """Trains `--model`, and replaces its bundled checkpoint."""
    memory.reuse_freed_blocks()
    logging.set_verbosity(logging.WARNING)
    name = _MODEL.value
    if name == "pool":
        build_bundled_pool()
        return
    result = vpjax.train(name, _DATA_DIR.value, _WORKDIR.value, overrides=RECIPES[name], progress=True)
    if result.export:
        header, arrays = bundled.load_checkpoint(result.export)
        if name == "aligner":
            header = header["model"]["network"]  # the default system's checkpoints store only their config
        bundled.save_checkpoint(bundled.get_bundled_path(name), header, convert_to_half_precision(arrays))


if __name__ == "__main__":
    app.run(main)
