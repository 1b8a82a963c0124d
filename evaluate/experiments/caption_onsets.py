"""Measures how far each caption's start lies from the onset of the output's sound.

A cue counts if it has words, and no other cue on its channel sounds in the 0.3 s before it.

vpjax anonymize --input=calls --output=out --captions
python evaluate/experiments/caption_onsets.py --output=out
"""

from pathlib import Path

import numpy as np
import soundfile
from absl import app, flags

from vpjax.data.rttm import Turn, read_rttm

_OUTPUT = flags.DEFINE_string("output", None, "The output directory of a job with --captions.", required=True)

_BLOCKS_PER_SECOND = 100
_SOUND_DB = -45.0  # 22 dB below the output's speech level
_MIN_PAUSE_SECONDS = 0.3
_MIN_SILENT_BLOCKS = 10


def find_onsets(waveform: np.ndarray, sample_rate: int) -> np.ndarray:
    """Returns the seconds at which `waveform`, `[samples]`, starts to sound after a tenth of a second of silence."""
    block_size = sample_rate // _BLOCKS_PER_SECOND
    blocks = waveform[: len(waveform) // block_size * block_size].reshape(-1, block_size)
    indices = np.flatnonzero(10 * np.log10(blocks.var(axis=1) + 1e-20) > _SOUND_DB)
    return indices[np.diff(indices, prepend=-np.inf) > _MIN_SILENT_BLOCKS] / _BLOCKS_PER_SECOND


def follows_pause(turn: Turn, turns: list[Turn]) -> bool:
    """Returns whether none of the `turns` on the channel of `turn` sounds just before it."""
    earlier = (other for other in turns if other.channel == turn.channel and other.start < turn.start)
    return all(other.end < turn.start - _MIN_PAUSE_SECONDS for other in earlier)


def main(_: list[str]) -> None:
    """Prints the median and the 90th percentile of the errors. The RTTM files have the same times as the captions."""
    errors = []
    for path in sorted(Path(_OUTPUT.value).rglob("*.rttm")):
        samples, sample_rate = soundfile.read(path.with_suffix(".wav"), always_2d=True)
        onsets = [find_onsets(waveform, sample_rate) for waveform in samples.T]
        turns = [turn for file_turns in read_rttm(path).values() for turn in file_turns]
        errors += [np.abs(onsets[turn.channel or 0] - turn.start).min() for turn in turns if follows_pause(turn, turns)]
    median, percentile = 1000 * np.percentile(errors, [50, 90])
    print(f"{len(errors)} cues: median error {median:.0f} ms, 90th percentile {percentile:.0f} ms")


if __name__ == "__main__":
    app.run(main)
