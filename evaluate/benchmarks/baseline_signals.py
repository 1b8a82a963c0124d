"""The usual implementations of F0 tracking and of the McAdams transform, for one 16 kHz waveform."""

import librosa
import numpy as np
import parselmouth
import scipy.signal

_SAMPLE_RATE = 16000
_HOP_SIZE = 160
_LPC_FRAME_SIZE = 320
_LPC_ORDER = 20
_EPSILON = 1.19e-7


def track_praat_f0(waveform: np.ndarray) -> np.ndarray:
    """Returns Praat's F0 in Hz for every 10 ms of `waveform`."""
    pitch = parselmouth.Sound(waveform.astype(float), _SAMPLE_RATE).to_pitch(0.01, 60, 500)
    return pitch.selected_array["frequency"]


def track_yin_f0(waveform: np.ndarray) -> np.ndarray:
    """Returns librosa's YIN F0 in Hz for every 10 ms of `waveform`."""
    return librosa.yin(waveform, fmin=60, fmax=500, sr=_SAMPLE_RATE, frame_length=640, hop_length=_HOP_SIZE)


def apply_mcadams(waveform: np.ndarray, coefficient: float = 0.7) -> np.ndarray:
    """Raises the angle of each LPC pole of `waveform` to the power `coefficient`, frame by frame in float64."""
    hann_window = np.hanning(_LPC_FRAME_SIZE)
    window = np.sqrt(hann_window * _HOP_SIZE / hann_window.sum())
    output = np.zeros(len(waveform))
    for start in range(0, len(waveform) - _LPC_FRAME_SIZE + 1, _HOP_SIZE):
        span = slice(start, start + _LPC_FRAME_SIZE)
        frame = (waveform[span] + _EPSILON) * window
        polynomial = librosa.lpc(frame + _EPSILON, order=_LPC_ORDER)
        poles = np.roots(polynomial)
        warped_angles = np.sign(poles.imag) * np.abs(np.angle(poles)) ** coefficient
        warped_poles = np.where(poles.imag == 0, poles, np.abs(poles) * np.exp(1j * warped_angles))
        output[span] += window * scipy.signal.lfilter(polynomial, np.poly(warped_poles).real, frame)
    return output / np.abs(output).max()
