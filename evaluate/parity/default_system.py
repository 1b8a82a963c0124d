"""Compares the default system's networks in float32, stage by stage, with `transformers` and ONNX Runtime.

python evaluate/parity/default_system.py --audio=FILE
python evaluate/parity/default_system.py --save=tests/checkpoints/parakeet_reference.npz
"""

import functools
import math
from pathlib import Path

import jax
import numpy as np
import parity_checks
from absl import app, flags
from parity_checks import Stages, compute_relative_error

import vpjax
from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.decode import AudioSource
from vpjax.config.system import HubWeights
from vpjax.model_inputs import load_feature_extractor

_AUDIO = flags.DEFINE_string("audio", "examples/synthetic.flac", "The speech for the ASR model.")
_TEXT = flags.DEFINE_string("text", "the quick brown fox jumps over the lazy dog", "The words for the TTS model.")
_SAVE = flags.DEFINE_string("save", None, "The .npz file for the ASR model's reference outputs, for the tests.")

_SUBSAMPLING_FACTOR = 8


def run_reference_parakeet(waveform: np.ndarray) -> Stages:
    """Returns each stage's output [frames, channels] from `transformers`, for a 16 kHz `waveform`."""
    import torch
    import transformers

    weights = HubWeights.from_name("parakeet")
    extractor = transformers.AutoFeatureExtractor.from_pretrained(weights.repo, revision=weights.revision)
    model = transformers.ParakeetForCTC.from_pretrained(weights.repo, revision=weights.revision, dtype=torch.float32)
    inputs = extractor(waveform, sampling_rate=SAMPLE_RATE, return_tensors="pt")
    mel_frame_count = int(inputs["attention_mask"].sum())
    frame_count = math.ceil(mel_frame_count / _SUBSAMPLING_FACTOR)
    stages = {"features": inputs["input_features"][:, :mel_frame_count]}

    def store_output(name: str, _module: object, _inputs: object, output: torch.Tensor) -> None:
        stages[name] = output[:, :frame_count]

    modules = {"subsampling": model.encoder.subsampling, "logits": model.ctc_head}
    modules |= {f"block_{index}": model.encoder.layers[index] for index in parity_checks.PARAKEET_BLOCKS}
    for name, module in modules.items():
        module.register_forward_hook(functools.partial(store_output, name))
    with torch.inference_mode():
        model.eval()(**inputs)
    return {name: stage[0].numpy() for name, stage in stages.items()}


def build_padded_batch(sequence: np.ndarray, padding: int) -> np.ndarray:
    """Returns three copies of `sequence`, each followed by `padding` ones, which show whether padding is masked."""
    return np.tile(np.pad(sequence, (0, padding), constant_values=1), (3, 1))


def measure_asr_padding_error(waveform: np.ndarray) -> float:
    """Returns the change in the logits of `waveform` when it is padded, and batched with a short and an empty row."""
    model, variables = vpjax.load_model("parakeet")
    extract_features = load_feature_extractor("parakeet")

    @jax.jit
    def compute_logits(variables: dict, waveforms: jax.Array, lengths: jax.Array) -> jax.Array:
        logits, _ = model.bind(variables)(*extract_features(waveforms, lengths))
        return logits

    [expected] = compute_logits(variables, waveform[None], np.array([len(waveform)]))
    batch_logits = compute_logits(variables, build_padded_batch(waveform, 9000), np.array([len(waveform), 4800, 0]))
    assert np.isfinite(batch_logits).all()
    return compute_relative_error(batch_logits[0, : len(expected)], expected)


def measure_tts_padding_error(words: list[str]) -> float:
    """Returns the change in the waveform of `words` when they are padded, and batched with a short and an empty row."""
    model, variables = vpjax.load_model("kokoro")
    synthesize = jax.jit(model.apply, static_argnames="max_frames")
    tokens, styles = parity_checks.build_kokoro_inputs(words)
    token_count = tokens.shape[1]
    max_frames = 4 * token_count
    [expected], [frame_count] = synthesize(
        variables, tokens, np.array([token_count]), styles[:1], max_frames=max_frames
    )
    assert frame_count <= max_frames

    batch_tokens = build_padded_batch(tokens[0], 9)
    batch_lengths = np.array([token_count, 2, 0])
    batch_styles = styles[:1].repeat(3, axis=0)
    waveforms, _ = synthesize(variables, batch_tokens, batch_lengths, batch_styles, max_frames=5 * token_count)
    assert np.isfinite(waveforms).all()
    return compute_relative_error(waveforms[0, : len(expected)], expected)


def main(_: list[str]) -> None:
    """Prints each stage's relative error."""
    with AudioSource(Path(_AUDIO.value)).open() as stream:
        waveform = stream.resample(SAMPLE_RATE).to_array()[:, 0]
    expected = run_reference_parakeet(waveform)
    actual = parity_checks.compute_parakeet_stages(waveform)
    for name, stage in expected.items():
        print(f"ASR, {name}: {compute_relative_error(actual[name], stage):.1e}")
    int8_logits = parity_checks.compute_parakeet_stages(waveform, use_int8=True)["logits"]
    print(f"ASR in int8, logits: {compute_relative_error(int8_logits, expected['logits']):.1e}")
    if _SAVE.value:
        subsampled: dict = {name: parity_checks.subsample_parakeet_stage(stage) for name, stage in expected.items()}
        np.savez(_SAVE.value, **subsampled)
        return

    words = _TEXT.value.split()
    errors, distances = parity_checks.compare_kokoro(words)
    for name, error in errors.items():
        print(f"TTS, {name}: {error:.1e}")
    for name, distance in distances.items():
        print(f"waveform, {name}: {distance:.2f} dB")
    print(f"padded in a batch, logits: {measure_asr_padding_error(waveform):.1e}")
    print(f"padded in a batch, samples: {measure_tts_padding_error(words):.1e}")


if __name__ == "__main__":
    app.run(main)
