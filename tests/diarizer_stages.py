"""Computes the diarizer's intermediate outputs, for comparison with `transformers`.

The tests and `evaluate/parity/diarizer.py`, whose directory links to this file, both use it. It needs no PyTorch.
"""

from pathlib import Path

import jax
import numpy as np

from vpjax.checkpoints import sortformer
from vpjax.checkpoints.hub import ModelFiles
from vpjax.config.system import HubWeights
from vpjax.diarization.sortformer import SortformerRunner
from vpjax.diarization.speaker_cache import WindowConfig
from vpjax.features.mel import compute_log_mel
from vpjax.models.sortformer import Sortformer
from vpjax.utils.files import compute_sha256

TINY_MODEL_NAME = "tiny_diarizer"
TINY_WINDOWS = WindowConfig(total=32, cache=18, recent=2, lookahead=3)


def describe_tiny_weights(weights_dir: Path) -> HubWeights:
    """Returns the description of the tiny random model in `weights_dir`."""
    paths = [weights_dir / TINY_MODEL_NAME / name for name in ("config.json", "model.safetensors")]
    return HubWeights(TINY_MODEL_NAME, "none", {path.name: compute_sha256(path) for path in paths})


def compute_window_stages(files: ModelFiles, waveform: np.ndarray) -> dict[str, np.ndarray]:
    """Returns each stage's float32 output `[frames, channels]` for a 16 kHz `waveform`, padded to test the masks."""
    config, mel_config = sortformer.read_config(files.get_verified_path("config.json"))
    variables = sortformer.read_variables(files.get_verified_path("model.safetensors"), config, mel_config)

    @jax.jit
    def run_network(variables: dict, waveforms: jax.Array) -> tuple:
        features, lengths = compute_log_mel(waveforms, np.array([len(waveform)]), mel_config)
        return features, *Sortformer(config).apply(variables, features, lengths, capture_intermediates=True)

    padded_waveforms = np.pad(waveform, (0, 5000), constant_values=1)[None]
    features, logits, state = jax.device_get(run_network(variables, padded_waveforms))
    [embeddings] = state["intermediates"]["embedding"]["__call__"]
    [(block_outputs, _)] = state["intermediates"]["blocks"]["__call__"]
    mel_frame_count = len(waveform) // mel_config.hop_size
    frame_count = -(-mel_frame_count // config.stacked_frames)
    return {
        "features": features[0, :mel_frame_count],
        "embeddings": embeddings[0, :frame_count],
        **{f"block_{index}": output[0, :frame_count] for index, output in enumerate(block_outputs)},
        "logits": logits[0, :mel_frame_count],
    }


def compute_streamed_probabilities(runner: SortformerRunner, waveform: np.ndarray, windows: WindowConfig) -> np.ndarray:
    """Returns `[10 ms frames, speakers]` for the whole 80 ms frames of `waveform`, computed window by window."""
    classifier = runner.create_classifier(windows)
    results = classifier.push_embeddings(runner.embed_waveform(waveform)) + classifier.flush_embeddings()
    return np.concatenate(results).reshape(-1, results[0].shape[-1])
