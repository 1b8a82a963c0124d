"""Compares generated speaker embeddings with those of the GAN's training speakers, and of unseen speakers.

python evaluate/experiments/voice_gan.py --data_dir=data --unseen=data/dev_enrolls
"""

from pathlib import Path

import numpy as np
from absl import app, flags
from scipy.spatial import distance

import vpjax
from vpjax.checkpoints import bundled, exports
from vpjax.config import loader
from vpjax.data import kaldi
from vpjax.metrics.diversity import compute_diversity_metrics
from vpjax.training.dataset import DataConfig, select_examples
from vpjax.training.embeddings import compute_embeddings

_MODEL = flags.DEFINE_string("model", "wgan_qc", "A name or a path.")
_DATA_DIR = flags.DEFINE_string("data_dir", None, "The prepared data that it was trained on.", required=True)
_UNSEEN = flags.DEFINE_string("unseen", None, "A Kaldi directory of other speakers.", required=True)

_GENERATED_COUNT = 2000


def print_comparison(label: str, generated: np.ndarray, real: np.ndarray, speakers: np.ndarray) -> None:
    """Prints, under `label`, how `generated` [M, size] compares with `real` [N, size] of `speakers` [N]."""
    metrics = compute_diversity_metrics(generated, real, speakers)
    print(f"{label} speakers:", {name: round(value, 2) for name, value in metrics.items()})

    _, first_indices = np.unique(speakers, return_index=True)
    spread = compute_diversity_metrics(generated, real[first_indices], speakers[first_indices])["spread"]
    print(f"  spread against one utterance per speaker {spread:.2f}")

    cosines = 1 - distance.pdist(real, "cosine")
    rows, columns = np.triu_indices(len(real), 1)
    is_same_speaker = speakers[rows] == speakers[columns]
    print(f"  real cosines: median within a speaker {np.median(cosines[is_same_speaker]):.2f}")
    print(f"  the highest between two speakers {cosines[~is_same_speaker].max():.2f}")


def main(_: list[str]) -> None:
    """Prints both comparisons."""
    header, _variables = bundled.load_checkpoint(exports.locate_export(_MODEL.value))
    train_config = header["origin"]["config"]
    speaker_models = train_config["speaker_models"]
    generated = vpjax.EmbeddingGenerator(_MODEL.value).sample(_GENERATED_COUNT, np.random.default_rng(0))

    data_config = loader.validate_config(DataConfig, train_config["data"], _MODEL.value)
    examples = select_examples(Path(_DATA_DIR.value), data_config).training
    training_embeddings = np.hstack(compute_embeddings(examples, speaker_models))
    print_comparison("training", generated, training_embeddings, np.array([example.speaker for example in examples]))

    utterances = kaldi.read_directory(Path(_UNSEEN.value)).utterances
    sources = [utterance.audio for utterance in utterances]
    unseen_embeddings = np.hstack([vpjax.SpeakerModel(name).embed(sources) for name in speaker_models])
    print_comparison("unseen", generated, unseen_embeddings, np.array([utterance.speaker for utterance in utterances]))


if __name__ == "__main__":
    app.run(main)
