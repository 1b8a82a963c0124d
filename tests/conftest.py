"""Fixtures that several test directories use."""

import pytest
import storage_emulator
import tiny_models
from helpers import EXAMPLE, KeyedNoise, build_recording, read_samples

import vpjax
from vpjax.asr.alignment import WordAligner
from vpjax.asr.long_form import LongFormTranscriber
from vpjax.asr.parakeet import ParakeetASR
from vpjax.config.system import HubWeights
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text.english_g2p import EnglishG2P


@pytest.fixture(scope="session", autouse=True)
def state_home(tmp_path_factory):
    """Keeps the tests' private directories out of the user's state directory, also in subprocesses."""
    path = tmp_path_factory.mktemp("state")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("XDG_STATE_HOME", str(path))
        yield path


@pytest.fixture(scope="session")
def emulator():
    """The running Cloud Storage emulator."""
    with storage_emulator.run_emulator() as running_emulator:
        yield running_emulator


@pytest.fixture
def bucket(emulator):
    """The `gs://` URL of a new, empty bucket in the emulator."""
    return emulator.create_bucket()


@pytest.fixture
def fake_pipeline(monkeypatch):
    """Replaces every `Anonymizer`'s system with a fake that outputs keyed noise, and recognizes fixed words."""
    system = KeyedNoise()
    monkeypatch.setattr(vpjax.Anonymizer, "_system", system)
    monkeypatch.setattr(vpjax.Anonymizer, "_transcriber", system.transcribe)
    return system


@pytest.fixture(scope="session")
def example():
    """The 16 kHz waveform of the bundled example."""
    return read_samples(EXAMPLE)


@pytest.fixture(scope="session")
def key_file(tmp_path_factory):
    """A file with a fixed key."""
    path = tmp_path_factory.mktemp("key") / "key"
    path.write_text(f"vpjax-key-v1 {'5a' * 32}\n")
    return path


@pytest.fixture(scope="session")
def anonymizers(key_file):
    """The real system at each `keep`, loaded when first used."""
    return {keep: vpjax.Anonymizer(keep=keep, key_file=key_file) for keep in ("words", "timing", "prosody")}


@pytest.fixture(scope="session")
def default_asr():
    """The default system's ASR model."""
    return ParakeetASR(HubWeights.from_name("parakeet"), InferenceRuntime())


@pytest.fixture(scope="session")
def transcribe_channels(default_asr):
    """A function that transcribes a 16 kHz waveform as the default system does, and returns each channel's words."""
    runtime = InferenceRuntime()
    aligner = WordAligner(EnglishG2P(), runtime, with_f0=False)
    transcriber = LongFormTranscriber(default_asr, aligner, runtime.prefetch_seconds)

    def transcribe(samples):
        [transcript] = transcriber.transcribe_recordings([build_recording(samples)])
        return transcript.channel_words

    return transcribe


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    """A data directory with the tiny prepared corpus."""
    return tiny_models.prepare_corpus(tmp_path_factory.mktemp("tiny"))
