"""Decides a recording's status, from how much of its sound the output preserves."""

import dataclasses
import statistics
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from vpjax.asr.types import ConfidenceThresholds, Word
from vpjax.audio.windows import AUDIBLE_DB, LEVEL_BLOCKS_PER_SECOND
from vpjax.data.recording import Recording
from vpjax.diarization.activity import SpeechActivity
from vpjax.diarization.labeling import find_overlaps, has_reached_speaker_limit
from vpjax.diarization.types import SpeakerTrack
from vpjax.errors import AudioError
from vpjax.pipeline.types import QualityReport

# `muted_seconds` counts sound within this range of the words' level, and at least this far from any word.
_MUTED_RANGE_DB = 10.0
_MUTED_MARGIN_SECONDS = 0.4
_MAX_MUTED_SECONDS = 1.5
_MAX_MUTED_FRACTION = 0.25

_MIN_REJECTION_WORDS = 8
_MEAN_CONFIDENCE_WORDS = 30

# A short passage is reported if its lost seconds within one window reach the limit. Loud sound without a word counts
# in full, and a word counts by its confidence, between the two `passage` thresholds.
_PASSAGE_WINDOW_BLOCKS = 15
_PASSAGE_RANGE_DB = 15.0
_MAX_LOST_SECONDS = 0.8
_MAX_WORDLESS_SECONDS = 0.4
_WORD_MARGIN_SECONDS = 0.05
_MAX_LISTED_PASSAGES = 20
_SOUND_GAP_BLOCKS = 7

Interval = tuple[float, float]  # start and end, in seconds


def assess_quality(
    tracks: Sequence[SpeakerTrack], levels_db: np.ndarray, seconds: float, thresholds: ConfidenceThresholds
) -> QualityReport:
    """Returns the status of a recording in a cascade, whose output holds only the recognized words.

    Args:
        tracks: The words of each speaker.
        levels_db: The recording's level in each tenth of a second, `[blocks, channels]`.
        seconds: Its duration.
        thresholds: How to read the words' confidences.

    Raises:
        AudioError: The output would be unintelligible throughout.
    """
    words = [word for track in tracks for word in track.words]
    if not words:
        audible_seconds = _count_seconds(levels_db.max(axis=1) > AUDIBLE_DB)
        if audible_seconds:
            cause = "it has sound but no English words; the output is silent"
            return QualityReport("doubtful", seconds, None, audible_seconds, cause)
        return QualityReport("silent", seconds, None, 0.0, "it has no speech")

    confidence = float(np.mean([word.confidence for word in words]))
    if len(words) >= _MIN_REJECTION_WORDS and confidence < thresholds.unintelligible:
        raise AudioError(f"it is not English that the recognizer can follow (confidence {confidence:.2f})")

    relative_levels_db = _compute_relative_levels(tracks, levels_db)
    is_loud = relative_levels_db > -_MUTED_RANGE_DB
    muted_seconds = _count_seconds(is_loud & ~_mask_words(words, len(is_loud), _MUTED_MARGIN_SECONDS))
    passages = _find_lost_passages(words, relative_levels_db > -_PASSAGE_RANGE_DB, thresholds)
    for track in tracks:
        passages += _find_uncertain_passages(track.words, thresholds.doubtful)

    cause = ""
    if passages:
        cause = (
            f"the recognizer could not follow {_format_intervals(passages, seconds)}, where words may be wrong or "
            "missing; it follows only clear English"
        )
    elif muted_seconds > max(_MAX_MUTED_SECONDS, _MAX_MUTED_FRACTION * _count_seconds(is_loud)):
        cause = f"{muted_seconds:.0f} s of loud sound held no English words, and became silence"
    return QualityReport("doubtful" if cause else "ok", seconds, confidence, muted_seconds, cause)


def add_turn_warnings(quality: QualityReport, recording: Recording) -> QualityReport:
    """Returns `quality`, made doubtful if the turns of `recording` show lost words or speakers."""
    causes = []
    if overlaps := find_overlaps(recording.turns):
        intervals = _format_intervals(overlaps, quality.seconds)
        causes.append(f"people speak at once on one channel in {intervals}, where one's words may be lost")
    if has_reached_speaker_limit(recording):
        causes.append(
            f"the diarizer found {recording.max_speakers} people on one channel and can't tell more apart, "
            "so some may share a voice"
        )
    if not causes:
        return quality
    return dataclasses.replace(quality, status="doubtful", cause="; ".join(filter(None, [quality.cause, *causes])))


def find_wordless_intervals(tracks: Sequence[SpeakerTrack], levels_db: np.ndarray) -> list[Interval]:
    """Returns the loud sounds, from 0.4 s long, that hold no word of `tracks`, given `[blocks, channels]` levels."""
    words = [word for track in tracks for word in track.words]
    if words:
        is_loud = _compute_relative_levels(tracks, levels_db) > -_MUTED_RANGE_DB
    else:
        is_loud = levels_db.max(axis=1) > AUDIBLE_DB
    has_word = _mask_words(words, len(is_loud), _WORD_MARGIN_SECONDS)
    is_wordless = is_loud & ~has_word
    if is_wordless.sum() < _MAX_WORDLESS_SECONDS * LEVEL_BLOCKS_PER_SECOND:
        return []
    # Sounds with short gaps between them, as in laughter, count as one.
    region_labels, _ = ndimage.label(ndimage.maximum_filter1d(is_wordless, _SOUND_GAP_BLOCKS) & ~has_word)
    intervals = []
    for [region] in ndimage.find_objects(region_labels):
        block_indices = region.start + np.flatnonzero(is_wordless[region])
        if len(block_indices) >= _MAX_WORDLESS_SECONDS * LEVEL_BLOCKS_PER_SECOND:
            intervals.append(_convert_to_interval(block_indices))
    return intervals


