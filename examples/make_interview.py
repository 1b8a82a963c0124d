"""Makes `interview.opus`, two voices on one channel, with the default system's TTS model. The people are invented.

python examples/make_interview.py
"""

from pathlib import Path

import numpy as np
import soundfile
from absl import app, flags

import vpjax

_OUTPUT = flags.DEFINE_string("output", str(Path(__file__).with_name("interview.opus")), "The file to write.")

_TURNS = (
    "Thank you for coming. Could you tell me your name?",
    "My name is Margaret Holloway, and I have worked at the Brookfield bakery for nine years.",
    "Do you work at night?",
    "Yes.",
    "And how can we reach you, Margaret?",
    "My phone number is five five five, zero one four two.",
)
_PAUSE_SECONDS = 0.4
_NOISE_AMPLITUDE = 1e-3
_PEAK_AMPLITUDE = 0.7


def main(_: list[str]) -> None:
    """Synthesizes the turns in two alternating voices, and adds a little noise."""
    rng = np.random.default_rng(0)
    tts = vpjax.TextToSpeech("kokoro")
    voices = vpjax.GaussianSampler().sample(2, rng)
    waveforms = tts.synthesize(_TURNS, voices[np.arange(len(_TURNS)) % 2])
    pause = np.zeros(round(_PAUSE_SECONDS * tts.sample_rate))
    waveform = np.concatenate([part for turn in waveforms for part in (turn, pause)])
    waveform = _PEAK_AMPLITUDE * waveform / np.abs(waveform).max() + rng.normal(0, _NOISE_AMPLITUDE, len(waveform))
    soundfile.write(_OUTPUT.value, waveform, tts.sample_rate, format="OGG", subtype="OPUS")


if __name__ == "__main__":
    app.run(main)
