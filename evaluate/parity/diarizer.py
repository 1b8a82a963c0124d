"""Compares the diarizer with `transformers`: layer by layer, across windows, and in CPU time.

python evaluate/parity/diarizer.py --audio=FILE
python evaluate/parity/diarizer.py --save=tests/checkpoints/references

The speaker cache is used only if the audio is longer than a minute. For CPU times, run it with `taskset -c 0`, since
idle threads spin.
"""

import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import diarizer_stages
import numpy as np
from absl import app, flags
from parity_checks import Stages, compute_relative_error

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.decode import AudioSource
from vpjax.checkpoints.hub import ModelFiles
from vpjax.config.system import HubWeights
from vpjax.diarization.sortformer import FRAME_SAMPLES, SortformerRunner
from vpjax.diarization.speaker_cache import WindowConfig
from vpjax.runtime.mesh import InferenceRuntime

_AUDIO = flags.DEFINE_string("audio", "examples/synthetic.flac", "The speech to diarize.")
_SAVE = flags.DEFINE_string("save", None, "The directory for a tiny random model and its outputs, for the tests.")

_STACKED_FRAMES = 8
_MAX_WINDOW_SAMPLES = 25 * SAMPLE_RATE  # `transformers` takes this as one window.
_TINY_WEIGHT_STD = 0.4


def extract_reference_features(model: Any, waveform: np.ndarray) -> Any:
    """Returns the features `[1, frames, bands]` that `transformers` computes for `model` from a 16 kHz `waveform`."""
    import transformers

    band_count = model.config.audio_config.num_mel_bins
    inputs = transformers.NemotronAsrStreamingFeatureExtractor(feature_size=band_count)(
        waveform, sampling_rate=SAMPLE_RATE, return_tensors="pt"
    )
    return inputs["input_features"][:, : int(inputs["attention_mask"].sum())]


def run_reference_window(model: Any, waveform: np.ndarray) -> Stages:
    """Returns each stage's output `[frames, channels]` from `transformers`, for one window."""
    features = extract_reference_features(model, waveform)
    encoder = model.model.audio_tower
    stages = {"features": features}
    modules = {"embeddings": encoder.embedder} | {f"block_{i}": layer for i, layer in enumerate(encoder.layers)}

    def store_output(name: str, _module: object, _inputs: object, output: object) -> None:
        stages[name] = output

    hooks = [module.register_forward_hook(functools.partial(store_output, name)) for name, module in modules.items()]
    stages["logits"] = model(features).logits
    for hook in hooks:
        hook.remove()
    return {name: stage[0].numpy() for name, stage in stages.items()}


def run_reference_stream(model: Any, waveform: np.ndarray, windows: WindowConfig) -> np.ndarray:
    """Returns the probabilities `[frames, speakers]` from `transformers` in streaming mode, with vpjax's `windows`."""
    from transformers.models import nemotron3_diarization

    cache = nemotron3_diarization.Nemotron3DiarizationSpeakerCache(
        model.config.streaming_config, fifo_length=windows.recent, speaker_cache_update_period=1
    )
    features = extract_reference_features(model, waveform)[:, : len(waveform) // FRAME_SAMPLES * _STACKED_FRAMES]
    results = []
    while features.shape[1]:
        size = (windows.total - cache.num_cache_frames - cache.num_fifo_frames) * _STACKED_FRAMES
        lookahead = windows.lookahead if features.shape[1] > size else 0
        [logits] = model(features[:, :size], speaker_cache=cache, num_lookahead_frames=lookahead).logits
        results.append(logits.sigmoid().numpy())
        features = features[:, len(logits) :]
    return np.concatenate(results)


def save_tiny_reference(directory: Path, waveform: np.ndarray) -> None:
    """Writes a tiny random model to `directory`, with its outputs for `waveform`."""
    import torch
    import transformers

    speakers = {"num_speakers": 3}
    config = transformers.Nemotron3DiarizationConfig(
        audio_config={
            "hidden_size": 16,
            "intermediate_size": 24,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "num_mel_bins": 8,
        },
        head_config={"hidden_size": 8, "audio_hidden_size": 16} | speakers,
        streaming_config={"speaker_cache_length": diarizer_stages.TINY_WINDOWS.cache} | speakers,
    )
    torch.manual_seed(0)
    model = transformers.Nemotron3DiarizationForAudioFrameClassification(config).eval()
    for name, parameter in model.named_parameters():
        parameter.normal_(float("norm" in name and name.endswith("weight")), _TINY_WEIGHT_STD)
    # With its logits centred, each speaker is active in about half of the frames, which the cache must choose from.
    model.classifier.out_proj.bias -= model(extract_reference_features(model, waveform)).logits[0].median(0).values

    model_directory = directory / diarizer_stages.TINY_MODEL_NAME
    model.save_pretrained(model_directory)
    stages: dict = run_reference_window(model, waveform)
    stages["streamed"] = run_reference_stream(model, waveform, diarizer_stages.TINY_WINDOWS)
    np.savez(model_directory / "outputs.npz", **stages)


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    """Returns the CPU time of the faster of two calls of `function`."""
    durations = []
    for _ in range(2):
        start_time = time.process_time()
        function()
        durations.append(time.process_time() - start_time)
    return min(durations)


def main(_: list[str]) -> None:
    """Prints each stage's relative error, and each precision's agreement and speed."""
    import torch
    import transformers

    torch.set_grad_enabled(False)
    with AudioSource(Path(_AUDIO.value)).open() as stream:
        waveform = stream.resample(SAMPLE_RATE).to_array().mean(axis=1)
    if _SAVE.value:
        save_tiny_reference(Path(_SAVE.value), waveform)
        return

    weights = HubWeights.from_name("diarizer")
    model = transformers.AutoModelForAudioFrameClassification.from_pretrained(weights.repo, revision=weights.revision)
    window = waveform[:_MAX_WINDOW_SAMPLES]
    actual = diarizer_stages.compute_window_stages(ModelFiles(weights, None), window)
    for name, stage in run_reference_window(model, window).items():
        print(f"{name}: {compute_relative_error(actual[name], stage):.1e}")

    expected = run_reference_stream(model, waveform, WindowConfig())
    seconds = measure_cpu_seconds(lambda: model(extract_reference_features(model, waveform)))
    print(f"transformers, offline mode: {seconds:.2f} CPU seconds for {len(waveform) / SAMPLE_RATE:.0f} s")
    for precision in ("float32", "auto"):
        runner = SortformerRunner(weights, InferenceRuntime(precision))
        run = functools.partial(diarizer_stages.compute_streamed_probabilities, runner, waveform, WindowConfig())
        probabilities = run()
        changed_fraction = ((probabilities > 0.5) != (expected > 0.5)).any(axis=1).mean()
        print(
            f"precision={precision}: {measure_cpu_seconds(run):.2f} CPU seconds, relative error "
            f"{compute_relative_error(probabilities, expected):.1e}, other speakers in {changed_fraction:.2%} of frames"
        )


if __name__ == "__main__":
    app.run(main)
