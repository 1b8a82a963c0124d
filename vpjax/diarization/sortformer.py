"""Loads a Sortformer, and runs its two steps on NumPy arrays."""

import functools
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from vpjax.checkpoints import sortformer
from vpjax.checkpoints.hub import ModelFiles
from vpjax.checkpoints.strict_importer import Variables
from vpjax.config.system import HubWeights
from vpjax.diarization.speaker_cache import StreamingClassifier, WindowConfig
from vpjax.features.mel import compute_log_mel
from vpjax.models.sortformer import Sortformer
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.mesh import InferenceRuntime

FRAME_SAMPLES = 1280  # 80 ms at 16 kHz
EMBEDDED_SAMPLES = 128 * FRAME_SAMPLES  # the padded length of a waveform that is embedded


class SortformerRunner:
    """A loaded Sortformer. On a CPU, its blocks run in int8 unless the runtime's precision is float32.

    Args:
        weights: The model on Hugging Face.
        runtime: The devices and the precision.
        weights_dir: A directory to read the weights from, instead of Hugging Face.
    """

    def __init__(self, weights: HubWeights, runtime: InferenceRuntime, weights_dir: Path | None = None) -> None:
        files = ModelFiles(weights, weights_dir)
        config, mel_config = sortformer.read_config(files.get_verified_path("config.json"))
        # A CPU that multiplies bfloat16 natively multiplies int8 about three times as fast.
        use_int8 = runtime.on_cpu and runtime.precision != "float32"
        kernel_dtype = np.dtype(np.int8) if use_int8 else runtime.dtype
        convert = functools.partial(sortformer.read_variables, config=config, mel=mel_config, dtype=kernel_dtype)
        variables = files.load_variables("model.safetensors", convert, kernel_dtype.name)
        self._silence_embedding = variables["params"]["silence_embedding"]
        variables = runtime.replicate_variables(variables)
        model = Sortformer(config, jnp.float32 if use_int8 else runtime.dtype)

        def embed(variables: Variables, lengths: jax.Array, samples: jax.Array) -> jax.Array:
            embeddings, _ = model.bind(variables).embed_features(*compute_log_mel(samples, lengths, mel_config))
            return embeddings

        def classify(variables: Variables, lengths: jax.Array, embeddings: jax.Array) -> jax.Array:
            logits = model.bind(variables).classify_embeddings(embeddings, lengths)
            return jax.nn.sigmoid(logits).reshape(*embeddings.shape[:2], config.stacked_frames, config.max_speakers)

        # A window depends on the one before it, so a batch holds one input.
        sample_buckets = Buckets(min_length=EMBEDDED_SAMPLES, accelerator_batch_length=1)
        frame_buckets = Buckets(min_length=WindowConfig.total // 8, accelerator_batch_length=1, lengths_per_octave=4)
        self._embed = runtime.build_batched_function(embed, variables, sample_buckets, (config, mel_config))
        self._classify = runtime.build_batched_function(classify, variables, frame_buckets, config)

    def embed_waveform(self, waveform: np.ndarray) -> np.ndarray:
        """Returns an embedding for each whole 80 ms frame, `[frames, width]`, of a 16 kHz `waveform`, `[samples]`."""
        [embeddings] = self._embed([BatchItem((waveform,))])
        return embeddings[: len(waveform) // FRAME_SAMPLES]

    def create_classifier(self, config: WindowConfig | None = None) -> StreamingClassifier:
        """Returns a classifier for one channel's embeddings, with the default windows unless there is a `config`."""
        return StreamingClassifier(self._classify_window, self._silence_embedding, config or WindowConfig())

    def _classify_window(self, embeddings: np.ndarray) -> np.ndarray:
        [probabilities] = self._classify([BatchItem((embeddings,))])
        return probabilities[: len(embeddings)]
