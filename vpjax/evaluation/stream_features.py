"""Computes per-utterance statistics of word timing and of the F0 contour. A statistic that is undefined is NaN."""

import numpy as np

from vpjax.evaluation.wav2vec2_extractor import TimedTranscript
from vpjax.prosody.f0_transform import F0Range

_MIN_PAUSE_SECONDS = 0.25
_MAX_SHORT_WORD_CHARACTERS = 4  # including the space after it
_PERCENTILES = (5, 25, 50, 75, 95)
_F0_LAGS = (2, 5, 10, 20, 50)  # in 10 ms frames
_F0_EDGE_FRAMES = 20


def compute_duration_features(transcript: TimedTranscript) -> list[float]:
    """Returns 19 statistics of the speaking rate and the pauses in `transcript`.

    The utterance's duration is left out. In a training set of each speaker's shortest utterances, it would seem to
    identify speakers.
    """
    starts, ends = transcript.spans.T
    character_counts = np.array([len(word) + 1 for word in transcript.words])
    log_seconds_per_character = np.log((ends - starts + 0.04) / character_counts)
    log_onset_intervals = np.log(np.diff(starts) / character_counts[:-1])
    gaps = starts[1:] - ends[:-1]
    is_pause = gaps >= _MIN_PAUSE_SECONDS
    is_phrase_final = np.append(is_pause, True)[: len(transcript.words)]
    is_short = character_counts <= _MAX_SHORT_WORD_CHARACTERS
    leading_silence = starts[:1]
    trailing_silence = transcript.seconds - ends[-1:]
    return [
        _compute_mean(log_seconds_per_character[is_short]),
        _compute_mean(log_seconds_per_character[~is_short]),
        _compute_mean(log_seconds_per_character[is_phrase_final]),
        _compute_mean(log_seconds_per_character[~is_phrase_final]),
        *_compute_percentiles(log_onset_intervals[~is_pause]),
        *_compute_percentiles(gaps[~is_pause]),
        _compute_mean(np.abs(np.diff(log_seconds_per_character))),
        _compute_mean(is_pause),
        _compute_mean(np.log(gaps[is_pause])),
        _compute_mean(np.log(leading_silence + 0.1)),
        _compute_mean(np.log(trailing_silence + 0.1)),
    ]


def compute_f0_shape_features(f0_hz: np.ndarray) -> list[float]:
    """Returns 25 statistics of `f0_hz`, [frames], without its level, range and voicing, as `--keep=prosody` has it."""
    contour = np.zeros(0)
    if pitch_range := F0Range.from_contours([f0_hz]):
        voiced_frames = np.flatnonzero(f0_hz)
        z_scores = (np.log(f0_hz[voiced_frames]) - pitch_range.median) / pitch_range.std
        frames = np.arange(voiced_frames[0], voiced_frames[-1] + 1)
        contour = np.interp(frames, voiced_frames, np.clip(z_scores, -3, 3))
    deltas_by_lag = {lag: contour[lag:] - contour[:-lag] for lag in _F0_LAGS}
    sections = [*np.array_split(contour, 3), contour[:_F0_EDGE_FRAMES], contour[-_F0_EDGE_FRAMES:]]
    return [
        *_compute_percentiles(contour),
        *_compute_percentiles(deltas_by_lag[5]),
        *(_compute_mean(np.abs(deltas)) for deltas in deltas_by_lag.values()),
        *(_compute_mean(deltas > 0) for deltas in deltas_by_lag.values()),
        *(_compute_mean(section) for section in sections),
    ]


def compute_f0_level_features(f0_hz: np.ndarray) -> list[float]:
    """Returns 9 statistics of `f0_hz`, [frames], that its shape omits: level, range, jitter and voicing."""
    pitch_range = F0Range.from_contours([f0_hz])
    is_voiced = f0_hz > 0
    log_f0_deltas = np.diff(np.log(np.maximum(f0_hz, 1)))
    jitter = np.abs(log_f0_deltas[is_voiced[1:] & is_voiced[:-1]])
    return [
        pitch_range.median if pitch_range else np.nan,
        np.log(pitch_range.std) if pitch_range else np.nan,
        *np.log(np.add(_compute_percentiles(jitter), 1e-3)),
        _compute_mean(is_voiced),
        _compute_mean(np.diff(is_voiced)),
    ]


def _compute_mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def _compute_percentiles(values: np.ndarray) -> list[float]:
    return np.percentile(values, _PERCENTILES).tolist() if len(values) else [np.nan] * len(_PERCENTILES)
