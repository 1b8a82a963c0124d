"""Speaker embeddings of prepared utterances."""

import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vpjax.checkpoints import exports
from vpjax.speaker.encoder import SpeakerModel
from vpjax.training.dataset import Example
from vpjax.training.feature_cache import FeatureCache, populate_caches
from vpjax.training.task import TrainConfig


def compute_embeddings(
    examples: Sequence[Example],
    models: Sequence[str],
    cache_dir: Path | None = None,
    weights_dir: Path | None = None,
    progress: bool = False,
) -> list[np.ndarray]:
    """Computes and caches speaker embeddings.

    Args:
        examples: The utterances.
        models: The name or path of each speaker model.
        cache_dir: The directory of the cache. The default is `features` beside each split.
        weights_dir: A directory to read public weights from, instead of Hugging Face.
        progress: Whether to show a progress bar.

    Returns:
        One array of shape [examples, embedding size] for each model.
    """
    caches = [FeatureCache("embedding", exports.compute_model_sha256(name), "float32", cache_dir) for name in models]
    load_model = functools.cache(lambda name: SpeakerModel(name, weights_dir=weights_dir))

    def compute_embeddings(waveforms: list[np.ndarray]) -> list[tuple[np.ndarray, ...]]:
        embeddings_by_model = [load_model(name).embed(waveforms)[:, None] for name in models]
        return list(zip(*embeddings_by_model, strict=True))

    populate_caches(caches, examples, compute_embeddings, progress)
    return [np.concatenate([cache.read_frames(example) for example in examples]) for cache in caches]


def compute_concatenated_embeddings(
    examples: Sequence[Example], models: Sequence[str], config: TrainConfig, progress: bool
) -> dict[Example, np.ndarray]:
    """Maps each of `examples` to its embeddings from all `models`, concatenated. `config` gives the directories."""
    embeddings = np.hstack(compute_embeddings(examples, models, config.data.cache_dir, config.weights_dir, progress))
    return dict(zip(examples, embeddings, strict=True))
