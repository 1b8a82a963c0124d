"""Computes the networks' intermediate outputs, for comparison with their reference implementations.

The tests and the scripts in `evaluate/parity/`, which links to this file, both use it. It needs no PyTorch.
"""

import functools
from pathlib import Path

import jax
import librosa
import numpy as np
import onnx
import onnxruntime
from huggingface_hub import hf_hub_download

import vpjax
from vpjax.checkpoints import parakeet
from vpjax.checkpoints.hub import ModelFiles
from vpjax.checkpoints.speecht5 import import_generator
from vpjax.config.system import HubWeights
from vpjax.model_inputs import load_feature_extractor, load_vocabulary
from vpjax.models.conformer import ConformerCTC
from vpjax.models.hifigan import Hifigan, HifiganConfig
from vpjax.models.istftnet import IstftNetConfig
from vpjax.models.styletts2 import StyleTTS2, StyleTTS2Config, expand_tokens
from vpjax.pseudo_speakers.gaussian import GaussianSampler
from vpjax.pseudo_speakers.key import Key
from vpjax.pseudo_speakers.types import KeyedRandom
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text.english_g2p import phonemize_english
from vpjax.tts.kokoro import KokoroTTS

Stages = dict[str, np.ndarray]

PARAKEET_BLOCKS = (0, 11, 23)
WAV2VEC2_LAYERS = (0, 2, 9, 12)

_KOKORO_NODES = {
    "durations": "/encoder/Div",
    "aligned phones": "/encoder/MatMul_1",
    "F0": "/encoder/Reshape",
    "energy": "/encoder/Reshape_1",
    "frame decoder": "/decoder/decoder/decode.3/Div_4",
    "source": "/decoder/decoder/generator/Squeeze",
    "source spectrum": "/decoder/decoder/generator/Concat_3",
}
_TIMBRE_SIZE = 128  # the first half of a style vector
# Kokoro's export omits the inverse STFT's division by the window's power, except in its first ten samples.
_ONNX_GAIN = 1.5
_ONNX_EDGE_SAMPLES = 10

_PIPER_VOICE = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
_PIPER_GENERATOR = HifiganConfig(256, (8, 8, 4), (16, 16, 8), (3, 5, 7), ((1, 2), (2, 6), (3, 12)), block=2)
_PIPER_PHONE_IDS = [1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 3, 0, 35, 0, 120, 0, 62, 0, 24, 0, 17, 0, 2]


def compute_relative_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """Returns the L2 norm of `actual - expected`, divided by that of `expected`."""
    assert actual.shape == expected.shape, (actual.shape, expected.shape)
    return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))


def compute_spectral_distance(actual: np.ndarray, expected: np.ndarray) -> float:
    """Returns the mean absolute difference in dB between two 24 kHz waveforms, down to 60 dB below the peak."""

    def compute_mel_db(waveform: np.ndarray) -> np.ndarray:
        mel = librosa.feature.melspectrogram(y=np.ravel(waveform), sr=KokoroTTS.sample_rate, n_fft=1024, n_mels=80)
        return librosa.power_to_db(mel, top_db=60)

    return float(np.abs(compute_mel_db(actual) - compute_mel_db(expected)).mean())


def subsample_parakeet_stage(stage: np.ndarray) -> np.ndarray:
    """Returns the part of `stage` [frames, channels] that the stored reference holds."""
    return stage[:, ::16]


