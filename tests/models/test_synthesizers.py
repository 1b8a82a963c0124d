"""The trainable synthesizers' networks, with random weights."""

import functools

import jax
import numpy as np
import pytest

from vpjax.features.stft import MEL_MEAN, compute_stft, convert_to_log_mel
from vpjax.models.acoustic import AcousticConfig, AcousticModel
from vpjax.models.cbhg import Cbhg, CbhgConfig
from vpjax.models.discriminators import DiscriminatorConfig, Discriminators
from vpjax.models.fastspeech2 import FastSpeech, FastSpeechConfig, compute_token_indices
from vpjax.models.fft_blocks import FFTBlockStackConfig
from vpjax.models.hifigan import Hifigan, HifiganConfig
from vpjax.models.source_filter import SourceFilter, SourceFilterConfig

STACK = FFTBlockStackConfig(width=8, hidden=8, dilations=(2,))
ACOUSTIC = AcousticModel(AcousticConfig(STACK, bottleneck_size=4, codebooks=(2, 5)))
HIFIGAN = Hifigan(HifiganConfig(8, (5, 2), upsampling_sizes=(11, 4), block_sizes=(3,), block_dilations=((1, 3),)))

RNG = np.random.default_rng(0)
CONTENT = RNG.normal(size=(2, 12, 5)).astype("f")
EMBEDDINGS = RNG.normal(size=(2, 4)).astype("f")
MEL_FRAMES = RNG.normal(size=(2, 24, 80)).astype("f")
F0_HZ = (RNG.uniform(80, 300, (2, 24)) * (RNG.random((2, 24)) < 0.7)).astype("f")
LENGTHS = np.array([7, 0])
DURATIONS = np.array([[1, 3, 2, 1, 4, 1, 2, 0, 0, 0, 0, 0], [0] * 12])


def make_random_variables(model, *inputs):
    rng = np.random.default_rng(1)

    def make_variable(path, leaf):
        if path[-1].key in ("deviation", "var"):
            return np.ones(leaf.shape, "f")
        return 0.3 * rng.normal(size=leaf.shape).astype("f")

    return jax.tree.map_with_path(make_variable, jax.eval_shape(model.init, jax.random.key(0), *inputs))


def make_random_model(model, *inputs):
    return functools.partial(jax.jit(model.apply), make_random_variables(model, *inputs))


def assert_starts_with(padded, unpadded):
    assert np.isfinite(padded).all()
    assert np.ptp(unpadded) > 0
    np.testing.assert_allclose(padded[:1, : unpadded.shape[1]], unpadded, atol=2e-3 * np.abs(unpadded).max())


@pytest.mark.parametrize("model", [SourceFilter(SourceFilterConfig(STACK, corrections=1)), HIFIGAN])
def test_padding_does_not_change_a_vocoder_output(model):
    vocode = make_random_model(model, MEL_FRAMES, F0_HZ, LENGTHS)
    assert_starts_with(vocode(MEL_FRAMES, F0_HZ, LENGTHS), vocode(MEL_FRAMES[:1, :7], F0_HZ[:1, :7], LENGTHS[:1]))


def test_hifigan_does_not_modify_a_numpy_array_of_lengths():
    lengths = LENGTHS.copy()
    jax.eval_shape(lambda: HIFIGAN.init(jax.random.key(0), MEL_FRAMES, F0_HZ, lengths))
    np.testing.assert_array_equal(lengths, LENGTHS)


def test_padding_does_not_change_the_acoustic_model_output():
    codebook_sizes = np.array([5, 0])
    inputs = (CONTENT, F0_HZ, LENGTHS, EMBEDDINGS, codebook_sizes)
    predict_mel = make_random_model(ACOUSTIC, *inputs)
    unpadded = predict_mel(CONTENT[:1, :7], F0_HZ[:1, :14], LENGTHS[:1], EMBEDDINGS[:1], codebook_sizes[:1])
    assert_starts_with(predict_mel(*inputs), unpadded)


