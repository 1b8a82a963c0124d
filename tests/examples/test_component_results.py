"""Tests the messages for a user's component that returns the wrong thing."""

import numpy as np
import pytest

import vpjax
from vpjax import Frames, PseudoSpeaker, SynthesizedSpeech, Transcript, Turn, Word
from vpjax.pipeline import checked_components
from vpjax.pseudo_speakers.key import Key

pytestmark = pytest.mark.filterwarnings("ignore::vpjax.WeakSystem", "ignore::vpjax.DoubtfulResult")

ONE_SECOND = np.random.default_rng(0).uniform(-0.5, 0.5, 16000).astype(np.float32)
RNG = vpjax.KeyedRandom(Key.from_seed(0), ("speaker",))
REQUEST = vpjax.TTSRequest("hˈI.", PseudoSpeaker(np.zeros(256)))


def build_component(base_class, **results):
    """Returns an instance of `base_class` in which each named method returns a constant."""
    methods = {name: staticmethod(lambda *_, result=result: result) for name, result in results.items()}
    return type("Constant", (base_class,), methods)()


def transcribe(result):
    asr = checked_components.CheckedASR(build_component(vpjax.ASR, transcribe_waveforms=result))
    return asr.transcribe_waveforms([ONE_SECOND])


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "must be an array, not NoneType"),
        ((ONE_SECOND, 16000), "must be an array, not tuple"),
        (ONE_SECOND[None], r"one-dimensional, not of shape \(1, 16000\)"),
        (ONE_SECOND.astype(np.int16), "floating-point dtype, not int16"),
        (ONE_SECOND[:0], "returned no samples"),
        (ONE_SECOND * np.nan, "returned NaN"),
    ],
)
def test_invalid_transform_result_is_refused(result, message):
    transform = build_component(vpjax.WaveformTransform, transform_waveform=result)
    with pytest.raises(vpjax.VpjaxError, match=message):
        vpjax.Anonymizer(transform=transform)(ONE_SECOND, 16000)


@pytest.mark.parametrize(
    ("method", "result", "message"),
    [
        ("analyze_recordings", [ONE_SECOND], "must yield a RecordingPlan or an AudioError, not ndarray"),
        ("synthesize_segments", [], "each of its 1 inputs, not 0"),
        ("synthesize_segments", [ONE_SECOND], "a list of SynthesizedSegment, not of ndarray"),
    ],
)
def test_invalid_result_of_a_two_step_transform_is_refused(method, result, message):
    transform = build_component(vpjax.WaveformTransform, transform_waveform=None, **{method: result})
    with pytest.raises(vpjax.UsageError, match=message):
        vpjax.Anonymizer(transform=transform)(ONE_SECOND, 16000)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (None, "must return a list, not NoneType"),
        ([], "one result for each of its 1 inputs, not 0"),
        (["secret"], "a list of Transcript, not of str"),
        ([Transcript.from_words([Word("secret", 0, 16000)])], "end=16000.*lasts 1.00 s"),
        ([Transcript.from_words([Word("secret", -1, 0.5)])], "start=-1"),
        ([Transcript.from_words([Word("secret", 0.5, 0.2)])], "start=0.5 and end=0.2"),
        ([Transcript.from_words([Word("secret", np.nan, 0.2)])], "start=nan"),
        ([Transcript.from_words([Word("secret", 0.5, 0.9), Word("word", 0, 0.4)])], "in order of time"),
        ([Transcript.from_words([Word("secret", 0, 1, confidence=-0.2)])], "confidence=-0.2"),
        ([Transcript.from_words([Word("secret words", 0, 1)])], "a separate Word for each word"),
    ],
)
def test_invalid_transcript_is_refused_without_quoting_it(result, message):
    with pytest.raises(vpjax.UsageError, match=message) as error_info:
        transcribe(result)
    assert "secret" not in str(error_info.value)


def test_spaces_and_punctuation_around_words_are_stripped():
    words = [Word(" Well,", 0, 0.3), Word(" ...", 0.3, 0.4), Word(" don't!", 0.4, 1)]

    [transcript] = transcribe([Transcript.from_words(words)])

    assert [word.text for word in transcript.words] == ["Well", "don't"]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (np.zeros(256), "must return a vpjax.PseudoSpeaker, not ndarray"),
        (PseudoSpeaker(np.zeros(512)), "has 512 values, and the synthesizer takes 256"),
        (PseudoSpeaker(np.zeros((1, 256))), "one-dimensional"),
        (PseudoSpeaker(np.full(256, np.inf)), "NaN or infinite"),
        (PseudoSpeaker(np.zeros(256), np.ones(3)), r"shape \(50,\), not \(3,\)"),
        (PseudoSpeaker(np.zeros(256), np.zeros(50)), "must be positive"),
    ],
)
def test_invalid_pseudo_speaker_is_refused(result, message):
    sampler = build_component(vpjax.PseudoSpeakerSampler, sample_speaker=result)
    with pytest.raises(vpjax.UsageError, match=message):
        checked_components.CheckedSampler(sampler, 256).sample_speaker(RNG, None)


