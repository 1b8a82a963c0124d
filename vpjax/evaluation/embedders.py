"""Loads the attackers' speaker models: bundled, exported, SpeechBrain's, ONNX, or the user's own."""

import dataclasses
import functools
import os
import typing
from collections.abc import Callable, Sequence

import jax
import numpy as np
from numpy.typing import ArrayLike

from vpjax.audio.decode import AudioSource
from vpjax.checkpoints import exports
from vpjax.checkpoints.strict_importer import Variables
from vpjax.errors import UsageError, VpjaxError
from vpjax.evaluation.extractors import FeatureExtractors
from vpjax.evaluation.waveforms import iter_waveform_batches, trim_and_normalize
from vpjax.models.tdnn import Tdnn, TdnnConfig
from vpjax.runtime.feature_store import Features
from vpjax.speaker.encoder import SpeakerModel
from vpjax.speaker.loading import load_speaker_checkpoint
from vpjax.speaker.plda import Plda
from vpjax.speaker.wespeaker import OnnxSpeakerModel
from vpjax.utils import files, path_checks, plugins

Embed = Callable[[Sequence[AudioSource]], np.ndarray]  # maps N utterances to embeddings of shape [N, size]


@typing.runtime_checkable
class Attacker(typing.Protocol):
    """Is the interface of a user's speaker model. An optional `name` attribute labels it in the results."""

    def embed(self, waveforms: list[np.ndarray], /) -> ArrayLike:
        """Maps N mono float32 `waveforms` at 16 kHz, each [samples], to speaker embeddings of shape [N, size]."""


@dataclasses.dataclass(frozen=True)
class Embedder:
    """Computes the speaker embeddings of utterances, each at most once.

    Attributes:
        name: What the results call the model.
        embed: Maps N utterances to embeddings of shape [N, size].
        plda: The model's PLDA back end, if it has one.
        weights_digest: The SHA-256 of the model's file, or empty for a user's object.
    """

    name: str
    embed: Embed
    plda: Plda | None = None
    weights_digest: str = ""


def load_embedder(model: str | os.PathLike[str] | Attacker, extractors: FeatureExtractors) -> Embedder:
    """Loads a speaker model.

    Args:
        model: A bundled model's name; the path of an export, a SpeechBrain directory or an ONNX file; a reference
            `package.module:Name` to an `Attacker` or its class; or an `Attacker`.
        extractors: Provides the cache, the precision and wav2vec 2.0.
    """
    if not isinstance(model, str | os.PathLike):
        name = getattr(model, "name", model.__name__ if isinstance(model, type) else type(model).__name__)
        return _wrap_attacker(str(name), model, extractors)
    name = os.fspath(model)
    path = files.parse_local_path(name)
    if plugins.is_component_reference(name) and not path_checks.exists(path):
        return _wrap_attacker(name, plugins.load_component(name), extractors)
    if path.suffix.lower() == ".onnx":
        if not path_checks.is_file(path):
            raise UsageError(f"The attacker {path} is not a file.")
        onnx_model = OnnxSpeakerModel(path)
        digest = files.compute_sha256(path)
        return Embedder(name, _embed_through_cache(lambda: onnx_model, digest, extractors), weights_digest=digest)
    return _load_speaker_network(name, extractors)


def _load_speaker_network(name: str, extractors: FeatureExtractors) -> Embedder:
    metadata, variables = load_speaker_checkpoint(name)
    digest = exports.compute_model_sha256(name)
    plda = Plda(**variables.pop("plda")) if "plda" in variables else None
    frozen_encoder = metadata.frozen
    if (
        metadata.network.architecture == "mean"
        and frozen_encoder
        and frozen_encoder.weights == extractors.wav2vec2.weights
    ):
        embed = functools.partial(_embed_layer_means, metadata.network, variables, frozen_encoder.layers, extractors)
        return Embedder(name, embed, plda, digest)

    @functools.cache
    def load_model() -> SpeakerModel:
        return SpeakerModel(name, precision=extractors.precision, weights_dir=extractors.weights_dir)

    return Embedder(name, _embed_through_cache(load_model, digest, extractors), plda, digest)


