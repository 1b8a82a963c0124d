"""Compares the speaker networks with SpeechBrain's modules, and wav2vec 2.0 with `transformers`, in float32.

python evaluate/parity/speaker_networks.py
python evaluate/parity/speaker_networks.py --store=tests/checkpoints/references
"""

import tempfile
from pathlib import Path

import numpy as np
import parity_checks
from absl import app, flags
from parity_checks import Stages, compute_relative_error

import vpjax
from vpjax.audio import chunking
from vpjax.config.system import HubWeights

_SPEECH = flags.DEFINE_string("speech", "examples/synthetic.flac", "The networks' input.")
_STORE = flags.DEFINE_string("store", None, "The directory for tiny checkpoints and their outputs, for the tests.")


def run_reference_speaker_networks(waveform: np.ndarray, directory: Path, is_tiny: bool) -> dict[str, np.ndarray]:
    """Builds random SpeechBrain networks, and returns each one's embedding of the 16 kHz `waveform`.

    Args:
        waveform: The input, [samples].
        directory: Receives each network as `NAME.ckpt`, in SpeechBrain's format.
        is_tiny: Whether the networks are small enough to store. Otherwise they have the published sizes.
    """
    import torch
    from speechbrain.lobes.features import Fbank
    from speechbrain.lobes.models.ECAPA_TDNN import ECAPA_TDNN
    from speechbrain.lobes.models.Xvector import Xvector
    from speechbrain.processing.features import InputNormalization

    torch.manual_seed(0)
    if is_tiny:
        sizes = {"lin_neurons": 6, "attention_channels": 5, "res2net_scale": 4, "se_channels": 3}
        networks = {
            "xvector": (24, Xvector(in_channels=24, tdnn_channels=[8, 8, 8, 8, 12], lin_neurons=6)),
            "ecapa": (80, ECAPA_TDNN(80, channels=[4, 8, 8, 8, 12], **sizes)),
        }
    else:
        networks = {
            "xvector": (24, Xvector(in_channels=24)),
            "ecapa": (80, ECAPA_TDNN(80, channels=[1024, 1024, 1024, 1024, 3072])),
            "challenge_attacker": (80, ECAPA_TDNN(80)),
        }
    embeddings = {}
    for name, (band_count, network) in networks.items():
        features = Fbank(n_mels=band_count)(torch.from_numpy(waveform)[None])
        features = InputNormalization(norm_type="sentence", std_norm=False)(features, torch.ones(1))
        with torch.no_grad():
            # A newly initialized batch norm is the identity, which would hide a wrong import.
            for module in network.modules():
                if isinstance(module, torch.nn.BatchNorm1d):
                    module.weight.uniform_(0.5, 1.5)
                    module.bias.normal_(0, 0.3)
            for _ in range(20):
                network(features[0, :384].reshape(4, -1, band_count))
            embeddings[name] = network.eval()(features).ravel().numpy()
        torch.save(network.state_dict(), directory / f"{name}.ckpt")
    return embeddings


def run_reference_wav2vec2(waveform: np.ndarray) -> Stages:
    """Returns each stage's output [frames, channels] from `transformers`, for a 16 kHz `waveform`."""
    import torch
    import transformers

    weights = HubWeights.from_name("wav2vec2")
    model = transformers.Wav2Vec2ForCTC.from_pretrained(weights.repo, revision=weights.revision).eval()
    inputs = transformers.Wav2Vec2FeatureExtractor()(waveform, sampling_rate=chunking.SAMPLE_RATE, return_tensors="pt")
    with torch.no_grad():
        output = model(inputs["input_values"], output_hidden_states=True)
    stages = {f"layer_{layer}": output.hidden_states[layer][0].numpy() for layer in parity_checks.WAV2VEC2_LAYERS}
    return stages | {"logits": output.logits[0].numpy()}


def main(_: list[str]) -> None:
    """Prints each network's relative error, or stores the tests' references."""
    waveform = next(chunking.split_into_chunks(_SPEECH.value))
    expected_stages = run_reference_wav2vec2(waveform)
    if _STORE.value:
        directory = Path(_STORE.value)
        outputs: dict = {name: parity_checks.subsample_wav2vec2_stage(stage) for name, stage in expected_stages.items()}
        outputs |= run_reference_speaker_networks(waveform, directory, is_tiny=True)
        np.savez(directory / "outputs.npz", **outputs)
        return
    for name, stage in parity_checks.compute_wav2vec2_stages(waveform).items():
        print(f"wav2vec 2.0, {name}: {compute_relative_error(stage, expected_stages[name]):.1e}")
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        for name, expected in run_reference_speaker_networks(waveform, directory, is_tiny=False).items():
            [actual] = vpjax.SpeakerModel(directory / f"{name}.ckpt", precision="float32").embed([waveform])
            print(f"{name}: {compute_relative_error(actual, expected):.1e}")


if __name__ == "__main__":
    app.run(main)
