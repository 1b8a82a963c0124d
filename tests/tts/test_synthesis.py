"""Tests of the shipped vocoder, voice converters and FastSpeech 2, on speech outside their training data."""

import jiwer
import numpy as np
import pytest
from helpers import EXAMPLE, EXAMPLE_TEXT, load_real_clips, needs_speech

import vpjax
from vpjax.asr.wav2vec2 import Wav2Vec2Model
from vpjax.config.system import HubWeights
from vpjax.runtime.mesh import InferenceRuntime

HOP_SIZE = 160
POOL = vpjax.SpeakerPool()
TARGET_INDICES = [POOL.speakers.index(f"librispeech/{name}") for name in ("103", "1034")]  # female, male
XVECTORS = POOL.embeddings("xvector")[TARGET_INDICES]
ECAPA_EMBEDDINGS = POOL.embeddings("ecapa")[TARGET_INDICES]
TTS_EMBEDDINGS = np.hstack([XVECTORS, ECAPA_EMBEDDINGS])
TARGET_MEDIANS_HZ = np.median(POOL.pitch_hz[TARGET_INDICES], axis=1)
LONG_TEXT = f"{EXAMPLE_TEXT}. " * 4

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def vocoder():
    return vpjax.Vocoder()


@pytest.fixture(scope="module")
def converter():
    return vpjax.VoiceConverter()


@pytest.fixture(scope="module")
def tts():
    return vpjax.TextToSpeech()


@pytest.fixture(scope="module")
def compute_cer():
    """A function from reference texts and waveforms to wav2vec 2.0's character error rate."""
    asr = Wav2Vec2Model(HubWeights.from_name("wav2vec2"), InferenceRuntime())
    return lambda references, waveforms: jiwer.cer(references, asr.transcribe(waveforms))


def assert_target_voices(vocoder, waveforms, source_waveform):
    """Asserts that each of two waveforms has the timbre and the median F0 of its target speaker."""
    model = vpjax.SpeakerModel("ecapa")
    candidates = np.vstack([ECAPA_EMBEDDINGS, model.embed([source_waveform])])
    assert model.cosine(model.embed(waveforms), candidates).argmax(1).tolist() == [0, 1]
    medians_hz = [np.median(frames.hz[frames.hz > 0]) for frames in vocoder.analyze(waveforms)]
    assert medians_hz == pytest.approx(TARGET_MEDIANS_HZ, rel=0.15)


@pytest.mark.weights
def test_resynthesis_preserves_length_and_words(vocoder, compute_cer, example):
    [waveform] = vocoder.render(vocoder.analyze([EXAMPLE]))

    assert 0 <= len(waveform) - len(example) < HOP_SIZE
    assert compute_cer([EXAMPLE_TEXT], [waveform]) < 0.04


def test_resynthesis_preserves_f0(vocoder):
    [before] = vocoder.analyze([EXAMPLE])

    [after] = vocoder.analyze(vocoder.render([before]))

    is_voiced = (before.hz > 0) & (after.hz > 0)
    assert is_voiced.sum() > 0.9 * (before.hz > 0).sum()
    assert np.median(np.abs(after.hz[is_voiced] / before.hz[is_voiced] - 1)) < 0.01


def test_resynthesis_preserves_silence(vocoder):
    [waveform] = vocoder.render(vocoder.analyze([np.zeros(1600, np.float32)]))

    assert np.abs(waveform).max() < 1e-3


def test_resynthesis_preserves_relative_levels_across_chunks(vocoder, example):
    recording = np.concatenate([np.tile(example, 3), np.zeros(8000, np.float32), np.tile(example / 30, 6)])
    assert len(recording) > 40 * 16000

    [waveform] = vocoder.render(vocoder.analyze([recording]))

    assert 0 <= len(waveform) - len(recording) < HOP_SIZE
    assert waveform[-len(example) :].std() < waveform[: len(example)].std() / 20


