"""Gives the speakers of an edited transcript the voices that they would have without it."""

import collections

from vpjax.data.cue_writer import choose_typable_labels
from vpjax.data.recording import Recording
from vpjax.data.transcript_notation import fold_label
from vpjax.diarization.types import label_turn_speaker


def label_cue_speakers(recording: Recording) -> dict[str, tuple[str, ...]]:
    """Returns the track label of each speaker in the cues of `recording`.

    With turns from an RTTM file, a speaker is the one whose label they have or, failing that, the remaining one with
    whom they overlap most. Anyone else gets a label that holds only in this recording.
    """
    cues = [cue for cue in recording.cues or () if cue.words]
    speakers = dict.fromkeys(cue.speaker for cue in cues)
    if not recording.turns:
        return {speaker: label_turn_speaker(speaker) if len(speakers) > 1 else () for speaker in speakers}

    typable_labels = choose_typable_labels(turn.speaker for turn in recording.turns)
    names = {fold_label(label): name for name, label in typable_labels.items()}
    names |= {fold_label(name): name for name in typable_labels if fold_label(name) not in names}
    matches = {speaker: names[speaker] for speaker in speakers if speaker in names}
    overlap_seconds: dict[tuple[str, str], float] = collections.defaultdict(float)
    for cue in (cue for cue in cues if cue.speaker not in matches):
        for turn in recording.turns:
            if turn.start < cue.end and cue.start < turn.end:
                overlap_seconds[cue.speaker, turn.speaker] += min(cue.end, turn.end) - max(cue.start, turn.start)
    for speaker, name in sorted(overlap_seconds, key=overlap_seconds.__getitem__, reverse=True):
        if speaker not in matches and name not in matches.values():
            matches[speaker] = name
    return {
        speaker: label_turn_speaker(matches[speaker]) if speaker in matches else ("cue", recording.name, speaker)
        for speaker in speakers
    }