def subsample_wav2vec2_stage(stage: np.ndarray) -> np.ndarray:
    """Returns the part of `stage` [frames, channels] that the stored reference holds."""
    channel_step = max(stage.shape[1] // 32, 1)
    return stage[::8, ::channel_step]


def compute_parakeet_stages(waveform: np.ndarray, use_int8: bool = False) -> Stages:
    """Returns each stage's output [frames, channels] for a 16 kHz `waveform`, in float32 unless `use_int8`."""
    files = ModelFiles(HubWeights.from_name("parakeet"), None)
    config, mel_config = parakeet.read_config(files.get_verified_path("config.json"))
    extract_features = load_feature_extractor("parakeet")
    if use_int8:
        convert = functools.partial(parakeet.read_for_inference, config=config, mel=mel_config, dtype=np.int8)
        variables = files.load_variables("model.safetensors", convert, "int8")
    else:
        variables = parakeet.read_variables(files.get_verified_path("model.safetensors"), config, mel_config)

    @jax.jit
    def run_network(variables: dict, waveform: jax.Array) -> dict[str, jax.Array]:
        features, frame_counts = extract_features(waveform[None], np.array([len(waveform)]))
        (logits, _), state = ConformerCTC(config).apply(variables, features, frame_counts, capture_intermediates=True)
        intermediates = state["intermediates"]["encoder"]
        [(subsampled, _)] = intermediates["subsampling"]["__call__"]
        stages = {"features": features, "subsampling": subsampled, "logits": logits}
        for index in PARAKEET_BLOCKS:
            [stages[f"block_{index}"]] = intermediates[f"block_{index}"]["__call__"]
        return stages

    return {name: np.asarray(stage[0]) for name, stage in run_network(variables, waveform).items()}


def compute_wav2vec2_stages(waveform: np.ndarray) -> Stages:
    """Returns each stage's output [frames, channels] for a 16 kHz `waveform`, which is padded to test the masks."""
    model, variables = vpjax.load_model("wav2vec2")
    padded_waveforms = np.pad(waveform, (0, 5000), constant_values=1)[None]
    lengths = np.array([len(waveform)])

    @jax.jit
    def run_network(variables: dict, waveforms: jax.Array, lengths: jax.Array) -> tuple:
        logits, frame_counts = model.apply(variables, waveforms, lengths)
        layer_outputs, _ = model.apply(variables, waveforms, lengths, WAV2VEC2_LAYERS)
        return logits, layer_outputs, frame_counts

    [logits], [layer_outputs], [frame_count] = jax.device_get(run_network(variables, padded_waveforms, lengths))
    stages = {f"layer_{layer}": layer_outputs[:frame_count, index] for index, layer in enumerate(WAV2VEC2_LAYERS)}
    return stages | {"logits": logits[:frame_count]}


def build_kokoro_inputs(words: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the tokens [1, N] of `words`, and the style vectors [2, 256] of two speakers."""
    vocabulary = load_vocabulary("kokoro")
    phones = " ".join(phonemize_english(words)) + "."
    tokens = np.array([[0, *map(vocabulary.index, phones), 0]])
    tts = KokoroTTS(HubWeights.from_name("kokoro"), InferenceRuntime("float32"))
    speakers = [GaussianSampler().sample_speaker(KeyedRandom(Key(b"parity"), (name,))) for name in "ab"]
    return tokens, np.stack([tts.compute_style(speaker, len(phones)) for speaker in speakers])


def compare_kokoro(words: list[str]) -> tuple[dict[str, float], dict[str, float]]:
    """Synthesizes `words` with vpjax and with ONNX Runtime.

    Returns:
        Each stage's relative error, and the spectral distances in dB from ONNX Runtime's waveform: that of vpjax's,
        and those of two changed styles, which give it a scale.
    """
    tokens, styles = build_kokoro_inputs(words)
    style = styles[:1]
    graph = onnx.load(ModelFiles(HubWeights.from_name("kokoro"), None).get_verified_path("onnx/model.onnx"))
    graph.graph.output.extend(onnx.ValueInfoProto(name=f"{node}_output_0") for node in _KOKORO_NODES.values())
    session = onnxruntime.InferenceSession(graph.SerializeToString())

    def run_reference(style: np.ndarray) -> Stages:
        outputs = session.run(None, {"input_ids": tokens, "style": style, "speed": np.ones(1, np.float32)})
        channels_last = [output.swapaxes(1, 2) if output.ndim == 3 else output for output in outputs]
        return dict(zip(["waveform", *_KOKORO_NODES], channels_last, strict=True))

    expected = run_reference(style)
    actual = _compute_kokoro_stages(tokens, style, expected)
    errors = {name: compute_relative_error(actual[name], expected[name]) for name in _KOKORO_NODES if name in actual}
    interior = np.s_[:, _ONNX_EDGE_SAMPLES:-_ONNX_EDGE_SAMPLES]
    errors["generator"] = compute_relative_error(actual["generator"][interior], expected["waveform"][interior])

    other_timbre_style = np.hstack([styles[1:, :_TIMBRE_SIZE], style[:, _TIMBRE_SIZE:]])
    waveforms = {
        "vpjax": actual["waveform"],
        "ONNX Runtime, style changed by 1e-5": run_reference(style * np.float32(1 + 1e-5))["waveform"],
        "ONNX Runtime, another timbre": run_reference(other_timbre_style)["waveform"],
    }
    distances = {name: compute_spectral_distance(samples, expected["waveform"]) for name, samples in waveforms.items()}
    return errors, distances


def _compute_kokoro_stages(tokens: np.ndarray, style: np.ndarray, reference: Stages) -> Stages:
    """Returns each stage's output. The `generator` stage starts from the source spectrum in `reference`."""
    _, variables = vpjax.load_model("kokoro")
    model = StyleTTS2(StyleTTS2Config(generator=IstftNetConfig(source_noise=False)))
    frame_count = reference["aligned phones"].shape[1]
    frame_counts = np.array([frame_count])
    timbre = style[:, :_TIMBRE_SIZE]

    @jax.jit
    def run_network(variables: dict) -> dict[str, jax.Array]:
        network = model.bind(variables)
        encoded = network.encode(tokens, np.array([tokens.shape[1]]), style)
        durations = encoded.durations.round().clip(1).astype(int)
        phones = expand_tokens(encoded.phones, durations, frame_count)
        prosody = expand_tokens(encoded.prosody, durations, frame_count)
        f0_hz, energy = network.predict_contours(prosody, frame_counts, style)
        features = network.frame_decoder(phones, f0_hz, energy, frame_counts, timbre)
        generated = network.generator(features, reference["source spectrum"], timbre, 2 * frame_counts)
        return {
            "durations": encoded.durations,
            "aligned phones": phones,
            "F0": f0_hz,
            "energy": energy,
            "frame decoder": features,
            "source": network.source(f0_hz, 2 * frame_counts),
            "generator": _ONNX_GAIN * generated,
            "waveform": _ONNX_GAIN * network.decode(phones, f0_hz, energy, frame_counts, style),
        }

    return jax.device_get(run_network(variables))


def run_piper_generators() -> tuple[np.ndarray, np.ndarray]:
    """Returns vpjax's and ONNX Runtime's waveforms from the trained HiFi-GAN generator of a Piper voice."""
    path = Path(hf_hub_download(*_PIPER_VOICE))
    voice = onnx.load(path)
    [input_conv] = (node for node in voice.graph.node if node.name == "/dec/conv_pre/Conv")
    voice.graph.output.append(onnx.ValueInfoProto(name=input_conv.input[0]))
    inputs = {
        "input": np.array([_PIPER_PHONE_IDS]),
        "input_lengths": np.array([len(_PIPER_PHONE_IDS)]),
        "scales": np.array([0, 1, 0], np.float32),
    }
    expected, latent = onnxruntime.InferenceSession(voice.SerializeToString()).run(None, inputs)
    _, channel_count, frame_count = latent.shape

    tensors = {
        "mean": np.zeros(channel_count, np.float32),
        "scale": np.ones(channel_count, np.float32),
        "conv_post.bias": np.zeros(1, np.float32),
    }
    for tensor in voice.graph.initializer:
        if tensor.name.startswith("dec."):
            name = tensor.name.removeprefix("dec.").replace("ups.", "upsampler.").replace("convs.", "convs1.")
            tensors[name] = onnx.numpy_helper.to_array(tensor)
    variables = import_generator(path, tensors, tensors.__getitem__, _PIPER_GENERATOR, channel_count)
    generate = jax.jit(Hifigan(_PIPER_GENERATOR).apply)
    with jax.default_matmul_precision("highest"):
        actual = generate(variables, latent.swapaxes(1, 2), None, np.array([frame_count]))
    return np.ravel(actual), expected.ravel()
