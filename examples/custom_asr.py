"""An ASR model of your own. This toy suits short recordings of one known prompt.

In this directory:

vpjax anonymize --config=ims --set=recognizer=custom_asr:PromptASR --set='options.recognizer.prompt=hello world' \
    --input=synthetic.flac --output=hello.wav
"""

from collections.abc import Sequence

import numpy as np

import vpjax

SAMPLE_RATE = 16000


class PromptASR(vpjax.ASR):
    """Spreads the words of `prompt` evenly over each waveform."""

    def __init__(self, prompt: str) -> None:
        self.texts = prompt.split()

    def transcribe_waveforms(self, waveforms: Sequence[np.ndarray]) -> list[vpjax.Transcript]:
        """Returns the timed words of each of the `waveforms`, which are `[samples]` at 16 kHz."""
        transcripts = []
        for waveform in waveforms:
            word_seconds = len(waveform) / SAMPLE_RATE / len(self.texts)
            words = [
                vpjax.Word(text, start=index * word_seconds, end=(index + 1) * word_seconds, confidence=1.0)
                for index, text in enumerate(self.texts)
            ]
            transcripts.append(vpjax.Transcript.from_words(words))
        return transcripts
