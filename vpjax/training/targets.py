"""The synthesizers' training targets at the 10 ms mel frame rate: F0, log-mel frames and phone durations."""

import functools
import hashlib
import json
from collections.abc import Mapping, Sequence

import numpy as np

from vpjax.asr.phone_aligner import PhoneAligner
from vpjax.checkpoints import exports
from vpjax.config import loader
from vpjax.features import stft
from vpjax.models import aligner
from vpjax.prosody.f0_extraction import F0_RANGE_HZ, build_f0_extractor
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text.articulation import PAUSE, SILENCE, WORD_BREAK
from vpjax.training.dataset import Example
from vpjax.training.feature_cache import FeatureCache, populate_caches
from vpjax.training.padding import pad_to_length
from vpjax.training.task import TrainConfig
from vpjax.vocoder.mel_analysis import build_mel_extractor

_MIN_PAUSE_MEL_FRAMES = 18  # a word break of this duration becomes a pause token


def build_f0_cache(examples: Sequence[Example], config: TrainConfig, progress: bool) -> FeatureCache:
    """Returns a cache in `config.data.cache_dir` with the F0 of `examples`: [mel frames, 1] in Hz, 0 if unvoiced."""
    cache = FeatureCache("pitch", F0_RANGE_HZ, "float32", config.data.cache_dir)
    load_f0_extractor = functools.cache(lambda: build_f0_extractor(InferenceRuntime("float32"), *F0_RANGE_HZ))

    def compute_f0(waveforms: list[np.ndarray]) -> list[list[np.ndarray]]:
        return [[f0_hz[:, None]] for f0_hz in load_f0_extractor()(waveforms)]

    populate_caches([cache], examples, compute_f0, progress)
    return cache


def build_mel_cache(examples: Sequence[Example], config: TrainConfig, progress: bool) -> FeatureCache:
    """Returns a cache in `config.data.cache_dir` with the log-mel spectrograms of `examples`: [mel frames, bands]."""
    cache = FeatureCache(
        "mel", [loader.to_json_dict(stft.MEL_CONFIG), stft.POWER_FLOOR], "float16", config.data.cache_dir
    )
    load_mel_extractor = functools.cache(lambda: build_mel_extractor(InferenceRuntime("float32")))

    def compute_mels(waveforms: list[np.ndarray]) -> list[list[np.ndarray]]:
        return [[mel] for mel in load_mel_extractor()(waveforms)]

    populate_caches([cache], examples, compute_mels, progress)
    return cache


def build_alignment_cache(phones: Mapping[Example, str], config: TrainConfig, progress: bool) -> FeatureCache:
    """Returns a cache in `config.data.cache_dir` with each example's `phones`, as `compute_token_ends` times them."""
    # The key includes the phones themselves, since another lexicon or teacher would change them.
    phones_digest = hashlib.sha256(json.dumps(list(phones.values())).encode()).hexdigest()
    key_fields = [exports.compute_model_sha256s(["aligner"]), _MIN_PAUSE_MEL_FRAMES, phones_digest]
    cache = FeatureCache("tokens", key_fields, "int32", config.data.cache_dir)
    load_aligner = functools.cache(lambda: PhoneAligner(InferenceRuntime("float32")))

    def load_utterance(example: Example) -> tuple[np.ndarray, str]:
        return example.read_waveform(), phones[example]

    def align_utterances(utterances: list[tuple[np.ndarray, str]]) -> list[list[np.ndarray]]:
        waveforms, transcripts = zip(*utterances, strict=True)
        alignments = load_aligner().align_phones(waveforms, transcripts)
        return [
            [compute_token_ends(transcript, start_frames, len(waveform) // stft.MEL_CONFIG.hop_size)]
            for waveform, transcript, start_frames in zip(waveforms, transcripts, alignments, strict=True)
        ]

    populate_caches([cache], list(phones), align_utterances, progress, load_utterance)
    return cache


def compute_token_ends(phones: str, start_frames: np.ndarray | None, mel_frame_count: int) -> np.ndarray:
    """Converts a forced alignment to the mel frame rate, and replaces long word breaks with pauses.

    Args:
        phones: The utterance's phones. The tokens are these, with a silence at each end.
        start_frames: Each token's first aligner frame, [tokens], or None if the phones don't fit the audio.
        mel_frame_count: The length of the utterance.

    Returns:
        int32 [tokens, 2]: each token's code point, and the mel frame after its last. It is empty for None.
    """
    if start_frames is None:
        return np.zeros((0, 2), np.int32)
    boundary_seconds = start_frames[1:] / aligner.ALIGNER_FRAME_RATE - aligner.PHONE_ONSET_LEAD_SECONDS
    boundaries = np.floor(boundary_seconds * stft.MEL_FRAME_RATE + 0.75)
    earliest_boundaries = np.arange(1, len(start_frames))
    end_frames = np.append(np.maximum(boundaries, earliest_boundaries), mel_frame_count)
    code_points = np.array([ord(token) for token in SILENCE + phones + SILENCE])
    durations = np.diff(end_frames, prepend=0)
    is_pause = (code_points == ord(WORD_BREAK)) & (durations >= _MIN_PAUSE_MEL_FRAMES)
    return np.stack([np.where(is_pause, ord(PAUSE), code_points), end_frames], axis=1).astype(np.int32)


def read_padded_f0(cache: FeatureCache, example: Example | None, start: int, count: int) -> np.ndarray:
    """Returns the F0 in Hz of `example` from mel frame `start`, zero-padded to [count]. None gives zeros."""
    f0_hz = cache.read_frames(example, start, count)[:, 0] if example else np.zeros(0)
    return pad_to_length(f0_hz, count, np.float32)


def read_padded_mel(cache: FeatureCache, example: Example | None, start: int, count: int) -> np.ndarray:
    """Returns the log-mel frames of `example` from frame `start`, zero-padded to [count, bands]. None gives zeros."""
    mel = cache.read_frames(example, start, count) if example else np.zeros((0, stft.MEL_CONFIG.bands))
    return pad_to_length(mel, count, np.float32)


def compute_standardization(values: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the `mean` and `deviation` of `values` [N, C], each [C], as the statistics of a `Standardize` layer.

    The deviation has a floor, so that a nearly constant channel is not amplified.
    """
    variance = values.var(0, np.float64)
    return {"mean": values.mean(0, np.float64), "deviation": np.sqrt(variance + 0.1 * variance.mean() + 1e-12)}
