"""Speech that a synthesis task generates from held-out utterances, for TensorBoard."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Protocol, runtime_checkable

import numpy as np

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.features import stft
from vpjax.training.optimization import Tree
from vpjax.vocoder.types import Frames
from vpjax.vocoder.vocoder import Vocoder, render_propagating_nan

_DYNAMIC_RANGE_DB = 80
_PIXELS_PER_BAND = 2


@dataclasses.dataclass(frozen=True, eq=False)
class SynthesisSample:
    """One generated utterance.

    Attributes:
        waveform: The generated samples in [-1, 1], [samples].
        mel: The generated mel frames as the natural logarithm of power, [frames, bands], if there are any.
        target_mel: The frames that the model should have generated, [frames, bands], if they are known.
        sample_rate: The rate of `waveform` in Hz.
    """

    waveform: np.ndarray
    mel: np.ndarray | None = None
    target_mel: np.ndarray | None = None
    sample_rate: int = SAMPLE_RATE


@runtime_checkable
class SampleSynthesizer(Protocol):
    """The optional member of a task that generates speech."""

    def synthesize_samples(self, variables: Tree, count: int) -> list[SynthesisSample]:
        """Returns up to `count` samples from `variables`, always of the same inputs. It is called on every host."""


def vocode_samples(rows: Iterable[Tree]) -> list[SynthesisSample]:
    """Returns a sample for each row of predicted frames, with the waveform that the bundled vocoder gives.

    Args:
        rows: Each has `mel` and `target_mel` [T, bands], the F0 `hz` [T], and its valid `frame_count`.
    """
    rows = [row for row in rows if row["frame_count"]]
    if not rows:
        return []
    utterances = [Frames(_trim_frames(row, "mel"), _trim_frames(row, "hz")) for row in rows]
    waveforms = render_propagating_nan(_load_vocoder(), utterances)
    return [
        SynthesisSample(waveform, frames.mel, _trim_frames(row, "target_mel"))
        for row, frames, waveform in zip(rows, utterances, waveforms, strict=True)
    ]


def trim_sample(row: Tree) -> SynthesisSample:
    """Returns the sample of a `row` like those of `vocode_samples` that has its own 16 kHz `waveform`, and no `hz`."""
    waveform = np.asarray(row["waveform"][: row["frame_count"] * stft.MEL_CONFIG.hop_size], np.float32)
    return SynthesisSample(waveform, _trim_frames(row, "mel"), _trim_frames(row, "target_mel"))


def draw_spectrograms(mels: list[np.ndarray]) -> np.ndarray:
    """Draws the log-mel frames `mels`, each [frames, bands], one below the other, with the colour scale of the last.

    Returns:
        An RGB image, uint8 [height, most frames, 3]. Each spectrogram has its lowest band at the bottom.
    """
    import matplotlib  # slow, and most tasks draw nothing

    levels_db = [stft.DB_PER_LOG_POWER * np.asarray(mel, np.float32) for mel in mels]
    peak_db = np.nan_to_num(levels_db[-1]).max()
    width = max(map(len, mels))
    panels = []
    for level_db in levels_db:
        intensities = (level_db.T[::-1] - peak_db) / _DYNAMIC_RANGE_DB + 1
        panels.append(np.pad(intensities, ((0, 1), (0, width - len(level_db)))).repeat(_PIXELS_PER_BAND, axis=0))
    return matplotlib.colormaps["magma"](np.vstack(panels).clip(0, 1), bytes=True)[..., :3]


def _trim_frames(row: Tree, name: str) -> np.ndarray:
    return np.asarray(row[name][: row["frame_count"]], np.float32)


@functools.cache
def _load_vocoder() -> Vocoder:
    """Has no postfilters, which would hide errors of the model in training."""
    return Vocoder(noise_reduction_db=0, steadied=False)
