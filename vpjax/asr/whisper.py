"""The public Whisper models, as English ASR models and as feature extractors."""

import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.checkpoints import whisper
from vpjax.checkpoints.hub import ModelFiles
from vpjax.checkpoints.strict_importer import Variables
from vpjax.config.system import HubWeights
from vpjax.errors import UsageError
from vpjax.features.mel import MelConfig, build_mel_filters, compute_band_energies, frame_signal
from vpjax.models.whisper import ENCODER_STRIDE, KeysAndValues, Whisper
from vpjax.runtime.bucketing import BatchItem, Buckets
from vpjax.runtime.chunked_inference import split_at_minima
from vpjax.runtime.mesh import InferenceRuntime

_FFT_SIZE = 400
_HOP_SIZE = 160
_SAMPLES_PER_FRAME = ENCODER_STRIDE * _HOP_SIZE
_DYNAMIC_RANGE_LOG10 = 8
_PAUSE_SAMPLES = SAMPLE_RATE // 10
_WINDOWS_PER_ACCELERATOR_BATCH = 8
# Fast speech has about 6 tokens a second. The limit cuts short the repetitions that greedy decoding can fall into.
_MAX_TOKENS_PER_SECOND = 10
_MIN_TOKEN_LIMIT = 10

BatchedFunction = Callable[[Sequence[BatchItem]], list[Any]]
_DecodingState = tuple[Array, Array, list[KeysAndValues], Array]


