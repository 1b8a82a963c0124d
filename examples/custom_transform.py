"""A whole anonymization method of your own. This one changes the speed, which hides little.

In this directory:

vpjax anonymize --config=custom_transform:SpeedChange --set=options.system.max_semitones=5 \
    --input=synthetic.flac --output=faster.wav
"""

import numpy as np
import soxr

import vpjax


class SpeedChange(vpjax.WaveformTransform):
    """Raises the pitch and the formants by `min_semitones` to `max_semitones`, as the key chooses."""

    def __init__(self, min_semitones: float = 2.0, max_semitones: float = 4.0) -> None:
        self.min_semitones = min_semitones
        self.max_semitones = max_semitones
        self.fingerprint = f"{min_semitones} to {max_semitones}"  # lets a job resume when this is passed as an object

    def transform_waveform(self, waveform: np.ndarray, rng: vpjax.KeyedRandom) -> np.ndarray:
        """Returns `waveform`, `[samples]` at 16 kHz, played faster by a factor that `rng` determines."""
        [fraction] = rng.sample_uniform(1, "semitones")
        semitones = self.min_semitones + fraction * (self.max_semitones - self.min_semitones)
        return soxr.resample(waveform, self.sample_rate * 2 ** (semitones / 12), self.sample_rate)
