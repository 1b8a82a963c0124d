"""TTS from phones to log-mel frames and F0, with FastSpeech 2."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence

import jax
import numpy as np

from vpjax.audio.postfilters import enhance_formants
from vpjax.checkpoints import exports
from vpjax.checkpoints.metadata import TTSMetadata
from vpjax.checkpoints.strict_importer import Variables
from vpjax.errors import UsageError
from vpjax.features.stft import MEL_FRAME_RATE
from vpjax.models.f0 import MEL_FRAMES_PER_FRAME
from vpjax.runtime.argument_validation import (
    validate_f0_contours,
    validate_phones,
    validate_sharpening,
    validate_speaker_embeddings,
)
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.chunked_inference import map_batched
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text import articulation
from vpjax.tts.token_splitting import split_tokens
from vpjax.vocoder.mel_analysis import pair_f0_frames
from vpjax.vocoder.vocoder import Frames

MAX_FRAMES_PER_TOKEN = 5 * MEL_FRAME_RATE
_MAX_CHUNK_TOKENS = 256
_TYPICAL_TOKENS_PER_SECOND = 15
_DECODER_FRAME_RATE = MEL_FRAME_RATE // MEL_FRAMES_PER_FRAME


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class _Chunk:
    """The encoder's output for N consecutive tokens of an utterance."""

    hidden: np.ndarray  # [N, width]
    durations: np.ndarray  # [N], in whole 10 ms frames
    energy: np.ndarray  # [N]
    speaker_vector: np.ndarray  # the projected speaker embedding
    f0_hz: np.ndarray | None = None  # [durations.sum()], or None for the decoder to predict it

    @property
    def frame_count(self) -> int:
        return int(self.durations.sum())

    def get_seconds(self) -> float:
        return self.frame_count / MEL_FRAME_RATE


class FastSpeech2Synthesizer:
    """Synthesizes `Frames` for a `Vocoder` from phone strings, as `vpjax.TextToSpeech.phones` returns them.

    Args:
        model: `fastspeech2`, an export, or a training run's directory.
        sharpening: The fraction by which to deepen the predicted formants, from 0 to 2.
        precision: `auto`, `bfloat16` or `float32`.
    """

    def __init__(
        self, model: str | os.PathLike[str] = "fastspeech2", *, sharpening: float = 0.3, precision: str = "auto"
    ) -> None:
        self._sharpening = validate_sharpening(sharpening)
        self.metadata, variables = exports.load_export(model, TTSMetadata)
        self._devices = InferenceRuntime(precision)
        module = self.metadata.build_module(self._devices.dtype)
        variables = self._devices.replicate_variables(variables)

        def encode(variables: Variables, lengths: jax.Array, features: jax.Array, embeddings: jax.Array) -> Variables:
            return module.bind(variables).encode(features, lengths, embeddings)

        def decode(
            variables: Variables,
            lengths: jax.Array,
            f0_pairs: jax.Array,
            hidden: jax.Array,
            durations: jax.Array,
            energy: jax.Array,
            speaker_vectors: jax.Array,
            has_f0: jax.Array,
        ) -> tuple[jax.Array, jax.Array]:
            encoded = {"hidden": hidden, "duration": durations, "energy": energy, "voice": speaker_vectors}
            f0_hz = f0_pairs.reshape(len(f0_pairs), -1)
            outputs = module.bind(variables).decode(encoded, f0_hz, lengths, has_f0[:, 0])
            return outputs["mel"], outputs["hz"]

        token_buckets = Buckets(min_length=64, accelerator_batch_length=1024 * _TYPICAL_TOKENS_PER_SECOND)
        frame_buckets = Buckets(
            min_length=2 * _DECODER_FRAME_RATE, accelerator_batch_length=512 * _DECODER_FRAME_RATE, lengths_per_octave=2
        )
        self._encode = self._devices.build_batched_function(encode, variables, token_buckets, self.metadata)
        self._decode = self._devices.build_batched_function(decode, variables, frame_buckets, self.metadata)

    def durations(self, phones: Iterable[str], voices: np.ndarray) -> list[np.ndarray]:
        """Returns the whole 10 ms frames of each token, for each string of `phones` and its row of `voices`."""
        encoded_utterances = self._encode_utterances(validate_phones(phones), voices)
        return [np.concatenate([chunk.durations for chunk in chunks]) for chunks in encoded_utterances]

    def speak_phones(
        self,
        phones: Iterable[str],
        voices: np.ndarray,
        *,
        durations: Sequence[np.ndarray] | None = None,
        tracks: Sequence[np.ndarray] | None = None,
    ) -> list[Frames]:
        """Returns the frames of each string of `phones` in its row of `voices`, `[len(phones), D]`.

        `durations` gives the 10 ms frames of each token, and `tracks` the F0 in Hz of each frame. None predicts them.
        """
        phones = validate_phones(phones)
        utterances = self._encode_utterances(phones, voices)
        if durations is not None:
            utterances = map(_replace_durations, utterances, _validate_durations(list(durations), phones))
        if tracks is not None:
            utterances = map(_replace_f0, utterances, validate_f0_contours(tracks, len(phones)), range(len(phones)))
        results = []
        for pairs in map_batched(self._decode_chunks, utterances, _Chunk.get_seconds, self._devices.prefetch_seconds):
            frames = Frames.concatenate([chunk_frames for _, chunk_frames in pairs])
            results.append(Frames(enhance_formants(frames.mel, self._sharpening), frames.hz))
        return results

    def _encode_utterances(self, phones: list[str], voices: np.ndarray) -> Iterator[list[_Chunk]]:
        """Validates `voices` at once, and lazily encodes the chunks of each of `phones`."""
        embeddings = validate_speaker_embeddings(voices, len(phones), self.metadata.voice_size)
        results = map_batched(
            self._encode,
            map(_build_encoder_rows, phones, embeddings),
            lambda row: row.length / _TYPICAL_TOKENS_PER_SECOND,
            self._devices.prefetch_seconds,
        )
        return ([_build_chunk(outputs, row.length) for row, outputs in pairs] for pairs in results)

    def _decode_chunks(self, chunks: list[_Chunk]) -> list[Frames]:
        results = self._decode([_build_decoder_row(chunk) for chunk in chunks])
        return [
            Frames(mel[: chunk.frame_count], f0_hz[: chunk.frame_count])
            for chunk, (mel, f0_hz) in zip(chunks, results, strict=True)
        ]


