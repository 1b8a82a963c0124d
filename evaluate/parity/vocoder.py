"""Compares the plain HiFi-GAN generator with that of `transformers`, and with a Piper voice's, in float32.

python evaluate/parity/vocoder.py
python evaluate/parity/vocoder.py --tiny=tests/checkpoints/references/hifigan
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from absl import app, flags
from parity_checks import compute_relative_error, run_piper_generators

import vpjax

_TINY = flags.DEFINE_string("tiny", None, "The directory for a tiny checkpoint and its output, for the tests.")

_TINY_SIZES = {
    "model_in_dim": 5,
    "upsample_initial_channel": 16,
    "upsample_rates": [5, 2],
    "upsample_kernel_sizes": [11, 4],
    "resblock_kernel_sizes": [3, 7],
    "resblock_dilation_sizes": [[1, 3], [1, 5]],
}


def run_reference_generator(directory: Path, **sizes: Any) -> tuple[np.ndarray, np.ndarray]:
    """Saves a random `SpeechT5HifiGan` of `sizes` in `directory`, and returns random mel frames and its waveform."""
    import torch
    import transformers

    torch.manual_seed(0)
    model = transformers.SpeechT5HifiGan(transformers.SpeechT5HifiGanConfig(**sizes)).eval()
    with torch.no_grad():
        # The default initial weights are so small that the output would hardly depend on them.
        for weights in model.parameters():
            fan_in = weights[0].numel()
            weights.normal_(0, 0.7 * fan_in**-0.5 if weights.ndim > 1 else 0.1)
        model.mean.normal_()
        model.scale.uniform_(0.5, 2)
        mel = torch.randn(57, model.config.model_in_dim)
        model.save_pretrained(directory)
        return mel.numpy(), model(mel).numpy()


def main(_: list[str]) -> None:
    """Prints each generator's relative error, or stores the tests' reference."""
    if _TINY.value:
        mel, expected = run_reference_generator(Path(_TINY.value), **_TINY_SIZES)
        np.savez(Path(_TINY.value, "outputs.npz"), mel=mel, samples=expected)
        return
    with tempfile.TemporaryDirectory() as directory:
        mel, expected = run_reference_generator(Path(directory))
        [actual] = vpjax.Vocoder(directory, precision="float32").render([mel])
    print(f"SpeechT5HifiGan: {compute_relative_error(actual, expected):.1e}")
    print(f"Piper: {compute_relative_error(*run_piper_generators()):.1e}")


if __name__ == "__main__":
    app.run(main)
