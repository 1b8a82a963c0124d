import json

import numpy as np
import pytest
from helpers import REFERENCE, needs_speech, read_samples

from vpjax.evaluation.f0_extractor import extract_praat_f0
from vpjax.metrics.similarity import compute_distinctiveness, compute_resampled_gvd, compute_similarity_matrices
from vpjax.metrics.utility import build_text_normalizer, compute_pitch_correlations, compute_recalls, compute_wer

SPEAKERS = np.repeat(list("abcd"), 5)
EMBEDDINGS = np.repeat(np.eye(4), 5, axis=0) + np.random.default_rng(0).normal(0, 0.1, (20, 4))


def read_expected(name):
    return json.loads((REFERENCE / "expected.json").read_text())[name]


def compute_dot_products(first, second):
    return first @ second.T


@needs_speech
def test_distinctiveness_matches_the_challenge_code():
    stored = np.load(REFERENCE / "embeddings_f.npz")
    order = np.argsort(stored["utterances"])
    matrices = compute_similarity_matrices(
        compute_dot_products, stored["original"][order], stored["anonymized"][order], stored["speakers"][order]
    )
    assert compute_distinctiveness(matrices) == pytest.approx(read_expected("embeddings_f.npz"), abs=1e-4)


@needs_speech
def test_pitch_correlation_matches_the_challenge_code():
    anonymized_name = "1272-128104-0000.mcadams-0.8.flac"
    original_f0 = extract_praat_f0(read_samples(REFERENCE / "1272-128104-0000.flac"))
    anonymized_f0 = extract_praat_f0(read_samples(REFERENCE / anonymized_name))
    correlation, _ = compute_pitch_correlations(original_f0, anonymized_f0)
    assert correlation == pytest.approx(read_expected(anonymized_name)["pitch_correlation"], abs=1e-4)


def test_unchanged_embeddings_give_zero_gvd_and_deid():
    metrics = compute_distinctiveness(
        compute_similarity_matrices(compute_dot_products, EMBEDDINGS, EMBEDDINGS, SPEAKERS)
    )
    assert metrics == pytest.approx({"gvd_db": 0, "deid": 0})


def test_one_embedding_for_all_speakers_gives_a_low_finite_gvd_and_full_deid():
    metrics = compute_distinctiveness(
        compute_similarity_matrices(compute_dot_products, EMBEDDINGS, np.zeros((20, 4)), SPEAKERS)
    )
    assert -100 < metrics["gvd_db"] < -40
    assert metrics["deid"] == pytest.approx(1)


@pytest.mark.parametrize("seed", range(5))
def test_resampled_gvd_equals_the_gvd_of_the_selected_speakers(seed):
    rng = np.random.default_rng(seed)
    matrices = {}
    for name in ("oo", "oa", "aa"):
        matrix = rng.uniform(0, 0.2, (9, 9)) + np.diag(rng.uniform(0, 0.3, 9))
        matrices[name] = matrix + matrix.T
    is_selected = rng.permutation(9) < 5
    expected = compute_distinctiveness({name: matrix[is_selected][:, is_selected] for name, matrix in matrices.items()})
    counts = np.outer(is_selected, [1, 3])
    assert compute_resampled_gvd(matrices, counts) == pytest.approx([expected["gvd_db"]] * 2)


def test_matching_voicing_raises_only_the_challenge_correlation():
    is_voiced = np.arange(600) % 60 < 35
    original_f0, anonymized_f0 = np.where(is_voiced, np.random.default_rng(0).uniform(150, 200, (2, 600)), 0)
    challenge_correlation, voiced_correlation = compute_pitch_correlations(original_f0, anonymized_f0)
    assert challenge_correlation > 0.9
    assert abs(voiced_correlation) < 0.15


@pytest.mark.parametrize("frame_count", [1, 50, 100, 300])
def test_unvoiced_contour_has_zero_correlation(frame_count):
    assert compute_pitch_correlations(np.linspace(100, 200, 100), np.zeros(frame_count)) == (0, 0)


@pytest.mark.parametrize(("name", "expected_wer"), [("challenge", 40), ("plain", 0), ("whisper", 0)])
def test_normalization_determines_which_punctuation_counts(name, expected_wer):
    references = ['It’s "well-made", isn\'t it? Yes.']
    hypotheses = ["it's well made isn't it yes"]
    assert compute_wer(references, hypotheses, build_text_normalizer(name)) == pytest.approx(expected_wer)


def test_word_errors_are_pooled_over_utterances():
    assert compute_wer(["a b c", "d"], ["a b c", ""], build_text_normalizer("plain")) == 25


def test_recall_weights_classes_and_speakers_equally():
    labels = np.array(list("aaabab"))
    predictions = np.array(list("aaaabb"))
    speakers = np.array(list("111122"))
    assert compute_recalls(labels, predictions, speakers) == (50, {"a": 50, "b": 50})