def assess_speech_activity(activity: SpeechActivity) -> QualityReport:
    """Returns the status of a recording in a voice converter, which mutes the sound outside `activity`."""
    muted_seconds = activity.muted_seconds
    if muted_seconds > (_MAX_MUTED_SECONDS if activity.tracks else 0):
        cause = f"{muted_seconds:.1f} s of sound were too steady or too short for speech, and became silence"
        return QualityReport("doubtful", activity.seconds, None, muted_seconds, cause)
    if not activity.tracks:
        return QualityReport("silent", activity.seconds, None, muted_seconds, "it has no speech")
    return QualityReport("ok", activity.seconds, None, muted_seconds)


def _convert_to_interval(block_indices: np.ndarray) -> Interval:
    return float(block_indices[0] / LEVEL_BLOCKS_PER_SECOND), float((block_indices[-1] + 1) / LEVEL_BLOCKS_PER_SECOND)


def _count_seconds(block_mask: np.ndarray) -> float:
    return float(block_mask.sum() / LEVEL_BLOCKS_PER_SECOND)


def _compute_relative_levels(tracks: Sequence[SpeakerTrack], levels_db: np.ndarray) -> np.ndarray:
    """Returns each block's highest level in dB relative to the words on its channel, as the sides of a call differ."""
    all_word_levels = [word.level_db for track in tracks for word in track.words]
    speech_levels_db = []
    for channel in range(levels_db.shape[1]):
        word_levels = [word.level_db for track in tracks if channel in track.channels for word in track.words]
        speech_levels_db.append(statistics.median(word_levels or all_word_levels))
    return (levels_db - speech_levels_db).max(axis=1)


def _list_blocks(words: Sequence[Word], margin_seconds: float) -> list[slice]:
    """Returns the level blocks of each of the `words`, with `margin_seconds` on each side."""
    rate = LEVEL_BLOCKS_PER_SECOND
    return [
        slice(int(max(word.start - margin_seconds, 0) * rate), int((word.end + margin_seconds) * rate) + 1)
        for word in words
    ]


def _mask_words(words: Sequence[Word], block_count: int, margin_seconds: float) -> np.ndarray:
    has_word = np.zeros(block_count, bool)
    for blocks in _list_blocks(words, margin_seconds):
        has_word[blocks] = True
    return has_word


def _find_lost_passages(words: Sequence[Word], is_loud: np.ndarray, thresholds: ConfidenceThresholds) -> list[Interval]:
    """Returns the passages, from 0.4 s long, whose loud sound gave no words or only uncertain ones."""
    is_wordless = is_loud & ~_mask_words(words, len(is_loud), _WORD_MARGIN_SECONDS)
    loss = is_wordless.astype(float)
    uncertain_words = [word for word in words if word.confidence <= thresholds.passage[1]]
    word_losses = np.interp([word.confidence for word in uncertain_words], thresholds.passage, [1, 0])
    for blocks, word_loss in zip(_list_blocks(uncertain_words, 0), word_losses, strict=True):
        loss[blocks] = np.maximum(loss[blocks], word_loss * is_loud[blocks])
    if loss.sum() < min(_MAX_LOST_SECONDS, _MAX_WORDLESS_SECONDS) * LEVEL_BLOCKS_PER_SECOND:
        return []

    window = np.ones(_PASSAGE_WINDOW_BLOCKS)
    lost_blocks = ndimage.convolve1d(loss, window, mode="constant")
    is_center = lost_blocks >= _MAX_LOST_SECONDS * LEVEL_BLOCKS_PER_SECOND
    wordless_blocks = ndimage.convolve1d(is_wordless.astype(float), window, mode="constant")
    is_center |= wordless_blocks >= _MAX_WORDLESS_SECONDS * LEVEL_BLOCKS_PER_SECOND
    region_labels, _ = ndimage.label(ndimage.maximum_filter1d(is_center, _PASSAGE_WINDOW_BLOCKS))

    passages = []
    for [region] in ndimage.find_objects(region_labels) if is_center.any() else []:
        passages.append(_convert_to_interval(region.start + np.flatnonzero(loss[region])))
    return passages


def _find_uncertain_passages(words: Sequence[Word], min_confidence: float) -> list[Interval]:
    """Returns each run of one speaker's `words` with a low mean confidence, whatever its level."""
    run_length = min(_MEAN_CONFIDENCE_WORDS, len(words))
    mean_confidences = np.convolve([word.confidence for word in words], np.ones(run_length) / run_length, "valid")
    first_indices = np.flatnonzero(mean_confidences < min_confidence).tolist()
    return [(words[index].start, words[index + run_length - 1].end) for index in first_indices]


def _format_intervals(intervals: Sequence[Interval], duration_seconds: float) -> str:
    merged: list[Interval] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    listed = [f"{start:.1f} to {min(end, duration_seconds):.1f} s" for start, end in merged[:_MAX_LISTED_PASSAGES]]
    if len(merged) > _MAX_LISTED_PASSAGES:
        listed.append(f"and {len(merged) - _MAX_LISTED_PASSAGES} later passages")
    return ", ".join(listed)