def _build_encoder_rows(tokens: str, speaker_embedding: np.ndarray) -> list[BatchItem]:
    spans = split_tokens(tokens, _MAX_CHUNK_TOKENS)
    return [
        BatchItem((articulation.compute_articulatory_features(tokens[span]),), (speaker_embedding,)) for span in spans
    ]


def _build_chunk(outputs: dict[str, np.ndarray], token_count: int) -> _Chunk:
    """Removes the padding from the encoder's `outputs`, and rounds the durations to whole frames."""
    durations = np.clip(np.nan_to_num(outputs["duration"][:token_count]), 1, MAX_FRAMES_PER_TOKEN)
    # Rounding the end times keeps rounding errors from accumulating.
    end_frames = np.cumsum(durations, dtype=float).round().astype(np.int32)
    return _Chunk(
        hidden=outputs["hidden"][:token_count],
        durations=np.diff(end_frames, prepend=np.int32(0)),
        energy=outputs["energy"][:token_count],
        speaker_vector=outputs["voice"],
    )


def _build_decoder_row(chunk: _Chunk) -> BatchItem:
    """Builds a row whose variable axis is time, so the token axis is padded to a constant length."""

    def pad_tokens(values: np.ndarray) -> np.ndarray:
        return np.pad(values, [(0, _MAX_CHUNK_TOKENS - len(values))] + [(0, 0)] * (values.ndim - 1))

    f0_hz = np.zeros(chunk.frame_count, np.float32) if chunk.f0_hz is None else chunk.f0_hz
    has_f0 = np.array([chunk.f0_hz is not None])
    token_values = (pad_tokens(chunk.hidden), pad_tokens(chunk.durations), pad_tokens(chunk.energy))
    return BatchItem((pair_f0_frames(f0_hz),), (*token_values, chunk.speaker_vector, has_f0))


def _replace_durations(chunks: list[_Chunk], durations: np.ndarray) -> list[_Chunk]:
    chunk_ends = np.cumsum([len(chunk.durations) for chunk in chunks])
    parts = np.split(durations, chunk_ends[:-1])
    return [dataclasses.replace(chunk, durations=part) for chunk, part in zip(chunks, parts, strict=True)]


def _replace_f0(chunks: list[_Chunk], f0_hz: np.ndarray, index: int) -> list[_Chunk]:
    chunk_ends = np.cumsum([chunk.frame_count for chunk in chunks])
    if len(f0_hz) != chunk_ends[-1]:
        raise UsageError(f"tracks[{index}] has {len(f0_hz)} frames, but the durations sum to {chunk_ends[-1]}.")
    parts = np.split(f0_hz, chunk_ends[:-1])
    return [dataclasses.replace(chunk, f0_hz=part) for chunk, part in zip(chunks, parts, strict=True)]


def _validate_durations(durations: Sequence[np.ndarray], phones: list[str]) -> list[np.ndarray]:
    if len(durations) != len(phones):
        raise UsageError(f"durations needs one array per utterance, so {len(phones)} and not {len(durations)}.")
    validated = []
    for index, tokens in enumerate(phones):
        frame_counts = np.asarray(durations[index])
        if frame_counts.shape != (len(tokens),):
            raise UsageError(
                f"durations[{index}] needs one value per token, so shape {(len(tokens),)} and not {frame_counts.shape}."
            )
        invalid_counts = frame_counts[~np.isin(frame_counts, np.arange(1, MAX_FRAMES_PER_TOKEN + 1))]
        if invalid_counts.size:
            raise UsageError(
                f"durations[{index}] must contain integers from 1 to {MAX_FRAMES_PER_TOKEN}, got {invalid_counts[0]}."
            )
        validated.append(frame_counts.astype(np.int32))
    return validated
