"""Audio as a lazy sequence of blocks, so that a recording never has to fit in memory."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
import soxr

from vpjax.errors import AudioError

BLOCK_SAMPLES = 1 << 16
_MAX_PLAUSIBLE_CHANNELS = 16


@dataclasses.dataclass(frozen=True)
class AudioStream:
    """A stream of audio that can be read once.

    Attributes:
        sample_rate: The sample rate in Hz.
        channel_count: The number of channels.
        blocks: Float32 arrays shaped [samples, channels], with full scale at 1.
    """

    sample_rate: int
    channel_count: int
    blocks: Iterable[np.ndarray] = dataclasses.field(repr=False)

    @classmethod
    def from_array(cls, samples: np.ndarray, sample_rate: int) -> "AudioStream":
        """Returns a stream of `samples`, shaped [samples, channels], at `sample_rate` Hz."""
        blocks = (samples[start : start + BLOCK_SAMPLES] for start in range(0, len(samples), BLOCK_SAMPLES))
        return cls(sample_rate, samples.shape[1], blocks)

    def to_array(self) -> np.ndarray:
        """Reads all blocks into one array shaped [samples, channels]."""
        return np.concatenate([np.zeros((0, self.channel_count), np.float32), *self.blocks])

    def resample(self, sample_rate: int) -> "AudioStream":
        """Returns this stream resampled to `sample_rate` Hz."""

        def resample_blocks() -> Iterator[np.ndarray]:
            resampler = soxr.ResampleStream(self.sample_rate, sample_rate, self.channel_count)
            for block in self.blocks:
                yield resampler.resample_chunk(np.ascontiguousarray(block))
            yield resampler.resample_chunk(np.zeros((0, self.channel_count), np.float32), last=True)

        return (
            self if sample_rate == self.sample_rate else AudioStream(sample_rate, self.channel_count, resample_blocks())
        )

    def trim_or_pad(self, sample_count: int) -> "AudioStream":
        """Returns this stream trimmed, or padded with silence, to `sample_count` samples per channel."""

        def trim_or_pad_blocks() -> Iterator[np.ndarray]:
            remaining_count = sample_count
            for block in self.blocks:
                yield block[:remaining_count]
                remaining_count = max(remaining_count - len(block), 0)
            yield from generate_silence(remaining_count, self.channel_count)

        return AudioStream(self.sample_rate, self.channel_count, trim_or_pad_blocks())


def convert_to_float_samples(array: np.ndarray, label: str) -> np.ndarray:
    """Validates a caller's samples and converts them to the form of a block.

    Args:
        array: Floating-point, int16 or int32 samples, shaped [samples] or [samples, channels].
        label: The name of `array` in an error message.

    Returns:
        Float32 samples shaped [samples, channels], with full scale at 1.
    """
    # Many more channels than samples means that the axes are swapped.
    is_multichannel = array.ndim == 2 and 0 < array.shape[1] <= max(len(array), _MAX_PLAUSIBLE_CHANNELS)
    if array.ndim != 1 and not is_multichannel:
        raise AudioError(f"{label} has shape {array.shape}; it must be [frames] or [frames, channels].")
    if array.dtype.kind != "f" and array.dtype not in (np.int16, np.int32):
        raise AudioError(f"{label} has type {array.dtype}; it must be floating point, int16 or int32.")
    full_scale = 1 if array.dtype.kind == "f" else -np.iinfo(array.dtype).min
    samples = array if is_multichannel else array[:, None]
    return samples.astype(np.float32) / full_scale


def generate_silence(sample_count: int, channel_count: int) -> Iterator[np.ndarray]:
    """Yields `sample_count` samples of silence in blocks shaped [samples, channel_count]."""
    for start in range(0, sample_count, BLOCK_SAMPLES):
        yield np.zeros((min(BLOCK_SAMPLES, sample_count - start), channel_count), np.float32)
