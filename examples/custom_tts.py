"""A TTS model of your own. This one wraps a model that takes text and a speaker embedding.

In this directory:

vpjax anonymize --config=ims --set=synthesizer=custom_tts:TextTTS --input=synthetic.flac --output=spoken.wav
"""

from collections.abc import Sequence

import numpy as np

import vpjax


class TextTTS(vpjax.TTS):
    """Speaks each request's text with the FastSpeech 2 export `model`. It supports only `--keep=words`."""

    embedding_space = ("xvector", "ecapa")  # the same as the sampler's

    def __init__(self, model: str = "fastspeech2") -> None:
        self.model = vpjax.TextToSpeech(model)
        self.sample_rate = self.model.sample_rate

    def synthesize_speech(self, requests: Sequence[vpjax.TTSRequest]) -> list[vpjax.SynthesizedSpeech]:
        """Returns the speech of each of the `requests`, `[samples]` at `sample_rate`."""
        texts = [request.text for request in requests]
        embeddings = np.stack([request.speaker.embedding for request in requests])
        return [vpjax.SynthesizedSpeech(waveform) for waveform in self.model.synthesize(texts, embeddings)]
