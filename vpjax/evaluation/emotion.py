"""Recognizes emotions from wav2vec 2.0's layers, with a classifier per fold that trains on the other folds."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.linear_model import RidgeClassifierCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from vpjax.audio.decode import AudioSource
from vpjax.evaluation.data import EmotionSet
from vpjax.evaluation.datasets import get_original_audio
from vpjax.evaluation.results import EmotionRecalls, EmotionResult
from vpjax.evaluation.systems_under_test import AnonymizedSpeech
from vpjax.evaluation.wav2vec2_extractor import Wav2Vec2Extractor
from vpjax.metrics.utility import compute_recalls

_LAYERS = range(1, 7)  # the later layers encode little but the letters
_RIDGE_PENALTIES = np.geomspace(10, 1e5, 9)
_NO_PREDICTION = ""


def compute_emotion_metrics(
    wav2vec2: Wav2Vec2Extractor, emotion_sets: Sequence[EmotionSet], anonymized: Mapping[EmotionSet, AnonymizedSpeech]
) -> dict[str, EmotionResult]:
    """Measures emotion recognition before and after anonymization.

    Args:
        wav2vec2: Computes the features.
        emotion_sets: The sets whose original speech trains the classifiers. IEMOCAP's two sets share their folds.
        anonymized: The anonymized speech of each set to score.

    Returns:
        The recalls, by set name. A refused utterance counts as an error.
    """
    if not anonymized:
        return {}
    classifiers = _fit_fold_classifiers(wav2vec2, emotion_sets)
    results = {}
    for emotion_set, speech in anonymized.items():
        utterances = emotion_set.scored_set.utterances
        original_speech = AnonymizedSpeech(get_original_audio(utterances))
        results[emotion_set.scored_set.name] = EmotionResult(
            utterances=len(utterances),
            original=_compute_recalls(wav2vec2, classifiers, emotion_set, original_speech),
            anonymized=_compute_recalls(wav2vec2, classifiers, emotion_set, speech),
        )
    return results


def fit_classifier(features: np.ndarray, labels: np.ndarray) -> Pipeline:
    """Fits a class-balanced ridge classifier on `features`, [N, size], and `labels`, [N].

    Leave-one-out cross-validation selects the penalty.
    """
    classifier = RidgeClassifierCV(alphas=_RIDGE_PENALTIES, class_weight="balanced")
    return make_pipeline(StandardScaler(), classifier).fit(features, labels)


def _extract_features(wav2vec2: Wav2Vec2Extractor, audio: Sequence[AudioSource]) -> np.ndarray:
    statistics = wav2vec2.extract_layer_statistics(audio, _LAYERS)
    return np.array([layer_statistics.mean(0).ravel() for layer_statistics in statistics], np.float64)


def _fit_fold_classifiers(wav2vec2: Wav2Vec2Extractor, emotion_sets: Sequence[EmotionSet]) -> dict[str, Pipeline]:
    audio = []
    labels = []
    folds = []
    for emotion_set in emotion_sets:
        for utterance in emotion_set.full_set.utterances:
            audio.append(utterance.audio)
            labels.append(emotion_set.labels[utterance.id])
            folds.append(emotion_set.folds[utterance.speaker])
    features = _extract_features(wav2vec2, audio)
    classifiers = {}
    for fold in set(folds):
        is_training = np.array(folds) != fold
        classifiers[fold] = fit_classifier(features[is_training], np.array(labels)[is_training])
    return classifiers


def _compute_recalls(
    wav2vec2: Wav2Vec2Extractor, classifiers: Mapping[str, Pipeline], emotion_set: EmotionSet, speech: AnonymizedSpeech
) -> EmotionRecalls:
    utterances = emotion_set.scored_set.utterances
    features = _extract_features(wav2vec2, [speech.audio[utterance] for utterance in utterances])
    folds = np.array([emotion_set.folds[utterance.speaker] for utterance in utterances])
    predictions = np.empty(len(utterances), object)
    for fold in set(folds):
        predictions[folds == fold] = classifiers[fold].predict(features[folds == fold])
    # A classifier assigns silence to some class, and would be right by chance.
    predictions[[utterance in speech.refusals for utterance in utterances]] = _NO_PREDICTION

    labels = np.array([emotion_set.labels[utterance.id] for utterance in utterances])
    speakers = np.array([utterance.speaker for utterance in utterances])
    uar_percent, recall_percent = compute_recalls(labels, predictions.astype(str), speakers)
    return EmotionRecalls(uar_percent=uar_percent, recall_percent=recall_percent)