def test_sampler_that_ignores_the_key_is_refused():
    class UnkeyedSampler(vpjax.PseudoSpeakerSampler):
        generator = np.random.default_rng(0)

        def sample_speaker(self, rng, get_source):
            return PseudoSpeaker(self.generator.standard_normal(256))

    with pytest.raises(vpjax.UsageError, match="Draw all random numbers from rng"):
        checked_components.CheckedSampler(UnkeyedSampler(), 256).sample_speaker(RNG, None)


@pytest.mark.parametrize(
    ("method", "result", "message"),
    [
        ("synthesize_speech", [ONE_SECOND], "a list of SynthesizedSpeech, not of ndarray"),
        ("synthesize_speech", [SynthesizedSpeech(ONE_SECOND)] * 2, "each of its 1 inputs, not 2"),
        ("synthesize_speech", [SynthesizedSpeech(ONE_SECOND.astype(np.int16))], "not int16"),
        ("synthesize_speech", [SynthesizedSpeech(ONE_SECOND, (0, 16000))], r"1.00 s, not \(0, 16000\)"),
        ("predict_durations", [np.ones(4)], r"here \(6,\), not \(4,\)"),
        ("predict_f0", [np.ones((4, 1))], "one-dimensional"),
    ],
)
def test_invalid_tts_result_is_refused(method, result, message):
    tts = checked_components.CheckedTTS(build_component(vpjax.TTS, **{"synthesize_speech": None, method: result}))
    with pytest.raises(vpjax.UsageError, match=message):
        getattr(tts, method)([REQUEST])


def render(waveform):
    vocoder = checked_components.CheckedVocoder(build_component(vpjax.VocoderBackend, render=[waveform]))
    return vocoder.render([Frames(np.zeros((100, 80)), np.zeros(100))])[0]


def test_vocoder_at_an_undeclared_rate_is_refused():
    with pytest.raises(vpjax.UsageError, match="16000 samples for 100 frames at rate=16000, not 24000"):
        render(np.zeros(24000))


@pytest.mark.parametrize("sample_count", [15840, 16256])
def test_vocoder_edges_are_padded_or_trimmed(sample_count):
    assert render(np.zeros(sample_count)).shape == (16000,)


@pytest.mark.parametrize(
    ("result", "message"),
    [([(0, 1, "a")], "a list of Turn, not of tuple"), ([Turn(2, 1, "a")], "start=2 and end=1"), ([Turn(0, 1, 7)], "7")],
)
def test_invalid_turns_are_refused(result, message):
    diarizer = checked_components.CheckedDiarizer(build_component(vpjax.Diarizer, diarize_recording=result))
    with pytest.raises(vpjax.UsageError, match=message):
        diarizer.diarize_recording(None)


class ToneTTS(vpjax.TTS):
    """Speaks each phone as 80 ms of a tone."""

    def predict_durations(self, requests):
        return [np.full(len(request.phones) + 2, 8) for request in requests]

    def predict_f0(self, requests):
        return [np.linspace(100, 140, 50 if item.durations is None else item.durations.sum()) for item in requests]

    def synthesize_speech(self, requests):
        frame_counts = [8 * len(item.phones) if item.durations is None else item.durations.sum() for item in requests]
        return [SynthesizedSpeech(np.sin(0.1 * np.arange(160 * frame_count))) for frame_count in frame_counts]


def build_cascade(prompt, **arguments):
    import custom_asr

    return vpjax.Anonymizer(asr=custom_asr.PromptASR(prompt), tts=ToneTTS(), **arguments)


@pytest.mark.slow
@pytest.mark.parametrize("keep", ["timing", "prosody"])
def test_tts_with_prosody_methods_keeps_the_duration(example, keep):
    waveform = build_cascade("nobody recorded this sentence", keep=keep)(example, 16000)

    assert len(waveform) == len(example)
    assert waveform.std() > 0.01


@pytest.mark.slow
def test_overlong_word_fails_its_recording():
    with pytest.raises(vpjax.AudioError, match=r"a word of \d+ phones, and the TTS model has max_phones=510"):
        build_cascade("hello", g2p=build_component(vpjax.G2P, phonemize_words=["bə" * 300]))(ONE_SECOND, 16000)


@pytest.mark.slow
def test_default_system_gives_a_sampler_no_access_to_the_source():
    class CloningSampler(vpjax.PseudoSpeakerSampler):
        def sample_speaker(self, rng, get_source):
            return PseudoSpeaker(get_source().embedding)

    with pytest.raises(vpjax.UsageError, match="no speaker_models to embed the source"):
        build_cascade("hello", sampler=CloningSampler())(ONE_SECOND, 16000)
