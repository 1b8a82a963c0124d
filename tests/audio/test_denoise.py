"""Spectral subtraction."""

import numpy as np
import pytest

from vpjax.audio.denoise import reduce_noise
from vpjax.features.stft import DB_PER_LOG_POWER


def compute_attenuation_db(power):
    log_power = np.log(power, dtype=np.float32)
    return DB_PER_LOG_POWER * (log_power - reduce_noise(log_power, 10))


@pytest.mark.parametrize("seed", range(5))
def test_noise_is_attenuated_and_speech_is_kept_at_any_level(seed):
    rng = np.random.default_rng(seed)
    power = rng.gamma(4, size=(300, 80)) * 10 ** rng.uniform(-12, 12)
    power[100:200, 10:40] *= 1e4

    attenuation_db = compute_attenuation_db(power)

    assert np.median(attenuation_db[:90]) == pytest.approx(10, abs=0.01)
    assert attenuation_db.max() == pytest.approx(10, abs=0.01)
    assert attenuation_db[100:200, 10:40].max() < 0.1


@pytest.mark.parametrize("frame_count", [1, 200])
def test_sustained_sound_is_not_attenuated(frame_count):
    power = np.tile(np.geomspace(1, 1e-6, 80), (frame_count, 1))

    assert compute_attenuation_db(power).max() < 0.1
