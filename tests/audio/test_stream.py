"""Block-wise processing of audio."""

import numpy as np
import soxr

from vpjax.audio.stream import AudioStream


def test_resampling_in_blocks_equals_one_call():
    samples = np.random.default_rng(0).normal(size=(200_000, 2)).astype(np.float32)

    resampled = AudioStream.from_array(samples, 44100).resample(16000).to_array()

    np.testing.assert_allclose(resampled, soxr.resample(samples, 44100, 16000), atol=1e-5)
