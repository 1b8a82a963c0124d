"""Analysis of recordings into log-mel frames and F0, and synthesis of waveforms from them."""

import itertools
import os
from collections.abc import Iterable, Sequence

import jax
import numpy as np

from vpjax.audio.chunking import SAMPLE_RATE, AudioInput
from vpjax.audio.denoise import reduce_noise
from vpjax.audio.postfilters import smooth_voiced_frames
from vpjax.checkpoints import exports, speecht5
from vpjax.checkpoints.metadata import VocoderMetadata
from vpjax.checkpoints.strict_importer import Variables
from vpjax.errors import UsageError
from vpjax.features.stft import MEL_CONFIG, MEL_FRAME_RATE
from vpjax.models.source_filter import SourceFilter
from vpjax.prosody.f0_extraction import F0_RANGE_HZ, build_f0_extractor
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.chunked_inference import map_batched, map_over_chunks, split_at_minima
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.vocoder.mel_analysis import (
    build_mel_extractor,
    compute_analysis_gain,
    pad_to_whole_frames,
)
from vpjax.vocoder.types import Frames, VocoderBackend

_MAX_CHUNK_FRAMES = 40 * MEL_FRAME_RATE
_MAX_NOISE_REDUCTION_DB = 60


class Vocoder(VocoderBackend):
    """Synthesizes waveforms from log-mel frames and F0.

    Args:
        model: `hifigan`, an export, a training run's directory, or the directory of a `transformers`
            `SpeechT5HifiGan`. The shipped `hifigan` is a source-filter vocoder, trained with no adversarial step.
        noise_reduction_db: The attenuation of stationary background noise, from 0 to 60 dB.
        steadied: Whether to smooth the frame-to-frame ripple of voiced frames. Neither this nor noise reduction
            applies to a `SpeechT5HifiGan`.
        precision: `auto`, `bfloat16` or `float32`.

    Attributes:
        rate: The sample rate of the output, in Hz.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "hifigan",
        *,
        noise_reduction_db: float = 10,
        steadied: bool = True,
        precision: str = "auto",
    ) -> None:
        if not 0 <= noise_reduction_db <= _MAX_NOISE_REDUCTION_DB:
            raise UsageError(
                f"noise_reduction_db must be from 0 to {_MAX_NOISE_REDUCTION_DB}, got {noise_reduction_db}."
            )
        self._speecht5_directory = speecht5.locate_checkpoint(model)
        if self._speecht5_directory:
            config, self.rate, variables = speecht5.read_checkpoint(self._speecht5_directory)
            metadata = VocoderMetadata(source_filter=None, hifigan=config)
            self._band_count = len(variables["batch_stats"]["mel"]["mean"])
        else:
            metadata, variables = exports.load_export(model, VocoderMetadata)
            self.rate = SAMPLE_RATE
            self._band_count = MEL_CONFIG.bands
        self._noise_reduction_db = 0 if self._speecht5_directory else noise_reduction_db
        self._smooths_voiced_frames = steadied and not self._speecht5_directory
        self._devices = InferenceRuntime(precision)
        self._module = metadata.build_module(self._devices.dtype)

        def render(variables: Variables, lengths: jax.Array, mel: jax.Array, f0_hz: jax.Array) -> jax.Array:
            return self._module.bind(variables)(mel, f0_hz, lengths)

        batch_seconds = 512 if metadata.source_filter else 64
        buckets = Buckets(
            min_length=2 * MEL_FRAME_RATE, accelerator_batch_length=batch_seconds * MEL_FRAME_RATE, lengths_per_octave=2
        )
        self._render = self._devices.build_batched_function(
            render, self._devices.replicate_variables(variables), buckets, metadata
        )
        self._extract_mel = build_mel_extractor(self._devices)
        self._extract_f0 = build_f0_extractor(self._devices, *F0_RANGE_HZ)

    def analyze(self, recordings: Iterable[AudioInput], rate: int = SAMPLE_RATE) -> list[Frames]:
        """Extracts log-mel frames and F0, with the speech normalized to -23 dBFS.

        Args:
            recordings: Paths, or arrays of shape `[samples]` or `[samples, channels]`.
            rate: The sample rate of the arrays, in Hz.

        Returns:
            One `Frames` per recording.

        Raises:
            UsageError: The model is a `SpeechT5HifiGan`, which has its own feature extractor.
        """
        if self._speecht5_directory:
            raise UsageError(
                f"{self._speecht5_directory} doesn't say how its mel frames are made. Use its own feature extractor."
            )
        results = map_over_chunks(self._analyze_waveforms, recordings, rate, self._devices)
        return [_concatenate_at_common_gain(chunks) for chunks, _ in results]

    def render(self, utterances: Iterable[Frames | np.ndarray]) -> list[np.ndarray]:
        """Synthesizes one waveform per utterance.

        Args:
            utterances: `Frames`. A HiFi-GAN generator needs no F0, so it also takes mel arrays of shape `[T, bands]`.

        Returns:
            float32 waveforms at `rate`, each of shape `[samples]`.
        """
        if isinstance(utterances, Frames | np.ndarray):
            raise UsageError(f"utterances is a single {type(utterances).__name__}. Pass a list, even for one.")
        rows_by_utterance = (self._build_rows(utterance, index) for index, utterance in enumerate(utterances))
        results = map_batched(
            self._render, rows_by_utterance, lambda row: row.length / MEL_FRAME_RATE, self._devices.prefetch_seconds
        )
        hop_size = self._module.config.hop_size
        return [np.concatenate([waveform[: hop_size * row.length] for row, waveform in pairs]) for pairs in results]

    def _analyze_waveforms(self, waveforms: list[np.ndarray]) -> list[tuple[Frames, float]]:
        """Returns the frames of each of `waveforms`, and the gain that was applied before the analysis."""
        waveforms = [pad_to_whole_frames(waveform) for waveform in waveforms]
        mels = self._extract_mel(waveforms)
        f0_contours = self._extract_f0(waveforms)
        return [
            (Frames(mel, f0_hz), compute_analysis_gain(waveform))
            for waveform, mel, f0_hz in zip(waveforms, mels, f0_contours, strict=True)
        ]

    def _build_rows(self, utterance: Frames | np.ndarray, index: int) -> list[BatchItem]:
        """Validates and postfilters `utterance`, and splits it at quiet frames into chunks of at most 40 s."""
        frames = self._validate_utterance(utterance, index)
        mel = frames.mel
        if self._smooths_voiced_frames:
            mel = smooth_voiced_frames(mel, frames.hz > 0)
        if self._noise_reduction_db:
            mel = reduce_noise(mel, self._noise_reduction_db)
        return [BatchItem((mel[span], frames.hz[span])) for span in split_at_minima(mel.max(1), _MAX_CHUNK_FRAMES)]

    def _validate_utterance(self, utterance: Frames | np.ndarray, index: int) -> Frames:
        name = f"utterances[{index}]"
        if not isinstance(utterance, Frames):
            if isinstance(self._module, SourceFilter):
                raise UsageError(f"{name} has no F0, which a source-filter vocoder needs. Pass Frames(mel, hz).")
            utterance = Frames(utterance, np.zeros(np.shape(utterance)[:1]))
        mel = np.asarray(utterance.mel, np.float32)
        f0_hz = np.asarray(utterance.hz, np.float32)
        if mel.shape[1:] != (self._band_count,):
            raise UsageError(f"{name}.mel must have shape [T, {self._band_count}], got {mel.shape}.")
        if not len(mel):
            raise UsageError(f"{name}.mel has no frames.")
        if f0_hz.shape != (len(mel),):
            raise UsageError(f"{name}.hz needs one value per mel frame, so shape {(len(mel),)} and not {f0_hz.shape}.")
        for attribute, values in (("mel", mel), ("hz", f0_hz)):
            if not np.isfinite(values).all():
                raise UsageError(f"{name}.{attribute} contains NaN or infinite values.")
        return Frames(mel, f0_hz)


def _concatenate_at_common_gain(chunks: list[tuple[Frames, float]]) -> Frames:
    """Rescales separately normalized `chunks` to the gain of the loudest, which restores their relative levels."""
    common_gain = min(gain for _, gain in chunks)
    rescaled = []
    for frames, gain in chunks:
        log_power_offset = np.float32(2 * np.log(common_gain / gain))
        rescaled.append(Frames(frames.mel + log_power_offset, frames.hz))
    return Frames.concatenate(rescaled)


def render_propagating_nan(vocoder: VocoderBackend, utterances: Sequence[Frames]) -> list[np.ndarray]:
    """Renders `utterances` with `vocoder`, returning an all-NaN waveform for any with non-finite frames.

    `Vocoder.render` would raise an error instead, and so fail every recording of the batch.
    """
    finite_mask = [np.isfinite(frames.mel).all() and np.isfinite(frames.hz).all() for frames in utterances]
    waveforms = iter(vocoder.render(list(itertools.compress(utterances, finite_mask))))
    return [
        next(waveforms) if is_finite else np.full(len(frames.hz) * MEL_CONFIG.hop_size, np.nan, np.float32)
        for frames, is_finite in zip(utterances, finite_mask, strict=True)
    ]
