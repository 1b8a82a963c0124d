"""The public wav2vec 2.0 model, as a feature extractor and as an ASR model."""

import functools
import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vpjax.asr.ctc_decoding import collapse_path
from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.checkpoints import wav2vec2
from vpjax.checkpoints.hub import ModelFiles
from vpjax.checkpoints.strict_importer import Variables
from vpjax.config.system import HubWeights
from vpjax.errors import UsageError
from vpjax.models.wav2vec2 import TransformerBlock, Wav2Vec2
from vpjax.ops.masking import masked_moments
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.layered_inference import LayeredNetwork, build_layered_function
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.utils.files import parse_local_path

_BUCKETS = Buckets(min_length=2 * SAMPLE_RATE, accelerator_batch_length=128 * SAMPLE_RATE, lengths_per_octave=8)
_BLANK = "\0"


def decode_timed_words(code_points: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Decodes the best CTC path to words with their positions.

    Args:
        code_points: The most probable character of each frame, with 0 for the blank, shape `[T]`.

    Returns:
        The words, and each word's start frame and exclusive end frame, shape `[words, 2]`.
    """
    words = []
    frame_spans = []
    for is_space, group in itertools.groupby(collapse_path(code_points), lambda run: run.token == ord(" ")):
        if not is_space:
            letters = list(group)
            words.append("".join(chr(letter.token) for letter in letters))
            frame_spans.append((letters[0].start_frame, letters[-1].end_frame))
    return words, np.array(frame_spans, int).reshape(-1, 2)


class Wav2Vec2Model:
    """Runs wav2vec 2.0 on lists of mono 16 kHz waveforms.

    Args:
        weights: The checkpoint.
        devices: The devices to run on.
        weights_dir: A directory to read the checkpoint from, instead of Hugging Face.

    Attributes:
        config: The architecture.
    """

    FRAME_RATE = 50

    def __init__(
        self, weights: HubWeights, devices: InferenceRuntime, weights_dir: str | os.PathLike[str] | None = None
    ) -> None:
        self._files = ModelFiles(weights, parse_local_path(weights_dir) if weights_dir else None)
        self._devices = devices
        self.config = wav2vec2.read_config(self._files.get_verified_path("config.json"))
        self._module = Wav2Vec2(self.config, devices.dtype)
        read_variables = functools.partial(wav2vec2.read_variables, config=self.config, dtype=devices.dtype)
        variables = self._files.load_variables("model.safetensors", read_variables, devices.dtype.name)
        self._variables = devices.replicate_variables(variables)
        self._get_encoder = functools.cache(self._build_encoder)

    def extract_features(self, waveforms: Sequence[np.ndarray], layers: tuple[int, ...]) -> list[np.ndarray]:
        """Returns the outputs of `layers` for each of `waveforms`, shape `[T, len(layers), width]`.

        The dtype is float16, as in the feature cache, so that training and inference get the same values.
        """
        if max(layers) > self.config.layers:
            raise UsageError(f"layers must be from 0 to {self.config.layers} for wav2vec 2.0, got {list(layers)}.")
        results = self._get_encoder(layers)([BatchItem((waveform,)) for waveform in waveforms])
        return [outputs[:frame_count] for outputs, frame_count in results]

    def extract_concatenated_features(
        self, waveforms: Sequence[np.ndarray], layers: tuple[int, ...]
    ) -> list[np.ndarray]:
        """Returns the float16 outputs of `layers` for each of `waveforms`, shape `[T, len(layers) * width]`."""
        return [outputs.reshape(len(outputs), -1) for outputs in self.extract_features(waveforms, layers)]

    def summarize_waveforms(self, waveforms: Sequence[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Computes the best CTC path and the layer statistics of each of `waveforms`.

        Returns:
            For each waveform, the code point of each frame's most probable character, with 0 for the blank, shape
            `[T]`; and each layer's mean and standard deviation over time, shape `[layers, 2, width]`.
        """
        results = self._summarizer([BatchItem((waveform,)) for waveform in waveforms])
        return [(self._code_points[tokens[:frame_count]], statistics) for tokens, statistics, frame_count in results]

    def transcribe(self, waveforms: Sequence[np.ndarray]) -> list[str]:
        """Returns the lower-case transcript of each of `waveforms`, by greedy CTC decoding."""
        transcripts = []
        for code_points, _ in self.summarize_waveforms(waveforms):
            words, _ = decode_timed_words(code_points)
            transcripts.append(" ".join(words))
        return transcripts

    @functools.cached_property
    def _code_points(self) -> np.ndarray:
        tokens = wav2vec2.read_tokens(self._files.get_verified_path("vocab.json"))
        return np.array([ord(token or _BLANK) for token in tokens], np.uint16)

    @functools.cached_property
    def _summarizer(self) -> Callable[[Sequence[BatchItem]], list[Any]]:
        def summarize(variables: Variables, states: list[jax.Array], frame_counts: jax.Array) -> tuple[jax.Array, ...]:
            statistics = []
            for outputs in states:
                mean, variance = masked_moments(outputs, frame_counts)
                statistics.append(jnp.concatenate([mean, jnp.sqrt(variance)], axis=1))
            logits = self._module.bind(variables).compute_logits(states[-1])
            return logits.argmax(-1), jnp.stack(statistics, axis=1), frame_counts

        return self._build_function(summarize, range(self.config.layers + 1))

    def _build_encoder(self, layers: tuple[int, ...]) -> Callable[[Sequence[BatchItem]], list[Any]]:
        def stack_states(_: Variables, states: list[jax.Array], frame_counts: jax.Array) -> tuple[jax.Array, jax.Array]:
            return jnp.stack(states, axis=2).astype(jnp.float16), frame_counts

        return self._build_function(stack_states, layers)

    def _build_function(
        self, compute_outputs: Callable[..., Any], layers: Sequence[int]
    ) -> Callable[[Sequence[BatchItem]], list[Any]]:
        """Returns a batched function that passes the hidden states of `layers` to `compute_outputs`."""

        def embed(variables: Variables, lengths: jax.Array, waveforms: jax.Array) -> tuple[jax.Array, jax.Array]:
            return self._module.bind(variables).embed_samples(waveforms, lengths)

        block = TransformerBlock(self.config, self._devices.dtype)
        block_paths = [f"block_{index}" for index in range(self.config.layers)]
        network = LayeredNetwork(embed, block.apply, compute_outputs, layers, block_paths)
        return build_layered_function(self._devices, network, self._variables, _BUCKETS, self.config)
