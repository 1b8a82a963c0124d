"""A key must give the output names and pseudo-speakers that it gave in release 0.1.0.

Every expected value here came from that release. `docs/formats.md` specifies the derivation.
"""

import hmac
import json
import re
from pathlib import Path

import compatibility_inputs as inputs
import compatibility_samplers as samplers
import numpy as np
import pytest
import soundfile

import vpjax

pytestmark = pytest.mark.filterwarnings("ignore::vpjax.WeakSystem")

KEY_FILE = inputs.FIXTURE_DIRECTORY / "key"
# The first label of the draw that each pseudo-speaker of a system begins with, and its number of candidates.
FIRST_DRAWS = {"cascade": ("sex", 8), "lookup": ("rows", 4)}


@pytest.fixture
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def speech():
    return soundfile.read(inputs.FIXTURE_DIRECTORY / "speech.flac", dtype="float32")[0]


@pytest.mark.parametrize(
    ("input_path", "level", "scope", "name", "expected"),
    [
        ("interviews", "utterance", None, "ann/0.wav", "db12d414fd9ffe20b4e1.wav"),
        ("interviews", "speaker", None, "ann/0.wav", "db12d414fd9ffe20b4e1.wav"),
        ("interviews/ann/0.wav", "utterance", None, "0.wav", "25ad3698c5c84273e200.wav"),
        ("calls", "utterance", None, "ann-0", "wav/f048e93e1bbf035b531d.wav"),
        ("calls", "speaker", None, "ann-0", "wav/d6b3e10f9e2e17c8d227-f048e93e1bbf035b531d.wav"),
        ("calls", "speaker", "study", "bob-1", "wav/2b5a34c9562ff5b991b6-420a391289e01c67d79f.wav"),
    ],
)
def test_output_name(working_directory, fake_pipeline, input_path, level, scope, name, expected):
    inputs.write_speaker_directories(Path("interviews"))
    inputs.write_kaldi_directory(Path("calls"))
    report = vpjax.Anonymizer("mcadams", level=level, key_file=KEY_FILE).files(input_path, "output", scope=scope)
    assert {row.name: row.output for row in report.rows}[name] == expected


@pytest.mark.parametrize("name", ["caf\u00e9.wav", "cafe\u0301.wav"], ids=["NFC", "NFD"])
def test_output_name_is_the_same_in_both_unicode_forms(working_directory, fake_pipeline, name):
    inputs.write_utterance(Path("accents", name), 16000, 0)
    [row] = vpjax.Anonymizer("mcadams", key_file=KEY_FILE).files("accents", "output").rows
    assert row.output == "5ec2dab4a7406f1e5a65.wav"


@pytest.mark.parametrize(("level", "coefficient"), [("utterance", 0.7081676400732249), ("speaker", 0.8634869934525341)])
def test_mcadams_coefficient(speech, level, coefficient):
    labels = {"scope": "scope", "name": "clip", "speaker": "ann"}
    keyed = vpjax.Anonymizer("mcadams", level=level, key_file=KEY_FILE)
    fixed = vpjax.Anonymizer("mcadams", level=level, overrides=[f"coefficients={[coefficient, coefficient]}"])
    np.testing.assert_array_equal(keyed(speech[:16000], 16000, **labels), fixed(speech[:16000], 16000, **labels))


def test_gaussian_style_vectors():
    first, second = map(samplers.summarize_vector, samplers.sample_style_vectors())
    assert first == pytest.approx([-0.32345, -0.21218, -0.12075, 3.1814], abs=1e-4)
    assert second == pytest.approx([-0.16872, -0.11202, 0.12926, 2.6263], abs=1e-4)


