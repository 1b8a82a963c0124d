"""The attackers' features and back ends, and the emotion classifier."""

import kaldi_native_fbank
import numpy as np
import onnx
import pytest
from onnx import helper

from vpjax import WeightsError
from vpjax.asr.wav2vec2 import decode_timed_words
from vpjax.evaluation import stream_features
from vpjax.evaluation.emotion import fit_classifier
from vpjax.evaluation.stream_attackers import train_tfidf_scorer
from vpjax.evaluation.wav2vec2_extractor import TimedTranscript
from vpjax.metrics.privacy import compute_equal_error_rate
from vpjax.speaker.plda import Plda
from vpjax.speaker.wespeaker import OnnxSpeakerModel


@pytest.mark.parametrize("seed", range(3))
def test_adapted_plda_halves_the_eer_on_shifted_embeddings(seed):
    rng = np.random.default_rng(seed)
    speakers = np.repeat(np.arange(40), 8)
    nuisance_directions = rng.normal(size=(3, 12))

    def sample_embeddings(nuisance_scale):
        embeddings = rng.normal(size=(40, 12))[speakers] + rng.normal(0, 0.3, (320, 12))
        return embeddings + nuisance_scale * (1 + rng.normal(size=(320, 3)) @ nuisance_directions)

    original_plda = Plda.fit(sample_embeddings(0), speakers, 12, 0.1)
    test_embeddings = sample_embeddings(1)
    adapted_plda = original_plda.adapt_to_domain(sample_embeddings(1), speakers, 0.8, 0.05)

    def compute_eer(plda):
        scores = plda.score(test_embeddings, test_embeddings)
        is_target = speakers[:, None] == speakers
        return compute_equal_error_rate(scores[is_target & ~np.eye(320, dtype=bool)], scores[~is_target])

    assert compute_eer(adapted_plda) < compute_eer(original_plda) / 2


def test_emotion_classifier_recalls_a_rare_class():
    rng = np.random.default_rng(0)
    labels = np.array(["common"] * 190 + ["rare"] * 10)
    classifier = fit_classifier(rng.normal(size=(200, 5)) + 1.2 * (labels == "rare")[:, None], labels)
    predictions = classifier.predict(rng.normal(1.2, 1, (200, 5)))
    assert np.mean(predictions == "rare") > 0.75


def split_texts(texts):
    return [text.split() for text in texts]


def test_word_scorer_weights_a_word_outside_the_training_set_most():
    score = train_tfidf_scorer(split_texts, ["the cat", "the dog", "the end"])
    [[common_score, unseen_score, empty_score]] = score([["the the", "ishmael"]], ["the", "ishmael", ""])
    unseen_idf = np.log(4) + 1
    assert [common_score, unseen_score] == pytest.approx(np.array([1, unseen_idf]) / np.hypot(1, unseen_idf))
    assert empty_score == 0


def test_word_scorer_gives_zero_without_any_word():
    assert train_tfidf_scorer(split_texts, ["", ""])([[""]], ["", ""]).tolist() == [[0, 0]]


def test_ctc_letters_give_words_and_frame_spans():
    words, frames = decode_timed_words(np.array([ord(letter) for letter in "\0aal\0l\0 \0 hii\0"]))
    assert words == ["all", "hi"]
    assert frames.tolist() == [[1, 6], [10, 13]]


@pytest.mark.parametrize("count", [0, 1, 2, 9])
def test_stream_features_have_a_fixed_size(count):
    transcript = TimedTranscript(["word"] * count, np.arange(2 * count).reshape(-1, 2) / 4, seconds=5.0)
    f0_hz = np.r_[0, np.linspace(100, 140, count), 0]
    assert len(stream_features.compute_duration_features(transcript)) == 19
    assert len(stream_features.compute_f0_shape_features(f0_hz)) == 25
    assert len(stream_features.compute_f0_level_features(f0_hz)) == 9


def test_f0_shape_features_ignore_level_and_range():
    contour = np.sin(np.arange(300) / 17) + np.arange(300) / 200
    low_features = stream_features.compute_f0_shape_features(100 * np.exp(0.1 * contour))
    high_features = stream_features.compute_f0_shape_features(220 * np.exp(0.2 * contour))
    np.testing.assert_allclose(low_features, high_features, atol=1e-6)


def test_onnx_attacker_receives_wespeakers_features(example, tmp_path):
    node = helper.make_node("ReduceL2", ["feats"], ["embs"], axes=[1], keepdims=0)
    graph_input = helper.make_tensor_value_info("feats", onnx.TensorProto.FLOAT, ["B", "T", 80])
    graph_output = helper.make_tensor_value_info("embs", onnx.TensorProto.FLOAT, ["B", 80])
    graph = helper.make_graph([node], "pooling", [graph_input], [graph_output])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 14)], ir_version=8), tmp_path / "m.onnx")

    waveform = example[:60000]
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.frame_opts.window_type = "hamming"
    options.mel_opts.num_bins = 80
    filter_bank = kaldi_native_fbank.OnlineFbank(options)
    filter_bank.accept_waveform(16000, (32768 * waveform).tolist())
    frames = np.array([filter_bank.get_frame(index) for index in range(filter_bank.num_frames_ready)])

    [embedding] = OnnxSpeakerModel(tmp_path / "m.onnx").embed([waveform])
    np.testing.assert_allclose(embedding, np.linalg.norm(frames - frames.mean(0), axis=0), rtol=1e-3)


def test_invalid_onnx_file_is_refused(tmp_path):
    (tmp_path / "bad.onnx").write_text("not a model")
    with pytest.raises(WeightsError, match=r"bad\.onnx is no ONNX model"):
        OnnxSpeakerModel(tmp_path / "bad.onnx")
