"""Frame-by-frame voice conversion with an `acoustic` or a `cbhg` model."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

import jax
import numpy as np
from scipy import ndimage

from vpjax.asr.transcriber import build_posteriorgram_function
from vpjax.asr.wav2vec2 import Wav2Vec2Model
from vpjax.audio.chunking import SAMPLE_RATE, AudioInput
from vpjax.audio.postfilters import enhance_formants
from vpjax.checkpoints import exports
from vpjax.checkpoints.metadata import (
    ConverterMetadata,
    RecognizerMetadata,
)
from vpjax.checkpoints.strict_importer import Variables
from vpjax.errors import UsageError
from vpjax.features.stft import MEL_CONFIG, MEL_FRAME_RATE, POWER_FLOOR
from vpjax.models.acoustic import AcousticModel
from vpjax.models.cbhg import build_table_embedding
from vpjax.prosody.f0_extraction import F0_RANGE_HZ, build_f0_extractor
from vpjax.runtime.argument_validation import (
    validate_f0_contours,
    validate_recordings,
    validate_sharpening,
    validate_speaker_embeddings,
)
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.chunked_inference import map_batched, map_over_chunks
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.vc.content_encoder import ContentEncoder, build_waveform_runner
from vpjax.vocoder.mel_analysis import pad_to_whole_frames, pair_f0_frames
from vpjax.vocoder.vocoder import Frames

_CONTENT_FRAME_RATE = Wav2Vec2Model.FRAME_RATE
_SILENCE_THRESHOLD = 1e-4  # relative to the amplitude of the loudest frame
_SILENCE_WINDOW_FRAMES = 5
_F0_LENGTH_TOLERANCE_FRAMES = 5  # F0 extractors differ by a few frames at the end
_MAX_MEDIAN_HZ = 1000


def check_codebook_size(model: object, metadata: ConverterMetadata, codes: int | None) -> None:
    """Raises a `UsageError` unless `codes` is None or a codebook size in the `metadata` of the converter `model`."""
    if codes is not None and codes not in metadata.codebooks:
        sizes = list(metadata.codebooks) or "none"
        raise UsageError(f"Invalid codes={codes}: {model} has no codebook of {codes}. It has {sizes}.")


def check_recognizer(model: object, metadata: ConverterMetadata, recognizer: str | os.PathLike[str]) -> None:
    """Raises a `UsageError` if the `metadata` of the converter `model` names another ASR model than `recognizer`."""
    if metadata.recognizer and exports.compute_model_sha256(recognizer) != metadata.recognizer:
        raise UsageError(
            f"{model} was not trained on the posteriors of {recognizer}. "
            f"Pass the recognizer whose SHA-256 is {metadata.recognizer}."
        )


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class ContentFeatures:
    """The converter's input features for a chunk of up to 40 s. They are not anonymous.

    Attributes:
        content: wav2vec 2.0 features or phone posteriors, with a frame every 20 ms, shape `[about T / 2, C]`.
        hz: F0 in Hz every 10 ms, with 0 where unvoiced, shape `[T]`.
        is_silent: Whether each 10 ms frame is digital silence, shape `[T]`. The training data has none, so the
            networks would fill it with low-level speech.
    """

    content: np.ndarray
    hz: np.ndarray
    is_silent: np.ndarray


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class _Request:
    """One chunk to convert. `features.hz` is the target F0."""

    features: ContentFeatures
    speaker_embedding: np.ndarray
    codebook_size: int  # 0 for no quantization

    def get_seconds(self) -> float:
        return len(self.features.hz) / MEL_FRAME_RATE

    def build_row(self) -> BatchItem:
        f0_pairs = pair_f0_frames(self.features.hz)
        missing_frame_count = len(f0_pairs) - len(self.features.content)
        content = np.pad(self.features.content, ((0, missing_frame_count), (0, 0)), "edge")
        return BatchItem((content, f0_pairs), (self.speaker_embedding, np.array([self.codebook_size], np.int32)))


class VoiceConverter:
    """Converts recordings to `Frames` in other voices, for a `Vocoder`. Timing and intonation are preserved.

    Args:
        model: `acoustic`, `acoustic_asr`, `cbhg`, an export, or a training run's directory.
        recognizer: For a model that takes phone posteriors, the ASR model that it was trained with.
        sharpening: The fraction by which to deepen the predicted formants, from 0 to 2.
        precision: `auto`, `bfloat16` or `float32`.
        weights_dir: A directory to read wav2vec 2.0 from, instead of Hugging Face.

    Attributes:
        speakers: The speakers in the look-up table of a `cbhg` model.
        codebooks: The codebook sizes of an `acoustic` model.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "acoustic",
        *,
        recognizer: str | os.PathLike[str] = "conformer_phones",
        sharpening: float = 0.2,
        precision: str = "auto",
        weights_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        self.metadata, variables = exports.load_export(model, ConverterMetadata)
        self.speakers = self.metadata.speakers
        self.codebooks = self.metadata.codebooks
        self._name = model
        self._sharpening = validate_sharpening(sharpening)
        self._devices = InferenceRuntime(precision)
        self._table = variables["params"].get("table")
        frozen = self.metadata.frozen
        self._encoder = ContentEncoder(frozen, self._devices, weights_dir) if frozen else None
        self._extract_content = self._build_content_extractor(recognizer, weights_dir)
        self._extract_f0 = build_f0_extractor(self._devices, *F0_RANGE_HZ)
        module = self.metadata.build_module(self._devices.dtype)

        def convert(
            variables: Variables,
            lengths: jax.Array,
            content: jax.Array,
            f0_pairs: jax.Array,
            embeddings: jax.Array,
            codebook_sizes: jax.Array,
        ) -> jax.Array:
            f0_hz = f0_pairs.reshape(len(f0_pairs), -1)
            if isinstance(module, AcousticModel):
                return module.bind(variables)(content, f0_hz, lengths, embeddings, codebook_sizes[:, 0])
            return module.bind(variables).generate(content, f0_hz, lengths, embeddings)

        buckets = Buckets(
            min_length=2 * _CONTENT_FRAME_RATE,
            accelerator_batch_length=1024 * _CONTENT_FRAME_RATE,
            lengths_per_octave=2,
        )
        self._convert = self._devices.build_batched_function(
            convert, self._devices.replicate_variables(variables), buckets, self.metadata
        )

    def table_voice(self, speakers: Sequence[str], alpha: float = 1.0, beta: float = 1.0) -> np.ndarray:
        """Builds a speaker embedding from the look-up table of a `cbhg` model.

        Args:
            speakers: One or more of the names in the attribute `speakers`.
            alpha: The scale of the mean of their rows.
            beta: The scale of the reserved row, which all training speakers have in common.

        Returns:
            The scaled mean concatenated with the scaled reserved row, shape `[D]`.
        """
        if self._table is None:
            raise UsageError(f"{self._name} has no table of voices. Pass speaker embeddings as `voices`.")
        if isinstance(speakers, str):
            raise UsageError(f"speakers is the single string {speakers!r}. Pass a list, even for one speaker.")
        if not len(speakers):
            raise UsageError(f"speakers is empty. Pass at least one, such as {self.speakers[0]!r}.")
        row_by_speaker = {speaker: row for row, speaker in enumerate(self.speakers)}
        for speaker in speakers:
            if speaker not in row_by_speaker:
                raise UsageError(
                    f"speakers contains {speaker!r}, which is not in the table of {self._name}. "
                    f"Pass some of its `speakers`, such as {self.speakers[0]!r}."
                )
        return build_table_embedding(self._table, [row_by_speaker[speaker] for speaker in speakers], alpha, beta)

    def convert(
        self,
        recordings: Iterable[AudioInput],
        voices: np.ndarray,
        rate: int = SAMPLE_RATE,
        *,
        median_hz: Sequence[float] | None = None,
        tracks: Sequence[np.ndarray] | None = None,
        codes: int | None = None,
    ) -> list[Frames]:
        """Converts each recording to a target voice.

        Args:
            recordings: Paths, or arrays of shape `[samples]` or `[samples, channels]`.
            voices: The target embeddings, shape `[len(recordings), D]`: a speaker model's for `acoustic`, or results
                of `table_voice` for `cbhg`.
            rate: The sample rate of the arrays, in Hz.
            median_hz: For each recording, the median to which its F0 is scaled. By default, F0 is not scaled.
            tracks: For each recording, F0 in Hz every 10 ms, with 0 where unvoiced. It replaces the source's, and no
                F0 extractor runs.
            codes: One of `codebooks`. Each content frame is replaced by the nearest entry of that codebook.

        Returns:
            One `Frames` per recording.
        """
        recordings = validate_recordings(recordings)
        embeddings = validate_speaker_embeddings(voices, len(recordings), self.metadata.voice_size)
        return self._convert_features(self._iter_features(recordings, rate, tracks), embeddings, median_hz, codes)

    def hear(
        self, recordings: Iterable[AudioInput], rate: int = SAMPLE_RATE, *, tracks: Sequence[np.ndarray] | None = None
    ) -> list[list[ContentFeatures]]:
        """Extracts content features and F0, the expensive step of `convert`, for reuse with several target voices.

        Args:
            recordings: Paths, or arrays of shape `[samples]` or `[samples, channels]`.
            rate: The sample rate of the arrays, in Hz.
            tracks: F0 contours that replace the sources', as in `convert`.

        Returns:
            The features of each chunk of each recording, for `convert_heard`. They are not anonymous.
        """
        return list(self._iter_features(validate_recordings(recordings), rate, tracks))

    def convert_heard(
        self,
        heard: Sequence[list[ContentFeatures]],
        voices: np.ndarray,
        *,
        median_hz: Sequence[float] | None = None,
        codes: int | None = None,
    ) -> list[Frames]:
        """Converts extracted features to target voices, the second step of `convert`.

        Args:
            heard: The result of `hear`.
            voices: The target embeddings, shape `[len(heard), D]`.
            median_hz: The target median F0 of each recording, as in `convert`.
            codes: The codebook size, as in `convert`.

        Returns:
            One `Frames` per recording.
        """
        embeddings = validate_speaker_embeddings(voices, len(heard), self.metadata.voice_size)
        return self._convert_features(heard, embeddings, median_hz, codes)

    def _iter_features(
        self, recordings: list[AudioInput], sample_rate: int, tracks: Sequence[np.ndarray] | None
    ) -> Iterator[list[ContentFeatures]]:
        given_contours = None if tracks is None else validate_f0_contours(tracks, len(recordings))

        def extract_features(waveforms: list[np.ndarray]) -> list[ContentFeatures]:
            waveforms = [pad_to_whole_frames(waveform) for waveform in waveforms]
            if given_contours is None:
                f0_contours = self._extract_f0(waveforms)
            else:
                f0_contours = [np.zeros(len(waveform) // MEL_CONFIG.hop_size) for waveform in waveforms]
            contents = self._extract_content(waveforms)
            return [
                ContentFeatures(content, f0_hz, _detect_silence(waveform))
                for waveform, content, f0_hz in zip(waveforms, contents, f0_contours, strict=True)
            ]

        for index, (chunks, _) in enumerate(map_over_chunks(extract_features, recordings, sample_rate, self._devices)):
            yield chunks if given_contours is None else _replace_f0(chunks, given_contours[index], index)

    def _convert_features(
        self,
        chunks_by_recording: Iterable[list[ContentFeatures]],
        embeddings: np.ndarray,
        median_hz: Sequence[float] | None,
        codes: int | None,
    ) -> list[Frames]:
        if median_hz is not None:
            target_medians = _validate_medians(median_hz, len(embeddings))
            chunks_by_recording = map(_scale_f0, chunks_by_recording, target_medians)
        check_codebook_size(self._name, self.metadata, codes)
        requests = (
            [_Request(chunk, embedding, codes or 0) for chunk in chunks]
            for chunks, embedding in zip(chunks_by_recording, embeddings, strict=True)
        )
        results = map_batched(self._convert_chunks, requests, _Request.get_seconds, self._devices.prefetch_seconds)
        return [Frames.concatenate([frames for _, frames in pairs]) for pairs in results]

    def _convert_chunks(self, requests: list[_Request]) -> list[Frames]:
        padded_mels = self._convert([request.build_row() for request in requests])
        results = []
        for request, padded_mel in zip(requests, padded_mels, strict=True):
            features = request.features
            mel = enhance_formants(padded_mel[: len(features.hz)], self._sharpening)
            mel = np.where(features.is_silent[:, None], np.float32(np.log(POWER_FLOOR)), mel)
            results.append(Frames(mel, features.hz))
        return results

    def _build_content_extractor(
        self, recognizer: str | os.PathLike[str], weights_dir: str | os.PathLike[str] | None
    ) -> Callable[[list[np.ndarray]], list[np.ndarray]]:
        """Builds a function from 16 kHz waveforms to their wav2vec 2.0 features or phone posteriors."""
        if self._encoder:
            return self._encoder.extract_features
        check_recognizer(self._name, self.metadata, recognizer)
        metadata, variables = exports.load_export(recognizer, RecognizerMetadata)
        compute_posteriors = build_posteriorgram_function(metadata, self._devices.dtype)
        run_recognizer = build_waveform_runner(
            compute_posteriors, variables, metadata, metadata.frozen, self._devices, weights_dir
        )
        return lambda waveforms: [posteriors[:frame_count] for posteriors, frame_count in run_recognizer(waveforms)]


def collect_content_features(converter: VoiceConverter) -> contextlib.AbstractContextManager[None]:
    """Returns a context in which a speaker model's wav2vec 2.0 pass also yields the input of `converter`."""
    return converter._encoder.collect_features() if converter._encoder else contextlib.nullcontext()


def _detect_silence(waveform: np.ndarray) -> np.ndarray:
    """Returns whether each 10 ms frame of `waveform`, and its neighbours, are 80 dB below the loudest frame."""
    amplitudes = waveform.reshape(-1, MEL_CONFIG.hop_size).std(1)
    local_maxima = ndimage.maximum_filter1d(amplitudes, _SILENCE_WINDOW_FRAMES)
    return local_maxima <= _SILENCE_THRESHOLD * local_maxima.max()


def _replace_f0(chunks: list[ContentFeatures], f0_hz: np.ndarray, index: int) -> list[ContentFeatures]:
    """Distributes the contour `f0_hz` over the `chunks` of recording `index`."""
    chunk_ends = np.cumsum([len(chunk.hz) for chunk in chunks])
    if abs(len(f0_hz) - chunk_ends[-1]) > _F0_LENGTH_TOLERANCE_FRAMES:
        raise UsageError(
            f"tracks[{index}] has the wrong length: the recording has {chunk_ends[-1]} frames of 10 ms, "
            f"and its track has {len(f0_hz)}."
        )
    *parts, _ = np.split(np.pad(f0_hz, (0, _F0_LENGTH_TOLERANCE_FRAMES)), chunk_ends)
    return [dataclasses.replace(chunk, hz=part) for chunk, part in zip(chunks, parts, strict=True)]


def _scale_f0(chunks: list[ContentFeatures], median_hz: float) -> list[ContentFeatures]:
    """Scales the F0 of one recording's `chunks` so that its median over the voiced frames is `median_hz`."""
    f0_hz = np.concatenate([chunk.hz for chunk in chunks])
    if not f0_hz.any():
        return chunks
    ratio = np.float32(median_hz / np.median(f0_hz[f0_hz > 0]))
    return [dataclasses.replace(chunk, hz=ratio * chunk.hz) for chunk in chunks]


def _validate_medians(median_hz: Iterable[float], recording_count: int) -> list[float]:
    medians = list(median_hz)
    if len(medians) != recording_count:
        raise UsageError(f"median_hz needs one value per recording, so {recording_count} and not {len(medians)}.")
    for median in medians:
        if not 0 < median < _MAX_MEDIAN_HZ:
            raise UsageError(f"median_hz needs frequencies between 0 and {_MAX_MEDIAN_HZ} Hz, got {median}.")
    return medians