@pytest.mark.parametrize("name", ["acoustic", "cbhg"])
@pytest.mark.weights
def test_conversion_preserves_words_and_gives_the_target_voice(name, converter, vocoder, compute_cer, example):
    model = converter if name == "acoustic" else vpjax.VoiceConverter(name)
    voices = [model.table_voice([POOL.speakers[index]]) for index in TARGET_INDICES] if model.speakers else XVECTORS

    waveforms = vocoder.render(model.convert([example, EXAMPLE], voices, median_hz=TARGET_MEDIANS_HZ))

    assert all(0 <= len(waveform) - len(example) < HOP_SIZE for waveform in waveforms)
    assert compute_cer([EXAMPLE_TEXT] * 2, waveforms) < 0.06
    assert_target_voices(vocoder, waveforms, example)


@needs_speech
@pytest.mark.weights
def test_conversion_of_real_speech_is_intelligible_with_and_without_a_codebook(converter, vocoder, compute_cer):
    waveforms, texts = zip(*load_real_clips(6), strict=True)
    features = converter.hear(waveforms)
    voices = XVECTORS.repeat(3, axis=0)

    for codes, max_cer in ((None, 0.12), (256, 0.25)):
        frames = converter.convert_heard(features, voices, median_hz=TARGET_MEDIANS_HZ.repeat(3), codes=codes)
        assert compute_cer(list(texts), vocoder.render(frames)) < max_cer


@pytest.mark.weights
def test_conversion_uses_a_predicted_f0_contour(converter, example):
    [f0_hz] = vpjax.F0Predictor().predict([example], XVECTORS[:1])

    [frames] = converter.convert([example], XVECTORS[:1], tracks=[f0_hz])

    np.testing.assert_array_equal(frames.hz[: len(f0_hz)], f0_hz)


@pytest.mark.weights
def test_conversion_preserves_digital_silence(converter, vocoder, example):
    with_pause = np.concatenate([example[:16000], np.zeros(64000, np.float32)])
    recordings = [example, with_pause, np.zeros(32000, np.float32)]

    speech, pause, silence = vocoder.render(converter.convert(recordings, XVECTORS[[0, 0, 0]]))

    assert max(pause[24000:].std(), silence.std()) < speech.std() / 300


@pytest.mark.weights
def test_tts_speaks_the_text_in_the_target_voice(tts, vocoder, compute_cer, example):
    waveforms = vocoder.render(tts.speak([EXAMPLE_TEXT] * 2, TTS_EMBEDDINGS))

    assert compute_cer([EXAMPLE_TEXT] * 2, waveforms) < 0.1
    assert_target_voices(vocoder, waveforms, example)


def test_tts_output_has_the_predicted_duration_across_chunks(tts):
    phones = tts.phones(LONG_TEXT)

    [durations] = tts.durations([phones], TTS_EMBEDDINGS[:1])
    [frames] = tts.speak_phones([phones], TTS_EMBEDDINGS[:1])

    assert len(durations) == len(phones) > 256
    assert len(frames.hz) == durations.sum()


def test_tts_uses_given_durations_and_f0_across_chunks(tts):
    phones = tts.phones(LONG_TEXT)
    [predicted_durations] = tts.durations([phones], TTS_EMBEDDINGS[:1])
    durations = predicted_durations + 1
    f0_hz = np.linspace(100, 200, durations.sum(), dtype=np.float32)

    [frames] = tts.speak_phones([phones], TTS_EMBEDDINGS[:1], durations=[durations], tracks=[f0_hz])

    np.testing.assert_array_equal(frames.hz, f0_hz)
    assert frames.mel.shape == (len(f0_hz), 80)


def test_synthesize_returns_the_vocoded_frames(tts, vocoder):
    [waveform] = tts.synthesize(["Hello."], TTS_EMBEDDINGS[:1])

    assert tts.sample_rate == vocoder.rate
    np.testing.assert_array_equal(waveform, vocoder.render(tts.speak(["Hello."], TTS_EMBEDDINGS[:1]))[0])