@pytest.mark.parametrize(
    ("config", "overrides", "expected"),
    [
        ("pool", ["pool.proximity=dense"], [-0.823, 0.23018, -0.59283, 21.069]),
        ("pool", ["pool.proximity=sparse"], [-0.16321, -0.78339, -1.3616, 17.858]),
        ("pool", ["pool.proximity=near"], [-0.43965, -0.25143, -0.45105, 13.954]),
        ("pool", ["pool.proximity=far"], [-0.17363, -0.86229, -0.13597, 13.309]),
        ("pool", ["pool.proximity=random"], [-0.39849, -0.67141, -0.43573, 12.708]),
        ("pool", ["pool={proximity: random, gender: same}"], [-0.96987, -0.26188, 0.46875, 14.19]),
        ("pool", ["pool={proximity: random, gender: opposite}"], [-0.39849, -0.67141, -0.43573, 12.708]),
        ("pool", ["pool={proximity: random, gender: any}"], [-0.6857, -0.49615, 0.03138, 10.287]),
        ("pool", ["pool={proximity: far, distance: cosine}"], [-0.2634, -0.78311, 0.06153, 13.346]),
        ("asr_embedding", [], [0.49838, -0.27405, -0.83765, 4.7658]),
        ("noise", [], [0.62291, 0.43545, 0.31909, 25.499]),
        ("noise", ["noise.gradient_steps=3"], [0.83728, -0.73863, 0.74523, 25.245]),
        ("lookup", [], [0.043204, -0.048798, 0.019333, 0.76761]),
        ("ims", [], [-1.5083, -1.6235, 0.56301, 23.423]),
    ],
    ids=str,
)
def test_speaker_vector(config, overrides, expected):
    vector = samplers.sample_speaker_vector(config, overrides)
    assert samplers.summarize_vector(vector) == pytest.approx(expected, rel=1e-3, abs=1e-4)


@pytest.mark.slow
@pytest.mark.weights
@pytest.mark.parametrize("level", ["utterance", "speaker"], scope="class")
@pytest.mark.parametrize("config", FIRST_DRAWS, scope="class")
class TestPseudoSpeakerLabels:
    """Runs whole systems, and records the labels that reach `hmac.digest`."""

    @pytest.fixture(scope="class")
    @classmethod
    def anonymizer(cls, config, level):
        return vpjax.Anonymizer(config, level=level, key_file=KEY_FILE)

    @pytest.fixture
    def record_labels(self, working_directory, monkeypatch, anonymizer, config):
        """Returns a function that anonymizes `calls/ann/call.wav`, and returns the labels of each pseudo-speaker."""
        messages = []
        compute_digest = hmac.digest

        def record_message(key, message, digest):
            messages.append(json.loads(message))
            return compute_digest(key, message, digest)

        def record(samples, rttm=None):
            Path("calls/ann").mkdir(parents=True)
            soundfile.write("calls/ann/call.wav", samples, 16000)
            with monkeypatch.context() as patch:
                patch.setattr(hmac, "digest", record_message)
                assert not anonymizer.files("calls", "output", rttm=rttm).failed
            return {tuple(labels) for purpose, *labels in messages if purpose == FIRST_DRAWS[config][0]}

        return record

    def test_single_speaker(self, record_labels, speech, level):
        assert record_labels(speech[:36000]) == {get_recording_labels(level)}

    def test_two_channels(self, record_labels, speech, config, level):
        samples = np.zeros((len(speech), 2), np.float32)
        samples[:36000, 0] = speech[:36000]
        samples[36000:, 1] = speech[36000:]
        labels = get_recording_labels(level)
        expected = {(*labels, "channel", "0")} | list_candidate_labels(config, (*labels, "channel", "1"))
        assert record_labels(samples) == expected

    def test_two_rttm_speakers(self, record_labels, speech, config, level):
        Path("call.rttm").write_text(
            "SPEAKER call 1 0 2.25 <NA> <NA> zoe <NA> <NA>\nSPEAKER call 1 2.25 3.4 <NA> <NA> max <NA> <NA>\n"
        )
        if level == "speaker":
            expected = {("calls", "speaker", "max"), ("calls", "speaker", "zoe")}
        else:
            labels = get_recording_labels(level)
            expected = {(*labels, "speaker", "max")} | list_candidate_labels(config, (*labels, "speaker", "zoe"))
        assert record_labels(speech, "call.rttm") == expected


def get_recording_labels(level):
    return ("calls", "speaker", "ann") if level == "speaker" else ("calls", "utterance", "ann/call.wav")


def list_candidate_labels(config, labels):
    _, candidate_count = FIRST_DRAWS[config]
    return {(*labels, "candidate", str(index)) for index in range(candidate_count)}


def test_code_in_the_format_specification_gives_the_released_values():
    page = (Path(__file__).parents[2] / "docs" / "formats.md").read_text("utf-8")
    [code] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    namespace = {}
    exec(f"import hashlib, hmac, json, numpy, unicodedata\n{code}", namespace)
    secret = bytes(range(32))
    assert namespace["compute_token"](secret, ["utterance name", "interviews", "ann/0.wav"]) == "db12d414fd9ffe20b4e1"
    [fraction] = namespace["sample_uniform"](secret, ["mcadams", "scope", "utterance", "clip"], 1)
    assert 0.5 + 0.4 * fraction == pytest.approx(0.7081676400732249)
