"""Tests of the cascade between its models, with a fake ASR model and a fake TTS model."""

import numpy as np
import pytest
from helpers import EXAMPLE_TEXT, build_words

import vpjax

pytestmark = pytest.mark.slow  # The aligner is compiled.
VERBATIM_OVERRIDES = ["diarize=none", "redact=none"]


class FakeASR(vpjax.ASR):
    """Recognizes the example's text in every waveform of over 4 s."""

    def transcribe_waveforms(self, waveforms):
        texts = [EXAMPLE_TEXT if len(waveform) > 64000 else "" for waveform in waveforms]
        return [vpjax.Transcript.from_words(build_words(text, start=0.3, step=0.33)) for text in texts]


class ConstantTTS(vpjax.TTS):
    """Returns the given waveforms, whatever the requests."""

    def __init__(self, waveforms):
        self.waveforms = waveforms

    def synthesize_speech(self, requests):
        return [vpjax.SynthesizedSpeech(waveform) for waveform in self.waveforms]


def anonymize_with_tts_output(example, tts_waveforms):
    return vpjax.Anonymizer(asr=FakeASR(), tts=ConstantTTS(tts_waveforms), overrides=VERBATIM_OVERRIDES)(example, 16000)


@pytest.mark.parametrize("sample_count", [100, 16000])
def test_the_output_level_is_independent_of_the_tts_level(example, sample_count):
    tone = np.sin(np.arange(sample_count) / 5)
    output = anonymize_with_tts_output(example, [tone])
    assert output.shape == tone.shape
    assert output.any()
    np.testing.assert_allclose(anonymize_with_tts_output(example, [tone / 100]), output, atol=1e-5)


@pytest.mark.parametrize(
    ("waveforms", "error_type", "message"),
    [
        ([np.full(600, np.nan)], vpjax.AudioError, "synthesizer returned NaN"),
        ([np.zeros(0)], vpjax.AudioError, "synthesizer returned no samples"),
        ([np.zeros((1, 600))], vpjax.UsageError, r"one-dimensional, not of shape \(1, 600\)"),
        ([], vpjax.UsageError, "each of its 1 inputs, not 0"),
    ],
)
def test_an_invalid_tts_result_is_an_error(example, waveforms, error_type, message):
    with pytest.raises(error_type, match=message):
        anonymize_with_tts_output(example, waveforms)


class EmptyRedactor(vpjax.Redactor):
    def find_spans(self, words, speakers):
        return []


class SineTTS(vpjax.TTS):
    def synthesize_speech(self, requests):
        return [vpjax.SynthesizedSpeech(np.sin(np.arange(1600) / 4)) for _ in requests]


@pytest.mark.filterwarnings("ignore::vpjax.WeakSystem", "ignore::vpjax.DoubtfulResult")
@pytest.mark.parametrize(("allowed", "is_removed"), [("[]", True), ("[made]", False)])
def test_a_near_match_of_a_term_is_removed_and_logged_unless_it_is_allowed(example, caplog, allowed, is_removed):
    overrides = ["diarize=none", f"redaction.allow={allowed}"]
    components = {"asr": FakeASR(), "tts": SineTTS(), "redactor": EmptyRedactor()}
    vpjax.Anonymizer(redact_terms=["Maid"], overrides=overrides, **components)(example, 16000)
    assert ("removed 1 span(s)" in caplog.text) == is_removed
