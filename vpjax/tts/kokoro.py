"""The default system's TTS model: StyleTTS 2 on Kokoro's weights."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from vpjax.checkpoints import bundled, exports, kokoro
from vpjax.checkpoints.hub import ModelFiles
from vpjax.checkpoints.metadata import GeneratorMetadata
from vpjax.checkpoints.strict_importer import Variables
from vpjax.config.system import KOKORO_GENERATOR, HubWeights
from vpjax.errors import UsageError
from vpjax.models.aligner import PHONE_ONSET_LEAD_SECONDS
from vpjax.models.styletts2 import EncodedTokens, StyleTTS2, StyleTTS2Config
from vpjax.pseudo_speakers.types import KOKORO_STYLE_SIZE, PseudoSpeaker
from vpjax.runtime.argument_validation import validate_speaker_embeddings
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.chunked_inference import map_batched
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text.articulation import PAUSE, SILENCE, WORD_BREAK
from vpjax.tts.token_splitting import split_tokens
from vpjax.tts.types import F0_CALIBRATION_PHONES, TTS, SynthesizedSpeech, TTSRequest

_CONFIG = StyleTTS2Config()
_WEIGHTS_FILE = "onnx/model.onnx"
_F0_VALUES_PER_FRAME = 2
_MAX_CHUNK_TOKENS = 256  # A space after each pause still leaves a chunk below `max_phones`.
_TYPICAL_PHONES_PER_SECOND = 15


@dataclasses.dataclass(repr=False)
class _RequestState:
    """A request's intermediate results, so that each network runs once."""

    style: np.ndarray
    encoded: EncodedTokens | None = None
    f0_hz: np.ndarray | None = None
    energy: np.ndarray | None = None


