"""Fixed-size views of a stream: overlapping windows, and the level of short blocks."""

from collections.abc import Iterator

import numpy as np

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.stream import AudioStream

LEVEL_BLOCKS_PER_SECOND = 10
AUDIBLE_DB = -55.0


def iter_windows(stream: AudioStream, window_size: int, overlap: int) -> Iterator[tuple[float, np.ndarray]]:
    """Yields each window's start in seconds and its `[samples, channels]`. Even an empty `stream` has one window.

    Args:
        stream: The audio.
        window_size: The samples in each window but the last.
        overlap: The samples that consecutive windows share.
    """
    hop_size = window_size - overlap
    buffer = [np.zeros((0, stream.channel_count), np.float32)]
    buffered_count = 0
    start_seconds = 0.0
    for block in stream.blocks:
        buffer.append(block)
        buffered_count += len(block)
        while buffered_count > window_size:
            samples = np.concatenate(buffer) if len(buffer) > 1 else buffer[0]
            yield start_seconds, samples[:window_size]
            buffer = [samples[hop_size:]]
            buffered_count -= hop_size
            start_seconds += hop_size / stream.sample_rate
    yield start_seconds, np.concatenate(buffer)


def compute_block_levels(samples: np.ndarray) -> np.ndarray:
    """Returns the level in dB of each tenth of a second, `[blocks, channels]`, of 16 kHz `[samples, channels]`."""
    block_size = SAMPLE_RATE // LEVEL_BLOCKS_PER_SECOND
    block_count = len(samples) // block_size
    blocks = samples[: block_count * block_size].reshape(block_count, block_size, samples.shape[1])
    return 10 * np.log10(blocks.var(axis=1) + 1e-20)
