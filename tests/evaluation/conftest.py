"""Provides fakes for the tests of an evaluation's logic, which then need no download and compile no network."""

import challenge_fixtures
import numpy as np
import pytest
from helpers import KeyedNoise

import vpjax
from vpjax.evaluation import dnsmos, report, sentence_extractor, wav2vec2_extractor

FAST_OVERRIDES = [
    "protocol.attackers={pretrained: ['challenge_fixtures:SpectrumAttacker'], trained: []}",
    "protocol.pitch_extractor=praat",
]


class FakeWav2Vec2:
    """Recognizes `text` in any waveform, even in silence, and returns the waveform's spectrum as each layer."""

    def __init__(self, *_):
        self.text = "nobody recorded this"

    def summarize_waveforms(self, waveforms):
        letters = np.array([ord(letter) for letter in "\0".join(self.text)], np.uint16)
        spectra = [challenge_fixtures.compute_log_spectrum(waveform, band_count=16) for waveform in waveforms]
        return [(letters, np.tile(spectrum, (13, 2, 48))) for spectrum in spectra]

    def transcribe(self, waveforms):
        return [self.text] * len(waveforms)


class FakeSentenceEncoder:
    """Embeds a text's letter counts, and records the `texts` that it was given."""

    def __init__(self):
        self.texts = []

    def embed_texts(self, texts):
        self.texts += texts
        return np.array([[text.count(letter) for letter in "abcde"] for text in texts], np.float32)


class RefusingSystem(KeyedNoise):
    """Stands in for a built-in system, and refuses the utterances in `refused_ids`."""

    def __init__(self):
        super().__init__()
        self.refused_ids = set()

    def __call__(self, recordings, key):
        for recording in recordings:
            [result] = super().__call__([recording], key)
            yield vpjax.AudioError("it is gibberish") if recording.name in self.refused_ids else result


@pytest.fixture(autouse=True)
def skip_report_images(request, monkeypatch):
    """Skips the plots, which take most of a small evaluation's time, unless a test uses `report_images`."""
    if "report_images" not in request.fixturenames:
        monkeypatch.setattr(report, "_render_images", lambda *_: [])


@pytest.fixture(scope="module", autouse=True)
def hide_quality_extra():
    """Skips DNSMOS, which takes a second for each utterance."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(dnsmos, "is_installed", lambda: False)
        yield


@pytest.fixture
def report_images():
    """Makes the report draw its plots."""


@pytest.fixture
def fake_sentence_encoder(monkeypatch):
    encoder = FakeSentenceEncoder()
    monkeypatch.setattr(sentence_extractor, "SentenceEncoder", lambda *_: encoder)
    return encoder


@pytest.fixture
def fake_wav2vec2(monkeypatch, fake_sentence_encoder):
    model = FakeWav2Vec2()
    monkeypatch.setattr(wav2vec2_extractor, "Wav2Vec2Model", lambda *_: model)
    return model


@pytest.fixture
def fake_system(monkeypatch):
    system = RefusingSystem()
    monkeypatch.setattr(vpjax.Anonymizer, "_system", system)
    return system


@pytest.fixture
def data_prefix(tmp_path):
    return challenge_fixtures.write_data_directory(tmp_path / "data")


@pytest.fixture
def workdir(tmp_path):
    return tmp_path / "work"


@pytest.fixture
def evaluate_with_fakes(data_prefix, workdir, fake_wav2vec2, fake_system):
    """Calls `vpjax.evaluate`, by default on `data_prefix` and `fake_system`, with `SpectrumAttacker` alone."""

    def evaluate(data=data_prefix, overrides=(), **options):
        if "anonymized" not in options:
            options.setdefault("config", "mcadams")
        options.setdefault("workdir", workdir)
        return vpjax.evaluate(data, overrides=[*FAST_OVERRIDES, *overrides], **options)

    return evaluate