class DecoderInputs(NamedTuple):
    """A padded batch of the arguments of `StyleTTS2.decode`, in their order."""

    phones: jax.Array
    f0_hz: jax.Array
    energy: jax.Array
    frame_lengths: jax.Array
    style: jax.Array

    @property
    def timbre_style(self) -> jax.Array:
        """The half of `style` that the frame decoder and the generator take, `[B, 128]`."""
        return self.style[:, : _CONFIG.style_size // 2]

    def compute_features(self, model: StyleTTS2) -> jax.Array:
        """Returns the generator's input, `[B, 2 * T, 512]`, from the frame decoder of the bound `model`."""
        return model.frame_decoder(self.phones, self.f0_hz, self.energy, self.frame_lengths, self.timbre_style)


class KokoroTTS(TTS):
    """Runs StyleTTS 2's three stages separately, so that durations and F0 can be replaced between them.

    Args:
        weights: The model on Hugging Face.
        runtime: The devices and the precision.
        weights_dir: A directory to read the weights from, instead of Hugging Face.
        generator: The waveform generator: `kokoro` for the model's own, or the name or path of a distilled one.
    """

    sample_rate = _CONFIG.generator.sample_rate
    frame_rate = sample_rate // _CONFIG.samples_per_frame
    f0_rate = _F0_VALUES_PER_FRAME * frame_rate
    lead_seconds = PHONE_ONSET_LEAD_SECONDS
    max_phones = _CONFIG.albert.max_tokens - 2

    def __init__(
        self,
        weights: HubWeights,
        runtime: InferenceRuntime,
        weights_dir: Path | None = None,
        generator: str | os.PathLike[str] = KOKORO_GENERATOR,
    ) -> None:
        self._runtime = runtime
        self._batch_seconds = runtime.prefetch_seconds
        files = ModelFiles(weights, weights_dir)
        self._phone_ids = kokoro.read_phone_ids(files.get_verified_path("tokenizer.json"))
        self.phone_inventory = frozenset(self._phone_ids)
        _, voice_statistics = bundled.load_checkpoint(bundled.get_bundled_path("voices"))
        self._length_offsets = voice_statistics["length_offsets"]
        convert = functools.partial(kokoro.read_variables, config=_CONFIG)
        variables = runtime.replicate_variables(files.load_variables(_WEIGHTS_FILE, convert, "float32"))
        model = StyleTTS2(_CONFIG, runtime.dtype)
        self._model = model
        self._variables = variables

        def encode(variables: Variables, lengths: jax.Array, tokens: jax.Array, style: jax.Array) -> object:
            return tuple(model.bind(variables).encode(tokens, lengths, style))

        def predict_contours(variables: Variables, lengths: jax.Array, prosody: jax.Array, style: jax.Array) -> object:
            return model.bind(variables).predict_contours(prosody, lengths, style)

        token_buckets = Buckets(64, accelerator_batch_length=4096, lengths_per_octave=2)
        contour_buckets = Buckets(
            4 * self.frame_rate, accelerator_batch_length=256 * self.frame_rate, lengths_per_octave=2
        )
        self._encode = runtime.build_batched_function(encode, variables, token_buckets, _CONFIG)
        self._predict_contours = runtime.build_batched_function(predict_contours, variables, contour_buckets, _CONFIG)
        if generator == KOKORO_GENERATOR:
            self._decode = self.build_decoder(_run_kokoro_generator)
        else:
            self._decode = self._build_distilled_decoder(generator, weights)

    def build_decoder(
        self,
        function: Callable[[StyleTTS2, Variables, DecoderInputs], Any],
        variables: Variables | None = None,
        cache_key: object = None,
    ) -> Callable[[Sequence[TTSRequest]], list[Any]]:
        """Returns a function that runs the last stage on requests, and returns each one's padded output.

        Args:
            function: Called with the bound model, `variables` and a batch's inputs.
            variables: The weights of any other network that `function` runs.
            cache_key: A value whose `repr` describes everything that `function` closes over.
        """

        def decode(all_variables: tuple, lengths: jax.Array, phones: jax.Array, *conditioning: jax.Array) -> object:
            model_variables, other_variables = all_variables
            f0_hz, energy, style = (array.reshape(len(lengths), -1) for array in conditioning)
            inputs = DecoderInputs(phones, f0_hz, energy, lengths, style)
            return function(self._model.bind(model_variables), other_variables, inputs)

        all_variables = (self._variables, self._runtime.replicate_variables(variables or {}))
        buckets = Buckets(2 * self.frame_rate, accelerator_batch_length=128 * self.frame_rate, lengths_per_octave=3)
        cache_key = (_CONFIG, function.__qualname__, cache_key)
        decode_items = self._runtime.build_batched_function(decode, all_variables, buckets, cache_key)
        return lambda requests: decode_items(self._build_decoder_items(requests))

    def compute_style(self, speaker: PseudoSpeaker, phone_count: int) -> np.ndarray:
        """Returns the style vector, `[256]`, with which `speaker` says `phone_count` phones.

        Kokoro speaks a short phrase clearly only with a style that is shifted to suit its length.
        """
        offset = self._length_offsets[min(phone_count, len(self._length_offsets)) - 1]
        return np.asarray(speaker.embedding + offset, np.float32)

    def predict_durations(self, requests: Sequence[TTSRequest]) -> list[np.ndarray]:
        """Returns the natural 25 ms frames of each token, for each of the `requests`."""
        return [np.asarray(encoded.durations) for encoded in self._encode_requests(requests)]

    def predict_f0(self, requests: Sequence[TTSRequest]) -> list[np.ndarray]:
        """Returns the F0 in Hz, two values per frame, for each of the `requests` at its current `durations`."""
        items = [
            BatchItem((_expand_to_frames(encoded.prosody, request),), (request.state.style,))
            for request, encoded in zip(requests, self._encode_requests(requests), strict=True)
        ]
        for request, item, (f0_hz, energy) in zip(requests, items, self._predict_contours(items), strict=True):
            request.state.f0_hz = f0_hz[: _F0_VALUES_PER_FRAME * item.length]
            request.state.energy = energy[: _F0_VALUES_PER_FRAME * item.length]
        return [request.state.f0_hz for request in requests]

    def predict_calibration_f0(self, speakers: Sequence[PseudoSpeaker]) -> list[np.ndarray]:
        """Returns the F0 of the calibration sentence for each of the `speakers`, without a length offset."""
        states = [_RequestState(np.asarray(speaker.embedding, np.float32)) for speaker in speakers]
        pairs = zip(speakers, states, strict=True)
        return self.predict_f0([TTSRequest(F0_CALIBRATION_PHONES, speaker, state=state) for speaker, state in pairs])

    def synthesize_speech(self, requests: Sequence[TTSRequest]) -> list[SynthesizedSpeech]:
        """Returns the 24 kHz speech of each of the `requests`."""
        results = []
        for request, waveform in zip(requests, self._decode(requests), strict=True):
            durations = _get_durations(request)
            speech_start = durations[0] / self.frame_rate - self.lead_seconds
            speech_end = durations[:-2].sum() / self.frame_rate
            sample_count = durations.sum() * _CONFIG.samples_per_frame
            token_starts = (np.cumsum(durations) - durations) / self.frame_rate - self.lead_seconds
            results.append(SynthesizedSpeech(waveform[:sample_count], (speech_start, speech_end), token_starts))
        return results

    def synthesize_phones(self, phones: Sequence[str], voices: np.ndarray) -> list[np.ndarray]:
        """Returns a 24 kHz waveform for each string of `phones`, of any length, in its row of `voices`, `[N, 256]`.

        The strings are in the form that `articulation.convert_text_to_tokens` returns.
        """
        embeddings = validate_speaker_embeddings(voices, len(phones), KOKORO_STYLE_SIZE)
        results = map_batched(
            self.synthesize_speech,
            map(_build_requests, phones, map(PseudoSpeaker, embeddings)),
            lambda request: len(request.phones) / _TYPICAL_PHONES_PER_SECOND,
            self._batch_seconds,
        )
        return [np.concatenate([speech.waveform for _, speech in pairs]) for pairs in results]

    def _build_distilled_decoder(
        self, generator: str | os.PathLike[str], weights: HubWeights
    ) -> Callable[[Sequence[TTSRequest]], list[Any]]:
        metadata, variables = exports.load_export(generator, GeneratorMetadata)
        if metadata.teacher != weights.sha256.get(_WEIGHTS_FILE):
            raise UsageError(
                f"The generator {generator} was distilled from other weights than those of {weights.repo}. "
                f"Set generator={KOKORO_GENERATOR}."
            )
        module = metadata.build_module(self._runtime.dtype)

        def run_distilled_generator(model: StyleTTS2, variables: Variables, inputs: DecoderInputs) -> object:
            lengths = _F0_VALUES_PER_FRAME * inputs.frame_lengths
            return module.apply(variables, inputs.compute_features(model), inputs.f0_hz, inputs.timbre_style, lengths)

        return self.build_decoder(run_distilled_generator, variables, metadata)

    def _build_decoder_items(self, requests: Sequence[TTSRequest]) -> list[BatchItem]:
        """Returns the decoder's input for each of the `requests`, running the earlier stages where they are missing."""
        self.predict_f0([request for request in requests if request.state is None or request.state.energy is None])
        items = []
        for request in requests:
            state = request.state
            f0_hz = state.f0_hz if request.f0_hz is None else request.f0_hz
            phones = _expand_to_frames(state.encoded.phones, request)
            contours = [contour.reshape(-1, _F0_VALUES_PER_FRAME) for contour in (f0_hz, state.energy)]
            items.append(BatchItem((phones, *contours), (state.style,)))
        return items

    def _encode_requests(self, requests: Sequence[TTSRequest]) -> list[EncodedTokens]:
        """Returns the token encodings of each of the `requests`, running the encoder where they are missing."""
        for request in requests:
            if request.state is None:
                request.state = _RequestState(self.compute_style(request.speaker, len(request.phones)))
        pending = [request for request in requests if request.state.encoded is None]
        items = []
        for request in pending:
            tokens = np.array([0, *(self._phone_ids[phone] for phone in request.phones), 0], np.int32)
            items.append(BatchItem((tokens,), (request.state.style,)))
        for request, item, outputs in zip(pending, items, self._encode(items), strict=True):
            request.state.encoded = EncodedTokens(*(array[: item.length] for array in outputs))
        return [request.state.encoded for request in requests]


def _run_kokoro_generator(model: StyleTTS2, variables: Variables, inputs: DecoderInputs) -> jax.Array:
    return model.decode(*inputs)


def _build_requests(tokens: str, speaker: PseudoSpeaker) -> list[TTSRequest]:
    tokens = tokens.strip(SILENCE)
    requests = []
    for span in split_tokens(tokens, _MAX_CHUNK_TOKENS):
        phones = tokens[span].strip(PAUSE + WORD_BREAK).replace(PAUSE, ", ")
        final_mark = "." if span.stop == len(tokens) else ","
        requests.append(TTSRequest(phones + final_mark, speaker))
    return requests


def _get_durations(request: TTSRequest) -> np.ndarray:
    """Returns the whole frames of each token of an encoded `request`."""
    if request.durations is not None:
        return request.durations
    # A NaN stays in the features, so the caller finds it in the waveform.
    return np.fmax(request.state.encoded.durations.round(), 1).astype(int)


def _expand_to_frames(token_features: np.ndarray | jax.Array, request: TTSRequest) -> np.ndarray:
    token_indices = np.arange(len(token_features)).repeat(_get_durations(request))
    return np.asarray(token_features).take(token_indices, axis=0)  # `repeat` would copy them under the GIL.
