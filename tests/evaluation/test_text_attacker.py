"""The attacker on sentence embeddings."""

import numpy as np
import pytest

from vpjax.evaluation.extractors import FeatureExtractors
from vpjax.evaluation.protocol import load_protocol
from vpjax.evaluation.stream_attackers import train_sentence_scorer


def create_extractor(directory):
    return FeatureExtractors(directory, load_protocol("2024"), None, progress=False).sentences


@pytest.mark.weights
def test_speakers_are_linked_by_topic_without_a_shared_word(tmp_path):
    training_texts = ["she opened the door", "it was late", "he said nothing", "they walked home"]
    score = train_sentence_scorer(create_extractor(tmp_path).embed_texts, training_texts)
    enrolments = [["our ship left harbour", "sailors hoisted sails"], ["stir butter into flour", "bake until golden"]]
    scores = score(enrolments, ["a boat crossed the ocean", "this cake needs more sugar"])
    assert np.diag(scores).min() > np.diag(scores[::-1]).max() + 0.1


def test_each_text_is_embedded_once_across_runs(tmp_path, fake_sentence_encoder):
    expected = create_extractor(tmp_path).embed_texts(["a", "", "a"])
    np.testing.assert_array_equal(create_extractor(tmp_path).embed_texts(["", "b", "a"])[[2, 0, 2]], expected)
    assert fake_sentence_encoder.texts == ["a", "", "b"]


def test_evaluation_without_a_text_encoder_has_no_sentence_streams(evaluate_with_fakes):
    results = evaluate_with_fakes(overrides=["protocol.attackers.text_encoder=null"])
    assert not any("sentences" in attack["attacker"] for attack in results["splits"]["dev"]["streams"])
    assert any("the text attacker" in warning for warning in results["warnings"])
