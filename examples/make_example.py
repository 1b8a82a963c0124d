"""Makes `synthetic.flac` with the default system's TTS model. No person speaks in it.

python examples/make_example.py
"""

from pathlib import Path

import soundfile
import soxr
from absl import app, flags

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.config.system import HubWeights
from vpjax.pseudo_speakers.gaussian import GaussianSampler
from vpjax.pseudo_speakers.key import Key
from vpjax.pseudo_speakers.types import KeyedRandom
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text.english_g2p import phonemize_english
from vpjax.tts.kokoro import KokoroTTS
from vpjax.tts.types import TTSRequest

_OUTPUT = flags.DEFINE_string("output", str(Path(__file__).with_name("synthetic.flac")), "The file to write.")

_PHRASES = ("nobody recorded this sentence", "because a computer made it to show how the program works")
_PEAK_AMPLITUDE = 0.7


def main(_: list[str]) -> None:
    """Synthesizes the sentence, and writes it at 16 kHz."""
    tts = KokoroTTS(HubWeights.from_name("kokoro"), InferenceRuntime("float32"))
    speaker = GaussianSampler().sample_speaker(KeyedRandom(Key(b"example"), ("example",)))
    phones = ", ".join(" ".join(phonemize_english(phrase.split())) for phrase in _PHRASES) + "."
    [speech] = tts.synthesize_speech([TTSRequest(phones, speaker)])
    waveform = soxr.resample(speech.waveform, tts.sample_rate, SAMPLE_RATE)
    soundfile.write(_OUTPUT.value, _PEAK_AMPLITUDE * waveform / abs(waveform).max(), SAMPLE_RATE)


if __name__ == "__main__":
    app.run(main)
