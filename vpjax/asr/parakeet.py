"""The default system's ASR model: Parakeet CTC, decoded greedily."""

import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from vpjax.asr.ctc_decoding import decode_greedy
from vpjax.asr.types import ASR, Transcript
from vpjax.checkpoints import parakeet
from vpjax.checkpoints.hub import ModelFiles
from vpjax.checkpoints.strict_importer import Variables
from vpjax.config.system import HubWeights
from vpjax.features.mel import compute_conformer_features
from vpjax.models.conformer import ConformerBlock, ConformerCTC
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.layered_inference import LayeredNetwork, build_layered_function
from vpjax.runtime.mesh import InferenceRuntime

_MAX_PIECES_PER_WORD = 16


class ParakeetASR(ASR):
    """Recognizes English words.

    Args:
        weights: The model on Hugging Face.
        runtime: The devices and the precision.
        weights_dir: A directory to read the weights from, instead of Hugging Face.
    """

    def __init__(self, weights: HubWeights, runtime: InferenceRuntime, weights_dir: Path | None = None) -> None:
        files = ModelFiles(weights, weights_dir)
        model_config, mel_config = parakeet.read_config(files.get_verified_path("config.json"))
        self._vocabulary = parakeet.read_tokens(files.get_verified_path("tokenizer.json"))
        self._frame_seconds = mel_config.hop_size * 2**model_config.subsampling_stages / mel_config.sample_rate

        kernel_dtype = np.dtype(np.int8) if runtime.use_int8 else runtime.dtype
        convert = functools.partial(
            parakeet.read_for_inference, config=model_config, mel=mel_config, dtype=kernel_dtype
        )
        variables = runtime.replicate_variables(files.load_variables("model.safetensors", convert, kernel_dtype.name))
        model = ConformerCTC(model_config, runtime.dtype)
        block = ConformerBlock(model_config, runtime.dtype, train=False)

        def embed(variables: Variables, lengths: jax.Array, samples: jax.Array) -> tuple[jax.Array, jax.Array]:
            return model.bind(variables).encoder.embed_features(
                *compute_conformer_features(samples, lengths, mel_config)
            )

        def recognize(variables: Variables, states: list[jax.Array], frame_counts: jax.Array) -> tuple[jax.Array, ...]:
            logits = model.bind(variables).head(*states)
            return jnp.argmax(logits, -1), jax.nn.softmax(logits).max(-1), frame_counts

        block_paths = [f"encoder/block_{index}" for index in range(model_config.layers)]
        network = LayeredNetwork(embed, block.apply, recognize, [model_config.layers], block_paths)
        sample_rate = mel_config.sample_rate
        buckets = Buckets(min_length=2 * sample_rate, accelerator_batch_length=256 * sample_rate, lengths_per_octave=5)
        self._recognize = build_layered_function(runtime, network, variables, buckets, (model_config, mel_config))

    def transcribe_waveforms(self, waveforms: Sequence[np.ndarray]) -> list[Transcript]:
        """Returns the words of each 16 kHz waveform, timed by their CTC spikes."""
        transcripts = []
        for tokens, probabilities, frame_count in self._recognize([BatchItem((waveform,)) for waveform in waveforms]):
            frames = slice(frame_count)
            transcript = decode_greedy(
                tokens[frames], probabilities[frames], self._vocabulary, self._frame_seconds, _MAX_PIECES_PER_WORD
            )
            transcripts.append(transcript)
        return transcripts
