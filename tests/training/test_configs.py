"""The bundled model configs, and the errors for invalid ones."""

import jax
import numpy as np
import pytest
import tiny_models

import vpjax
from vpjax.checkpoints.metadata import VocoderMetadata
from vpjax.config import loader
from vpjax.models.acoustic import AcousticModel
from vpjax.models.aligner import Aligner, AlignerConfig
from vpjax.models.cbhg import Cbhg
from vpjax.models.ctc_attention import CtcAttentionModel
from vpjax.models.distilled_generator import DistilledGenerator
from vpjax.models.f0 import F0Regressor
from vpjax.models.fastspeech2 import FastSpeech
from vpjax.models.tdnn import Tdnn
from vpjax.models.wgan import WganGenerator
from vpjax.training.tasks import load_config

# A change to one of these counts means that the config's existing checkpoints no longer load.
PARAMETER_COUNTS = {
    "acoustic": 1_870_912,
    "acoustic_asr": 1_870_912,
    "acoustic_paper": 24_507_712,
    "aligner": 704_000,
    "attacker": 891_936,
    "cbhg": 1_399_344,
    "cbhg_paper": 10_839_936,
    "cbhg_ppg": 1_330_224,
    "conformer": 1_593_188,
    "conformer_paper": 103_879_524,
    "conformer_parakeet": 683_609_288,
    "conformer_phones": 1_276_516,
    "conformer_speaker": 1_276_516,
    "distilled_generator": 7_869_974,
    "ecapa": 891_936,
    "ecapa_challenge": 6_194_048,
    "ecapa_paper": 20_767_552,
    "f0": 470_085,
    "f0_paper": 805_572,
    "fastspeech2": 2_857_830,
    "fastspeech2_paper": 27_314_246,
    "hifigan": 452_160,
    "hifigan_paper": 13_771_810,
    "pooled_wav2vec2": 590_592,
    "wgan_qc": 152_875,
    "wgan_qc_paper": 148_779,
    "xvector": 1_221_632,
    "xvector_paper": 4_226_964,
}
# The sizes of the architectures that these configs reproduce, in millions.
REFERENCE_MILLIONS = {
    "conformer_paper": 110,
    "conformer_parakeet": 680,
    "ecapa_challenge": 6.2,
    "ecapa_paper": 20.8,
    "fastspeech2_paper": 27,
    "hifigan_paper": 13,
    "xvector_paper": 4.2,
}


def get_input_width(config):
    if frozen := getattr(config, "frozen", None):
        return 768 * len(frozen.layers)
    spectral_features = getattr(config, "mel", None) or getattr(config, "features", None)
    return spectral_features.bands if spectral_features else 48


def build_network(config):
    """Returns the network of `config`, and a batch of one row to initialize it with."""
    frames = np.zeros((1, 64, get_input_width(config)), np.float32)
    lengths = np.array([64])
    f0_hz = np.zeros((1, 128), np.float32)
    mel = np.zeros((1, 128, 80), np.float32)
    xvector = np.zeros((1, 512), np.float32)
    joint_embedding = np.zeros((1, 704), np.float32)
    indices = np.zeros(1, int)
    match config.task:
        case "speaker":
            return Tdnn(config.network), (frames, lengths)
        case "recognizer":
            return CtcAttentionModel(config.network, 50), (frames, lengths, np.zeros((1, 4), int))
        case "f0":
            return F0Regressor(config.network), (frames, lengths, xvector)
        case "vocoder":
            return VocoderMetadata(config.source_filter, config.hifigan).build_module("float32"), (mel, f0_hz, lengths)
        case "acoustic":
            return AcousticModel(config.network), (frames, f0_hz, lengths, xvector, indices)
        case "cbhg":
            return Cbhg(config.network, 300), (frames, f0_hz, lengths, indices, mel)
        case "fastspeech2":
            targets = {"duration": np.ones((1, 64), int), "energy": np.zeros((1, 64), np.float32), "hz": f0_hz}
            return FastSpeech(config.network), (frames, lengths, joint_embedding, targets)
        case "aligner":
            network = AlignerConfig("x" * 48, config.width, config.frame_layers, config.token_layers)
            return Aligner(network), (mel[..., :40], lengths, np.zeros((1, 4), int), np.array([4]))
        case "distillation":
            features = np.zeros((1, 128, 512), np.float32)
            return DistilledGenerator(config.network), (features, f0_hz, np.zeros((1, 128), np.float32), lengths)
        case "wgan":
            return WganGenerator(config.network, 704), (np.zeros((1, config.network.noise_size), np.float32),)


@pytest.mark.parametrize("name", loader.list_bundled_configs("models"))
def test_bundled_config_has_expected_parameter_count(name):
    network, inputs = build_network(load_config(name))
    shapes = jax.eval_shape(network.init, jax.random.key(0), *inputs)
    parameter_count = sum(leaf.size for leaf in jax.tree.leaves(shapes["params"]))
    assert parameter_count == PARAMETER_COUNTS[name]
    if name in REFERENCE_MILLIONS:
        assert parameter_count / 1e6 == pytest.approx(REFERENCE_MILLIONS[name], rel=0.1)


@pytest.mark.parametrize(
    ("name", "override", "expected_message"),
    [
        ("xvector", "network.channel=3", r"network\.channel: unknown key"),
        ("xvector", "batch_size=0", "batch_size: Input should be greater than 0"),
        ("xvector", "optimizer.accumulation=4", "batch_size must be at least 8.*got 6"),
        ("xvector", "crop_seconds=0.05", "crop_seconds must be at least 0.1, got 0.05"),
        ("xvector", "network.sizes=[4, 3]", "sizes must be odd"),
        ("xvector", "features=null", "set either features or frozen.*both are null"),
        ("xvector", "augmentation.speeds=[1, 1.005]", "speeds must be multiples of 0.01, got 1.005"),
        ("xvector", "data.splits=absent", "has no split absent. It has voices/train"),
        ("xvector", "data.validation_speakers=[nobody]", "names nobody, who is not in the data"),
        ("pooled_wav2vec2", "augmentation.noise=0.5", "augmentation.noise must be 0.*got 0.5"),
        ("wgan_qc", "optimizer.accumulation=2", "optimizer.accumulation must be 1.*got 2"),
    ],
)
def test_invalid_setting_is_refused_before_workdir_is_created(data_dir, tmp_path, name, override, expected_message):
    with pytest.raises(vpjax.UsageError, match=expected_message):
        tiny_models.train_model(name, data_dir, tmp_path / "run", 1, override)
    assert not (tmp_path / "run").exists()
