"""ASR to phones or letters with a CTC/attention conformer from `vpjax train`, or to timed words with Parakeet."""

import os
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np

from vpjax.asr.parakeet_transcriber import ParakeetTranscriber
from vpjax.asr.types import Transcript
from vpjax.asr.wav2vec2 import Wav2Vec2Model
from vpjax.audio.chunking import SAMPLE_RATE, AudioInput
from vpjax.checkpoints import exports
from vpjax.checkpoints.metadata import RecognizerMetadata
from vpjax.checkpoints.strict_importer import Variables
from vpjax.errors import UsageError
from vpjax.runtime.chunked_inference import map_over_chunks
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.utils.files import parse_local_path
from vpjax.vc.content_encoder import build_waveform_runner

# Smaller log posteriors carry little but speaker information.
_MIN_LOG_POSTERIOR = -10.0


class Transcriber:
    """Transcribes recordings to text or phones.

    Args:
        model: `conformer_phones`, `conformer_speaker`, an export, a training run's directory, or `parakeet`, the
            default system's model.
        precision: `auto`, `bfloat16` or `float32`.
        weights_dir: A directory to read wav2vec 2.0 or Parakeet from, instead of Hugging Face.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "conformer_phones",
        *,
        precision: str = "auto",
        weights_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self._devices = InferenceRuntime(precision)
        self._parakeet = None
        if model == "parakeet":
            weights_path = None if weights_dir is None else parse_local_path(weights_dir)
            self._parakeet = ParakeetTranscriber(self._devices, weights_path)
            return

        metadata, variables = exports.load_export(model, RecognizerMetadata)
        self._metadata = metadata
        module = metadata.build_module(self._devices.dtype)

        def recognize(variables: Variables, lengths: jax.Array, inputs: jax.Array) -> dict[str, jax.Array]:
            features, frame_counts = metadata.compute_features(inputs, lengths)
            return module.bind(variables).recognize(features, frame_counts)

        self._recognize = build_waveform_runner(
            recognize, variables, metadata, metadata.frozen, self._devices, weights_dir
        )

    @property
    def metadata(self) -> RecognizerMetadata:
        """The header of the conformer's export."""
        if self._parakeet:
            raise UsageError("This needs a recognizer from `vpjax train`, such as conformer_phones, not parakeet.")
        return self._metadata

    def transcribe(self, recordings: Iterable[AudioInput], rate: int = SAMPLE_RATE) -> list[Transcript]:
        """Transcribes the loudest channel of each recording, which may have any length.

        Args:
            recordings: Paths, or arrays of shape `[samples]` or `[samples, channels]`.
            rate: The sample rate of the arrays, in Hz.

        Returns:
            One `Transcript` per recording. Parakeet's has `words` with their times, and a conformer's an `embedding`.
        """
        if self._parakeet:
            return self._parakeet.transcribe_recordings(recordings, rate)
        results = map_over_chunks(self._recognize, recordings, rate, self._devices)
        return [self._merge_chunks(outputs, weights) for outputs, weights in results]

    def _merge_chunks(self, outputs: list[dict[str, np.ndarray]], weights: np.ndarray) -> Transcript:
        """Merges the `outputs` of one recording's chunks, with each chunk's fraction of the duration in `weights`."""
        texts = [self.metadata.decode_tokens(output["tokens"]) for output in outputs]
        confidence = weights @ [output["confidence"] for output in outputs]
        embedding = weights @ [output["embedding"] for output in outputs]
        speaker = None
        if self.metadata.speakers:
            votes = np.bincount([output["speaker"] for output in outputs], weights)
            speaker = self.metadata.speakers[votes.argmax()]
        return Transcript(" ".join(filter(None, texts)), float(confidence), speaker, embedding.astype(np.float32))


def build_posteriorgram_function(
    metadata: RecognizerMetadata, dtype: np.dtype
) -> Callable[..., tuple[jax.Array, jax.Array]]:
    """Builds a function that computes the phonetic posteriorgram at wav2vec 2.0's frame rate.

    Args:
        metadata: The metadata of the ASR model.
        dtype: The dtype of its matrix products.

    Returns:
        A function of `(variables, lengths, inputs)` that returns float16 CTC log posteriors `[B, T, tokens]` and the
        valid frame counts `[B]`. `inputs` is waveforms or wav2vec 2.0 features, whichever the model takes.
    """
    module = metadata.build_module(dtype)
    inputs_per_frame = SAMPLE_RATE // Wav2Vec2Model.FRAME_RATE if metadata.mel else 1

    def compute_posteriors(variables: Variables, lengths: jax.Array, inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        frame_counts = lengths // inputs_per_frame
        frame_indices = np.arange(inputs.shape[1] // inputs_per_frame)
        features, feature_counts = metadata.compute_features(inputs, lengths)
        _, encoder_counts, log_posteriors = module.bind(variables).encode(features, feature_counts)
        ctc_counts = encoder_counts * metadata.network.ctc_steps_a_frame
        # Nearest-neighbour resampling: each frame takes the CTC output that covers its centre.
        ctc_indices = (2 * frame_indices + 1) * ctc_counts[:, None] // jnp.maximum(2 * frame_counts[:, None], 1)
        resampled = jnp.take_along_axis(log_posteriors, ctc_indices[..., None], axis=1, mode="clip")
        return jnp.maximum(resampled, _MIN_LOG_POSTERIOR).astype(jnp.float16), frame_counts

    return compute_posteriors