def compute_features(samples: Array, band_count: int) -> Array:
    """Computes Whisper's log-mel features, `[B, S // 160, band_count]`, of whole windows of `samples`, `[B, S]`."""
    padded = jnp.pad(samples, ((0, 0), (_FFT_SIZE // 2, _FFT_SIZE // 2)), "reflect")
    frames = frame_signal(padded, _FFT_SIZE, _HOP_SIZE, before=0)[:, : samples.shape[1] // _HOP_SIZE]
    filters = build_mel_filters(MelConfig(bands=band_count, fft_size=_FFT_SIZE))
    energies = compute_band_energies(frames, np.hanning(_FFT_SIZE + 1)[:-1], filters)
    log_energies = jnp.log10(jnp.maximum(energies, 1e-10))
    floor = log_energies.max((1, 2), keepdims=True) - _DYNAMIC_RANGE_LOG10
    return jnp.maximum(log_energies, floor) / 4 + 1


def decode_greedily(
    module: Whisper, variables: Variables, features: Array, rules: whisper.DecodingRules, token_limits: Array
) -> Array:
    """Writes the most probable token at each step, until every sequence of the batch has ended.

    Args:
        module: The network.
        variables: Its variables.
        features: The result of `compute_features`, `[B, 2 * encoder_frames, bands]`.
        rules: The prompt, and the tokens to suppress.
        token_limits: The largest number of tokens to write for each sequence, `[B]`.

    Returns:
        The tokens after the prompt, `[B, max_tokens // 2]`, padded with the end token.
    """
    config = module.config
    prompt_length = len(rules.prompt)
    total_length = prompt_length + config.max_tokens // 2
    token_ids = np.arange(config.vocabulary_size)
    is_suppressed = np.isin(token_ids, rules.suppressed_tokens) | (token_ids > rules.end_token)
    is_suppressed_first = is_suppressed | np.isin(token_ids, rules.suppressed_first_tokens)
    model = module.bind(variables)
    memories = model.decoder.project_memory(model.encoder(features)[-1])

    def is_unfinished(state: _DecodingState) -> Array:
        position, _, _, has_ended = state
        return (position < total_length - 1) & ~has_ended.all()

    def write_token(state: _DecodingState) -> _DecodingState:
        position, tokens, caches, has_ended = state
        logits, caches = module.bind(variables).decoder(tokens[:, position, None], position, caches, memories)
        written_count = position + 1 - prompt_length  # negative while the prompt is read
        is_masked = jnp.where(written_count == 0, is_suppressed_first, is_suppressed)
        best_tokens = jnp.where(is_masked, -jnp.inf, logits[:, 0]).argmax(-1)
        best_tokens = jnp.where(has_ended | (written_count >= token_limits), rules.end_token, best_tokens)
        next_tokens = jnp.where(written_count < 0, tokens[:, position + 1], best_tokens)
        return position + 1, tokens.at[:, position + 1].set(next_tokens), caches, next_tokens == rules.end_token

    batch_size = len(features)
    tokens = jnp.full((batch_size, total_length), rules.end_token).at[:, :prompt_length].set(np.array(rules.prompt))
    caches = model.decoder.create_cache(batch_size, total_length)
    initial_state = (jnp.array(0), tokens, caches, jnp.zeros(batch_size, bool))
    _, tokens, _, _ = lax.while_loop(is_unfinished, write_token, initial_state)
    return tokens[:, prompt_length:]


def split_into_windows(waveform: np.ndarray, window_samples: int) -> list[np.ndarray]:
    """Splits `waveform`, `[samples]`, at pauses into consecutive parts of at most `window_samples`."""
    energies = np.add.reduceat(np.square(waveform), np.arange(0, len(waveform), _PAUSE_SAMPLES))
    # A cut falls at the end of a frame, so it is placed where that frame and the next are both quiet.
    costs = energies + np.append(energies[1:], 0)
    parts = split_at_minima(costs, window_samples // _PAUSE_SAMPLES)
    return [waveform[part.start * _PAUSE_SAMPLES : part.stop * _PAUSE_SAMPLES] for part in parts]


class WhisperModel:
    """Runs Whisper on lists of mono 16 kHz waveforms of any length. One over 30 s is split at pauses.

    Args:
        weights: The checkpoint.
        devices: The devices to run on.
        weights_dir: A directory to read the checkpoint from, instead of Hugging Face.

    Attributes:
        config: The architecture.
    """

    FRAME_RATE = SAMPLE_RATE // _SAMPLES_PER_FRAME

    def __init__(self, weights: HubWeights, devices: InferenceRuntime, weights_dir: Path | None = None) -> None:
        files = ModelFiles(weights, weights_dir)
        self.config = whisper.read_config(files.get_verified_path("config.json"))
        self._rules = whisper.read_decoding_rules(files.get_verified_path("generation_config.json"))
        self._token_bytes = whisper.read_tokens(files.get_verified_path("tokenizer.json"))
        read_variables = functools.partial(whisper.read_variables, config=self.config, dtype=devices.dtype)
        variables = files.load_variables("model.safetensors", read_variables, devices.dtype.name)
        self._variables = devices.replicate_variables(variables)
        self._devices = devices
        self._module = Whisper(self.config, devices.dtype)
        self._window_samples = self.config.encoder_frames * _SAMPLES_PER_FRAME
        self._buckets = Buckets(self._window_samples, _WINDOWS_PER_ACCELERATOR_BATCH * self._window_samples)
        self._get_encoder = functools.cache(self._build_encoder)

    def transcribe(self, waveforms: Sequence[np.ndarray]) -> list[str]:
        """Returns the transcript of each of `waveforms`, with letter case and punctuation, by greedy decoding."""
        transcripts = []
        for window_results in self._map_over_windows(self._transcriber, waveforms):
            texts = [self._decode_tokens(tokens) for _, tokens in window_results]
            transcripts.append(" ".join(filter(None, texts)))
        return transcripts

    def extract_features(self, waveforms: Sequence[np.ndarray], layers: tuple[int, ...]) -> list[np.ndarray]:
        """Returns the encoder's float16 states at `layers` for each of `waveforms`, `[T, len(layers), width]`.

        A frame lasts 20 ms. Layer 0 is the first block's input.
        """
        if not all(0 <= layer <= self.config.encoder_layers for layer in layers):
            raise UsageError(f"layers must be from 0 to {self.config.encoder_layers} for Whisper, got {list(layers)}.")
        return [
            np.concatenate([states[: math.ceil(len(window) / _SAMPLES_PER_FRAME)] for window, states in window_results])
            for window_results in self._map_over_windows(self._get_encoder(layers), waveforms)
        ]

    def _map_over_windows(
        self, function: BatchedFunction, waveforms: Sequence[np.ndarray]
    ) -> list[list[tuple[np.ndarray, Any]]]:
        """Returns each window of each of `waveforms`, with the output of `function` for it."""
        windows_by_waveform = [split_into_windows(waveform, self._window_samples) for waveform in waveforms]
        outputs = iter(function([BatchItem((window,)) for windows in windows_by_waveform for window in windows]))
        return [[(window, next(outputs)) for window in windows] for windows in windows_by_waveform]

    def _decode_tokens(self, tokens: np.ndarray) -> str:
        content = b"".join(self._token_bytes[token] for token in tokens if token != self._rules.end_token)
        return " ".join(content.decode(errors="replace").split())

    @functools.cached_property
    def _transcriber(self) -> BatchedFunction:
        def transcribe_windows(variables: Variables, lengths: Array, samples: Array) -> Array:
            token_limits = _MIN_TOKEN_LIMIT + lengths * _MAX_TOKENS_PER_SECOND // SAMPLE_RATE
            token_limits *= samples.any(axis=1)  # Whisper invents words for digital silence
            features = compute_features(samples, self.config.bands)
            return decode_greedily(self._module, variables, features, self._rules, token_limits)

        cache_key = (self.config, self._rules)
        return self._devices.build_batched_function(transcribe_windows, self._variables, self._buckets, cache_key)

    def _build_encoder(self, layers: tuple[int, ...]) -> BatchedFunction:
        def encode_windows(variables: Variables, lengths: jax.Array, samples: jax.Array) -> jax.Array:
            states = self._module.bind(variables).encoder(compute_features(samples, self.config.bands))
            return jnp.stack([states[layer] for layer in layers], axis=2).astype(jnp.float16)

        return self._devices.build_batched_function(
            encode_windows, self._variables, self._buckets, (self.config, layers)
        )
