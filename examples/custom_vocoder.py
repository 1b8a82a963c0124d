"""A vocoder of your own. This one needs no training, and whispers.

In this directory:

vpjax anonymize --config=ims --set=vocoder=custom_vocoder:NoiseVocoder --input=synthetic.flac --output=whispered.wav
"""

from collections.abc import Iterable

import numpy as np
import scipy.signal

import vpjax

HOP_SIZE = 160  # 10 ms
# The centres of the 80 bands on Slaney's mel scale, which is linear up to 1 kHz (mel 15) and logarithmic above.
BAND_MELS = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 82)[1:-1]
BAND_HZ = np.where(BAND_MELS < 15, 1000 * BAND_MELS / 15, 1000 * 6.4 ** ((BAND_MELS - 15) / 27))


class NoiseVocoder(vpjax.VocoderBackend):
    """Filters white noise with each frame's mel spectrum, and ignores F0."""

    rate = 16000

    def render(self, utterances: Iterable[vpjax.Frames]) -> list[np.ndarray]:
        """Returns a waveform of `T * 160` samples for each of the `utterances`, whose `mel` is `[T, 80]`."""
        return [self._render_utterance(frames.mel) for frames in utterances]

    def _render_utterance(self, log_mel: np.ndarray) -> np.ndarray:
        stft = scipy.signal.ShortTimeFFT.from_window("hann", self.rate, 2 * HOP_SIZE, HOP_SIZE)
        sample_count = len(log_mel) * HOP_SIZE
        spectrum = stft.stft(np.random.default_rng(0).standard_normal(sample_count))
        for index in range(spectrum.shape[1]):
            log_power = np.interp(stft.f, BAND_HZ, log_mel[min(index, len(log_mel) - 1)])
            spectrum[:, index] *= np.exp(log_power / 2)
        waveform = stft.istft(spectrum, k1=sample_count)
        return 0.5 * waveform / np.abs(waveform).max()
