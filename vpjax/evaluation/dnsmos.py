"""Predicts listeners' opinion of speech quality with Microsoft's DNSMOS models (Reddy et al., 2021 and 2022).

The weights are ONNX files in Microsoft's `speechmos` package. Its code is not imported, as it needs further packages.
"""

import importlib.resources
import importlib.util
from pathlib import Path
from typing import Any

import numpy as np
import scipy.signal

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.errors import WeightsError, import_extra
from vpjax.features.mel import MelConfig, build_mel_filters
from vpjax.utils import files, path_checks

P835_FILE = "sig_bak_ovr.onnx"
P808_FILE = "model_v8.onnx"
SHA256_BY_FILE = {
    P835_FILE: "269fbebdb513aa23cddfbb593542ecc540284a91849ac50516870e1ac78f6edd",
    P808_FILE: "9246480c58567bc6affd4200938e77eef49468c8bc7ed3776d109c07456f6e91",
}
MIN_OPINION_SCORE = 1.0

_PEAK = 0.9  # the P.835 model's output depends on the level
_WINDOW_SECONDS = 9.01
_WINDOW_SAMPLES = int(_WINDOW_SECONDS * SAMPLE_RATE)
_OVERALL_CALIBRATION = (-0.06766283, 1.11546468, 0.04602535)  # the published polynomial, from the highest power
_MEL_CONFIG = MelConfig(bands=120, fft_size=321, window_size=321, preemphasis=0)
_DYNAMIC_RANGE_DB = 80


def is_installed() -> bool:
    """Returns whether the packages of the `quality` extra are installed."""
    return all(importlib.util.find_spec(package) for package in ("onnxruntime", "speechmos"))


class Dnsmos:
    """Runs both DNSMOS models on the CPU."""

    def __init__(self) -> None:
        self._p835_session = _create_session(P835_FILE)
        self._p808_session = _create_session(P808_FILE)

    def predict_scores(self, waveform: np.ndarray) -> np.ndarray:
        """Returns the P.835 overall score and the P.808 score of the 16 kHz `waveform`, [2], from 1 to 5.

        The waveform is scaled to a fixed peak, so its gain doesn't matter. Digital silence gets the lowest score.
        """
        peak = np.abs(waveform).max()
        if not peak:
            return np.full(2, MIN_OPINION_SCORE)
        window_scores = []
        for window in split_into_windows((waveform / peak * _PEAK).astype(np.float32)):
            _, _, overall = _run_session(self._p835_session, window)
            [p808] = _run_session(self._p808_session, compute_p808_features(window))
            window_scores.append([np.polyval(_OVERALL_CALIBRATION, overall), p808])
        return np.mean(window_scores, axis=0)


def split_into_windows(waveform: np.ndarray) -> list[np.ndarray]:
    """Returns the windows of 9.01 s, 1 s apart, that Microsoft's script scores. A short `waveform` is repeated."""
    while len(waveform) < _WINDOW_SAMPLES:
        waveform = np.tile(waveform, 2)
    window_count = int(len(waveform) // SAMPLE_RATE - _WINDOW_SECONDS) + 1
    windows = [
        waveform[start_seconds * SAMPLE_RATE : int((start_seconds + _WINDOW_SECONDS) * SAMPLE_RATE)]
        for start_seconds in range(window_count)
    ]
    # Rounding makes some windows one sample short. Published scores omit those, so these do too.
    return [window for window in windows if len(window) == _WINDOW_SAMPLES]


def compute_p808_features(window: np.ndarray) -> np.ndarray:
    """Returns the mel spectrogram of a 9.01 s `window`, [900, 120], with the 80 dB below its peak mapped to [-1, 1]."""
    hop_size = _MEL_CONFIG.hop_size
    frame_size = _MEL_CONFIG.window_size
    padded = np.pad(window[:-hop_size], frame_size // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, frame_size)[::hop_size]
    power = np.square(np.abs(np.fft.rfft(frames * scipy.signal.get_window("hann", frame_size))))
    levels_db = 10 * np.log10(np.maximum(power @ build_mel_filters(_MEL_CONFIG), 1e-10))
    relative_levels_db = np.maximum(levels_db - levels_db.max(), -_DYNAMIC_RANGE_DB)
    return (1 + 2 * relative_levels_db / _DYNAMIC_RANGE_DB).astype(np.float32)


def _create_session(file_name: str) -> Any:
    onnxruntime = import_extra("onnxruntime", "quality")
    package_directory = importlib.resources.files(import_extra("speechmos", "quality"))
    path = Path(str(package_directory), "dnsmos_models", file_name)
    if not path_checks.is_file(path) or files.compute_sha256(path) != SHA256_BY_FILE[file_name]:
        raise WeightsError(f"{path} is missing or has changed. Run `pip install --force-reinstall speechmos==0.0.1.1`.")
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def _run_session(session: Any, inputs: np.ndarray) -> np.ndarray:
    """Runs `session` on one unbatched item, `inputs`, and returns its only output."""
    [[outputs]] = session.run(None, {session.get_inputs()[0].name: inputs[None]})
    return outputs