def _embed_layer_means(
    network: TdnnConfig,
    variables: Variables,
    layers: Sequence[int],
    extractors: FeatureExtractors,
    audio: Sequence[AudioSource],
) -> np.ndarray:
    """Runs a mean-pooling `network` on cached layer means as one frame, so wav2vec 2.0 runs once for all stages."""
    statistics = extractors.wav2vec2.extract_layer_statistics(audio, layers)
    means = np.stack([layer_statistics[:, 0].reshape(1, -1) for layer_statistics in statistics])
    frame_counts = np.ones(len(means), int)
    with jax.default_matmul_precision("highest"):
        return np.asarray(Tdnn(network).apply(variables, means, frame_counts))


def _embed_through_cache(
    load_model: Callable[[], SpeakerModel | OnnxSpeakerModel], weights_digest: str, extractors: FeatureExtractors
) -> Embed:
    def compute_embeddings(waveforms: list[np.ndarray]) -> list[Features]:
        embeddings = load_model().embed([trim_and_normalize(waveform) for waveform in waveforms])
        return [{"embedding": embedding} for embedding in embeddings]

    def embed(audio: Sequence[AudioSource]) -> np.ndarray:
        key_fields = (weights_digest, extractors.hardware)
        stored = extractors.cache.get_features("Embedding", key_fields, audio, compute_embeddings)
        return np.stack([features["embedding"] for features in stored])

    return embed


def _wrap_attacker(name: str, component: object, extractors: FeatureExtractors) -> Embedder:
    """Wraps a user's attacker or its class. Nothing identifies its weights, so its embeddings last for one run."""
    try:
        attacker = component() if isinstance(component, type) else component
    except Exception as error:  # the user's code can raise anything
        raise UsageError(f"Creating the attacker {name} raised {type(error).__name__}: {error}") from error
    if not isinstance(attacker, Attacker):
        raise UsageError(f"The attacker {name} must have a method embed(waveforms), and has none.")
    embeddings: dict[AudioSource, np.ndarray] = {}

    def embed(audio: Sequence[AudioSource]) -> np.ndarray:
        missing_audio = [audio_source for audio_source in dict.fromkeys(audio) if audio_source not in embeddings]
        for audio_sources, waveforms in iter_waveform_batches(missing_audio, extractors.cache.batch_seconds):
            embeddings.update(zip(audio_sources, _call_attacker(name, attacker, audio_sources, waveforms), strict=True))
        sizes = sorted({len(embeddings[audio_source]) for audio_source in audio})
        if len(sizes) > 1:
            raise UsageError(f"The attacker {name} must return embeddings of one size, got the sizes {sizes}.")
        return np.stack([embeddings[audio_source] for audio_source in audio])

    return Embedder(name, embed)


def _call_attacker(name: str, attacker: Attacker, audio: list[AudioSource], waveforms: list[np.ndarray]) -> np.ndarray:
    is_silent = np.array([not waveform.any() for waveform in waveforms])
    try:
        embeddings = np.array(attacker.embed([trim_and_normalize(waveform) for waveform in waveforms]), np.float32)
    except Exception as error:  # the user's code can raise anything
        raise VpjaxError(f"The attacker {name} raised {type(error).__name__}: {error}") from error
    if embeddings.ndim != 2 or len(embeddings) != len(waveforms) or not embeddings.size:
        raise UsageError(f"The attacker {name} must return shape [{len(waveforms)}, size], got {embeddings.shape}.")
    is_finite = np.isfinite(embeddings).all(axis=1)
    # Digital silence stands for a refused utterance, and a model that takes a logarithm has no embedding for it.
    embeddings[is_silent & ~is_finite] = 0
    for audio_source, is_valid in zip(audio, is_finite | is_silent, strict=True):
        if not is_valid:
            raise UsageError(f"The attacker {name} returned NaN or infinite values for {audio_source.path}.")
    return embeddings