def test_quantization_replaces_each_frame_with_its_nearest_code():
    variables = make_random_variables(ACOUSTIC, CONTENT, F0_HZ, LENGTHS, EMBEDDINGS, LENGTHS)
    statistics = variables["batch_stats"]
    codebook = statistics["codebooks"][2:] + statistics["content"]["scale"]["mean"]
    nearest_codes = codebook[np.linalg.norm(CONTENT[:, :, None] - codebook, axis=-1).argmin(-1)]

    @jax.jit
    def predict_mel(content, codebook_size):
        codebook_sizes = np.ones(2, int) * codebook_size
        return ACOUSTIC.apply(variables, content, np.zeros_like(F0_HZ), LENGTHS, EMBEDDINGS, codebook_sizes)[0, :14]

    quantized = predict_mel(CONTENT, 5)
    np.testing.assert_allclose(quantized, predict_mel(nearest_codes, 0), atol=1e-3)
    assert np.abs(quantized - predict_mel(CONTENT, 0)).mean() > 0.1


def test_cbhg_generation_matches_teacher_forcing_on_its_own_output():
    config = CbhgConfig(4, 4, bank_channels=3, highways=1, prenet_size=4, decoder_size=8, postnet=STACK, voice_size=2)
    model = Cbhg(config, speaker_count=3)
    speaker_indices = np.array([1, 0])
    variables = make_random_variables(model, CONTENT, F0_HZ, LENGTHS, speaker_indices, MEL_FRAMES)
    teacher_force = jax.jit(model.apply)
    mel = MEL_FRAMES
    for _ in range(8):  # Each pass makes one more frame equal to the autoregressive one.
        mel, expected = teacher_force(variables, CONTENT, F0_HZ, LENGTHS, speaker_indices, mel)

    embeddings = model.bind(variables).get_speaker_embeddings(speaker_indices)
    generate = jax.jit(functools.partial(model.apply, variables, method="generate"))
    assert_starts_with(expected, generate(CONTENT[:1, :7], F0_HZ[:1, :14], LENGTHS[:1], embeddings[:1]))


def test_padding_does_not_change_the_fastspeech_outputs():
    attention_stack = FFTBlockStackConfig(width=8, hidden=8, dilations=(1,), heads=2)
    model = FastSpeech(FastSpeechConfig(encoder=attention_stack, predictor=STACK, decoder=attention_stack))
    targets = {"duration": DURATIONS, "energy": CONTENT[..., 0], "hz": F0_HZ}
    unpadded_targets = {"duration": DURATIONS[:1, :7], "energy": CONTENT[:1, :7, 0], "hz": F0_HZ[:1, :14]}
    predict = make_random_model(model, CONTENT, LENGTHS, EMBEDDINGS, targets)
    padded = predict(CONTENT, LENGTHS, EMBEDDINGS, targets)
    unpadded = predict(CONTENT[:1, :7], LENGTHS[:1], EMBEDDINGS[:1], unpadded_targets)
    for name in ("mel", "duration", "log_f0"):
        assert_starts_with(padded[name], unpadded[name])


def test_token_indices_repeat_each_token_for_its_duration():
    np.testing.assert_array_equal(compute_token_indices(DURATIONS, 14)[0], np.repeat(np.arange(12), DURATIONS[0]))


def test_default_discriminators_have_the_published_shapes():
    model = Discriminators(DiscriminatorConfig())
    outputs, variables = jax.eval_shape(model.init_with_output, jax.random.key(0), np.zeros((2, 8192), "f"))
    assert [len(feature_maps) for feature_maps in outputs] == [6] * 5 + [8] * 3
    logit_shapes = [feature_maps[-1].shape for feature_maps in outputs]
    assert logit_shapes == [(2, size) for size in (102, 102, 105, 105, 110, 128, 65, 33)]
    assert sum(leaf.size for leaf in jax.tree.leaves(variables)) == pytest.approx(70.7e6, rel=0.005)


def test_untrained_source_filter_reproduces_the_input_spectrum():
    model = SourceFilter(SourceFilterConfig(STACK))
    mel = np.broadcast_to(MEL_MEAN, (1, 50, 80))
    samples, _ = jax.jit(model.init_with_output)(jax.random.key(0), mel, np.zeros((1, 50), "f"), np.array([50]))
    mean_power = np.exp(convert_to_log_mel(compute_stft(samples))).mean(1)
    assert np.abs(np.log(mean_power) - MEL_MEAN).max() < 0.5
