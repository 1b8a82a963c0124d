"""Tests of the errors that the public model classes raise for invalid arguments."""

import re

import numpy as np
import pytest

import vpjax
from vpjax.runtime.argument_validation import validate_f0_contours, validate_speaker_embeddings

MEL = np.zeros((9, 80))
VOICES = np.ones((1, 704))


def raises_usage_error(message):
    return pytest.raises(vpjax.UsageError, match=re.escape(message))


@pytest.mark.parametrize(
    ("voices", "message"),
    [
        (np.ones((3, 4)), "voices needs one embedding per utterance, so shape (2, 4) and not (3, 4)"),
        ([[1, 1, 1, 1], [1, 1, np.inf, 1]], "voices[1] contains NaN or infinite values"),
    ],
)
def test_invalid_embeddings_are_rejected(voices, message):
    with raises_usage_error(message):
        validate_speaker_embeddings(voices, 2, 4)


@pytest.mark.parametrize(
    ("tracks", "message"),
    [
        ([], "tracks needs one F0 contour per utterance, so 1 and not 0"),
        ([[[100]]], "tracks[0] must be one-dimensional, got shape (1, 1)"),
        ([[100, np.nan]], "with 0 where unvoiced, got nan"),
        ([[100, -1]], "with 0 where unvoiced, got -1.0"),
    ],
)
def test_invalid_f0_contours_are_rejected(tracks, message):
    with raises_usage_error(message):
        validate_f0_contours(tracks, 1)


@pytest.mark.parametrize(
    ("class_name", "options", "message"),
    [
        ("Vocoder", {"model": "f0"}, "is not a vocoder"),
        ("Vocoder", {"noise_reduction_db": -6}, "noise_reduction_db must be from 0 to 60, got -6"),
        ("TextToSpeech", {"sharpening": -1}, "sharpening must be from 0 to 2, got -1"),
    ],
)
def test_invalid_constructor_arguments_are_rejected(class_name, options, message):
    with raises_usage_error(message):
        getattr(vpjax, class_name)(**options)


@pytest.mark.parametrize("class_name", ["SpeakerModel", "Transcriber", "F0Predictor", "VoiceConverter"])
def test_url_as_weights_dir_is_rejected(class_name):
    with raises_usage_error("gs://bucket/weights is a URL"):
        getattr(vpjax, class_name)(weights_dir="gs://bucket/weights")


@pytest.mark.parametrize(
    ("utterances", "message"),
    [
        (vpjax.Frames(MEL, np.zeros(9)), "utterances is a single Frames"),
        ([MEL], "utterances[0] has no F0"),
        ([vpjax.Frames(MEL.T, np.zeros(9))], "utterances[0].mel must have shape [T, 80], got (80, 9)"),
        ([vpjax.Frames(MEL[:0], np.zeros(0))], "utterances[0].mel has no frames"),
        ([vpjax.Frames(MEL, np.zeros(8))], "so shape (9,) and not (8,)"),
        ([vpjax.Frames(MEL, np.full(9, np.nan))], "utterances[0].hz contains NaN"),
    ],
)
def test_vocoder_rejects_invalid_utterances(utterances, message):
    with raises_usage_error(message):
        vpjax.Vocoder().render(utterances)


@pytest.mark.parametrize(
    ("texts", "message"),
    [("Hello", "texts is the single string 'Hello'"), (["?!"], "Utterance 0 has no phones")],
)
def test_tts_rejects_invalid_texts(texts, message):
    with raises_usage_error(message):
        vpjax.TextToSpeech().speak(texts, VOICES)


def test_tts_rejects_letters_as_phones():
    with raises_usage_error("phones[0] contains 'e', which is not a phone"):
        vpjax.TextToSpeech().speak_phones([".hello."], VOICES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"durations": []}, "durations needs one array per utterance, so 1 and not 0"),
        ({"durations": [[9, 9]]}, "durations[0] needs one value per token, so shape (4,) and not (2,)"),
        ({"durations": [[9, 9, 2.5, 9]]}, "durations[0] must contain integers from 1 to 500, got 2.5"),
        ({"durations": [[9] * 4], "tracks": [np.zeros(5)]}, "tracks[0] has 5 frames, but the durations sum to 36"),
    ],
)
def test_tts_rejects_invalid_prosody(options, message):
    with raises_usage_error(message):
        vpjax.TextToSpeech().speak_phones([".hI."], VOICES, **options)
