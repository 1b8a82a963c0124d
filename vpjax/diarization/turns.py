"""Assigns words, or frames, to the speakers of diarized turns."""

import collections
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from vpjax.asr.types import Word
from vpjax.data.rttm import Turn
from vpjax.features.stft import MEL_FRAME_RATE

_CONTINUITY_BONUS_SECONDS = 1e-3


def select_turns(turns: Sequence[Turn], channels: tuple[int, ...]) -> Sequence[Turn]:
    """Returns those of the `turns` that lie on `channels`, or all of them if their channel numbers say nothing."""
    # Most diarizers write one channel number throughout, whatever the file has.
    if len({turn.channel for turn in turns}) == 1:
        return turns
    return [turn for turn in turns if turn.channel in channels] or turns


def assign_words(words: Sequence[Word], turns: Sequence[Turn]) -> dict[str, list[Word]]:
    """Returns each speaker's `words`. A word goes to the turn that covers most of it, or else to the nearest."""
    turn_starts = np.array([turn.start for turn in turns])
    turn_ends = np.array([turn.end for turn in turns])
    turn_speakers = np.array([turn.speaker for turn in turns])
    words_by_speaker: dict[str, list[Word]] = collections.defaultdict(list)
    speaker = None
    for word in words:
        overlap_seconds = np.minimum(turn_ends, word.end) - np.maximum(turn_starts, word.start)
        # Where turns overlap, the ASR model mostly follows whoever was already speaking.
        scores = overlap_seconds + _CONTINUITY_BONUS_SECONDS * (turn_speakers == speaker)
        speaker = str(turn_speakers[scores.argmax()])
        words_by_speaker[speaker].append(word)
    return words_by_speaker


def assign_frames(frame_count: int, turns: Sequence[Turn]) -> dict[str, np.ndarray]:
    """Returns each speaker's mask over `frame_count` frames of 10 ms.

    Where turns overlap, the later one has the frame. A frame outside every turn goes to the nearest.
    """
    speakers = sorted({turn.speaker for turn in turns})
    speaker_indices = {speaker: index for index, speaker in enumerate(speakers)}
    frame_speakers = np.full(frame_count, -1)
    for turn in turns:
        first_frame = max(round(turn.start * MEL_FRAME_RATE), 0)
        end_frame = max(round(turn.end * MEL_FRAME_RATE), 0)
        frame_speakers[first_frame:end_frame] = speaker_indices[turn.speaker]
    if (frame_speakers < 0).all():
        nearest_turn = min(turns, key=lambda turn: max(turn.start - frame_count / MEL_FRAME_RATE, -turn.end))
        frame_speakers[:] = speaker_indices[nearest_turn.speaker]
    [nearest_frames] = ndimage.distance_transform_edt(frame_speakers < 0, return_distances=False, return_indices=True)
    return {speaker: frame_speakers[nearest_frames] == index for speaker, index in speaker_indices.items()}
