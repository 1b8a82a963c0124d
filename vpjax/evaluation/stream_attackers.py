"""Trains small attackers that each use one feature stream, to show where speaker identity leaks."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from vpjax.audio.decode import AudioSource
from vpjax.evaluation import stream_features
from vpjax.evaluation.datasets import AudioByUtterance
from vpjax.evaluation.embedders import Embed
from vpjax.evaluation.extractors import FeatureExtractors
from vpjax.evaluation.scoring import Enrolments, Scorer, make_cosine_scorer, make_plda_scorer
from vpjax.speaker.plda import Plda

# The streams that `--keep=timing` and `--keep=prosody` pass on.
STREAM_COMBINATIONS = (
    ("words", "durations"),
    ("words", "durations", "f0_shape"),
    ("sentences", "durations"),
    ("sentences", "durations", "f0_shape"),
)
_BOTTLENECK_LAYER = 9
_MAX_Z_SCORE = 4


def train_stream_attackers(extractors: FeatureExtractors, training_audio: AudioByUtterance) -> dict[str, Scorer]:
    """Trains one scorer for each stream on `training_audio`, with features from `extractors`."""

    def extract_words(audio: Sequence[AudioSource]) -> list[list[str]]:
        return [transcript.words for transcript in extractors.wav2vec2.extract_words(audio)]

    def extract_durations(audio: Sequence[AudioSource]) -> np.ndarray:
        transcripts = extractors.wav2vec2.extract_words(audio)
        return np.array([stream_features.compute_duration_features(transcript) for transcript in transcripts])

    def extract_f0_shape(audio: Sequence[AudioSource]) -> np.ndarray:
        contours = extractors.f0.extract_f0(audio)
        return np.array([stream_features.compute_f0_shape_features(f0_hz) for f0_hz in contours])

    def extract_full_f0(audio: Sequence[AudioSource]) -> np.ndarray:
        contours = extractors.f0.extract_f0(audio)
        level_features = [stream_features.compute_f0_level_features(f0_hz) for f0_hz in contours]
        return np.hstack([extract_f0_shape(audio), level_features])

    def extract_bottleneck_means(audio: Sequence[AudioSource]) -> np.ndarray:
        statistics = extractors.wav2vec2.extract_layer_statistics(audio, [_BOTTLENECK_LAYER])
        return np.array([mean for [(mean, _)] in statistics])

    text_scorers = {"words": train_tfidf_scorer(extract_words, list(training_audio.values()))}
    if sentences := extractors.sentences:

        def embed_transcripts(audio: Sequence[AudioSource]) -> np.ndarray:
            return sentences.embed_texts([transcript.text for transcript in extractors.wav2vec2.extract_words(audio)])

        text_scorers["sentences"] = train_sentence_scorer(embed_transcripts, list(training_audio.values()))
    return text_scorers | {
        "durations": _train_plda_scorer(extract_durations, training_audio, smoothing=0.05),
        "f0_shape": _train_plda_scorer(extract_f0_shape, training_audio, smoothing=0.05),
        "f0": _train_plda_scorer(extract_full_f0, training_audio, smoothing=0.05),
        "bottleneck": _train_plda_scorer(extract_bottleneck_means, training_audio, smoothing=0.5),
    }


def train_tfidf_scorer(
    extract_words: Callable[[Sequence[AudioSource]], list[list[str]]], training_audio: Sequence[AudioSource]
) -> Scorer:
    """Returns a scorer that takes the cosine between binary TF-IDF vectors.

    Args:
        extract_words: Maps audio to the words of each item.
        training_audio: The utterances that give the document frequencies.
    """
    training_documents = extract_words(training_audio)

    def score(enrolments: Enrolments, trial_audio: Sequence[AudioSource]) -> np.ndarray:
        speaker_documents = [list(itertools.chain(*extract_words(audio))) for audio in enrolments]
        trial_documents = extract_words(trial_audio)
        # A vocabulary from the training set would drop the rarest words, such as names, which identify best.
        vocabulary = set(itertools.chain(*speaker_documents, *trial_documents))
        if not vocabulary:
            return np.zeros((len(enrolments), len(trial_audio)))
        vectorizer = TfidfVectorizer(analyzer=list, vocabulary=vocabulary, binary=True).fit(training_documents)
        return (vectorizer.transform(speaker_documents) @ vectorizer.transform(trial_documents).T).toarray()

    return score


def train_sentence_scorer(embed: Embed, training_audio: Sequence[AudioSource]) -> Scorer:
    """Returns a scorer that takes the cosine between embeddings by `embed`, less their mean over `training_audio`.

    With tens of training speakers, this beats PLDA.
    """
    mean_embedding = embed(training_audio).mean(0)
    return make_cosine_scorer(lambda audio: embed(audio) - mean_embedding)


def _train_plda_scorer(
    extract_features: Callable[[Sequence[AudioSource]], np.ndarray], training_audio: AudioByUtterance, smoothing: float
) -> Scorer:
    """Fits PLDA on standardized features of shape [utterances, size], in which NaN becomes the mean."""
    audio_sources = list(training_audio.values())
    training_features = np.ma.masked_invalid(extract_features(audio_sources))
    mean = training_features.mean(0).filled(0)
    std = training_features.std(0).filled(1) + 1e-6

    def embed(audio: Sequence[AudioSource]) -> np.ndarray:
        z_scores = np.nan_to_num((extract_features(audio) - mean) / std)
        return np.clip(z_scores, -_MAX_Z_SCORE, _MAX_Z_SCORE)

    speakers = np.array([utterance.speaker for utterance in training_audio])
    return make_plda_scorer(embed, Plda.fit(embed(audio_sources), speakers, len(mean), smoothing))
