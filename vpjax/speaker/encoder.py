"""Speaker embeddings of recordings."""

import os
from collections.abc import Callable, Iterable

import jax
import numpy as np

from vpjax.audio.chunking import SAMPLE_RATE, AudioInput
from vpjax.checkpoints import exports
from vpjax.checkpoints.metadata import (
    RecognizerMetadata,
    SpeakerMetadata,
)
from vpjax.checkpoints.strict_importer import Variables
from vpjax.errors import UsageError
from vpjax.features import filterbanks
from vpjax.ops.masking import masked_moments
from vpjax.runtime.chunked_inference import map_over_chunks
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.speaker.loading import (
    is_recognizer,
    load_speaker_checkpoint,
)
from vpjax.speaker.plda import Plda
from vpjax.speaker.similarity import compute_cosine_similarity
from vpjax.vc.content_encoder import build_waveform_runner


class SpeakerModel:
    """Computes speaker embeddings of recordings, and scores pairs of them.

    Args:
        model: `xvector`, `ecapa`, `pooled_wav2vec2`, an export, a training run's directory, or a SpeechBrain
            checkpoint or its directory. With an ASR model, such as `conformer_speaker`, the embedding is the
            encoder's mean output.
        precision: `auto`, `bfloat16` or `float32`.
        weights_dir: A directory to read wav2vec 2.0 from, instead of Hugging Face.

    Attributes:
        size: The size of an embedding.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "pooled_wav2vec2",
        *,
        precision: str = "auto",
        weights_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self._name = model
        self._devices = InferenceRuntime(precision)
        metadata: SpeakerMetadata | RecognizerMetadata
        if is_recognizer(model):
            metadata, variables = exports.load_export(model, RecognizerMetadata)
            self.size = metadata.network.encoder.width
            embed = _build_asr_embedder(metadata, self._devices.dtype)
        else:
            metadata, variables = load_speaker_checkpoint(model)
            self.size = metadata.network.embedding_size
            embed = _build_speaker_embedder(metadata, self._devices.dtype)
        self._plda = Plda(**variables.pop("plda")) if "plda" in variables else None
        self._embed = build_waveform_runner(embed, variables, metadata, metadata.frozen, self._devices, weights_dir)

    def embed(self, recordings: Iterable[AudioInput], rate: int = SAMPLE_RATE) -> np.ndarray:
        """Computes one embedding per recording. A recording over 40 s gets the mean of its chunks, by duration.

        Args:
            recordings: Paths, or arrays of shape `[samples]` or `[samples, channels]`.
            rate: The sample rate of the arrays, in Hz.

        Returns:
            float32 embeddings, shape `[len(recordings), size]`.
        """
        results = map_over_chunks(self._embed, recordings, rate, self._devices)
        embeddings = [weights @ chunk_embeddings for chunk_embeddings, weights in results]
        return np.array(embeddings, np.float32).reshape(-1, self.size)

    @staticmethod
    def cosine(enrolled: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """Returns the cosine similarities `[N, M]` of the embeddings `enrolled` `[N, D]` and `trials` `[M, D]`."""
        return compute_cosine_similarity(enrolled, trials)

    @property
    def plda(self) -> Plda:
        """The PLDA back end. `plda.score(enrolled, trials, counts=1)` returns log-likelihood ratios, shape `[N, M]`.

        Raises:
            UsageError: The model has none, as with ASR models and SpeechBrain checkpoints.
        """
        if self._plda is None:
            raise UsageError(f"{self._name} has no PLDA back end. Score its embeddings with `cosine`.")
        return self._plda


def _build_speaker_embedder(metadata: SpeakerMetadata, dtype: np.dtype) -> Callable[..., jax.Array]:
    """Builds `embed(variables, lengths, inputs)` for a speaker encoder."""
    module = metadata.build_module(dtype)

    def embed(variables: Variables, lengths: jax.Array, inputs: jax.Array) -> jax.Array:
        if metadata.features:
            inputs, lengths = filterbanks.compute_speaker_features(inputs, lengths, metadata.features)
        return module.bind(variables)(inputs, lengths)

    return embed


def _build_asr_embedder(metadata: RecognizerMetadata, dtype: np.dtype) -> Callable[..., jax.Array]:
    """Builds `embed(variables, lengths, inputs)`, which computes `Transcript.embedding` without decoding."""
    module = metadata.build_module(dtype)

    def embed(variables: Variables, lengths: jax.Array, inputs: jax.Array) -> jax.Array:
        features, feature_counts = metadata.compute_features(inputs, lengths)
        encoded, frame_counts, _ = module.bind(variables).encode(features, feature_counts)
        mean, _ = masked_moments(encoded, frame_counts)
        return mean[:, 0]

    return embed
