"""Loads speaker encoders and their PLDA back ends."""

import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

from vpjax.checkpoints import exports, speechbrain
from vpjax.checkpoints.metadata import RecognizerMetadata, SpeakerMetadata
from vpjax.checkpoints.strict_importer import Variables
from vpjax.errors import UsageError
from vpjax.speaker.plda import Plda


def load_speaker_checkpoint(model: str | os.PathLike[str]) -> tuple[SpeakerMetadata, Variables]:
    """Loads a speaker encoder.

    Args:
        model: A shipped name, an export, SpeechBrain's `embedding_model.ckpt`, or the directory of either file.

    Returns:
        The metadata and the variables. An export's variables include its PLDA back end, under `plda`.
    """
    if checkpoint := speechbrain.locate_checkpoint(model):
        network_config, feature_config, variables = speechbrain.read_checkpoint(checkpoint)
        return SpeakerMetadata(network_config, feature_config), variables
    return exports.load_export(model, SpeakerMetadata)


def is_recognizer(model: str | os.PathLike[str]) -> bool:
    """Returns whether the name or path `model` refers to an ASR model."""
    return not speechbrain.locate_checkpoint(model) and exports.read_model_kind(model) == RecognizerMetadata.KIND


def load_plda_scorer(models: Sequence[str]) -> Callable[[Any, Any], Any]:
    """Builds a PLDA scorer for the concatenated embeddings of several speaker models.

    Args:
        models: The names or paths of the models, in the order of concatenation.

    Returns:
        A function from enrolment embeddings `[N, D]` and trial embeddings `[M, D]` to the sum of the models'
        log-likelihood ratios, `[N, M]`.
    """
    backends = [_load_plda(model) for model in models]
    boundaries = itertools.accumulate((len(backend.mean) for backend in backends), initial=0)
    column_slices = [slice(start, end) for start, end in itertools.pairwise(boundaries)]

    def score(enrolled: Any, trials: Any) -> Any:
        return sum(
            backend.score(enrolled[:, columns], trials[:, columns])
            for backend, columns in zip(backends, column_slices, strict=True)
        )

    return score


def _load_plda(model: str) -> Plda:
    if not is_recognizer(model):
        _, variables = load_speaker_checkpoint(model)
        if "plda" in variables:
            return Plda(**variables["plda"])
    raise UsageError(f"{model} has no PLDA back end. Set pool.distance=cosine and noise.gradient_steps=0.")
