"""Synthetic speech whose token durations are known exactly, to train the forced aligner on."""

import dataclasses
import functools
import hashlib
from collections.abc import Sequence

import numpy as np
import soxr

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.config.system import HubWeights
from vpjax.pseudo_speakers.gaussian import GaussianSampler
from vpjax.pseudo_speakers.key import Key
from vpjax.pseudo_speakers.types import KeyedRandom
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text.english_g2p import phonemize_english
from vpjax.text.tokenization import tokenize_text
from vpjax.training.dataset import Example
from vpjax.training.feature_cache import FeatureCache, populate_caches
from vpjax.training.task import TrainConfig
from vpjax.tts.kokoro import KokoroTTS
from vpjax.tts.types import TTSRequest

_MIN_SPAN_WORDS = 6
_MAX_SPAN_WORDS = 24
_PHRASE_BREAK_PROBABILITY = 0.1  # after each word


@dataclasses.dataclass(frozen=True)
class AlignedSpeech:
    """One synthetic utterance.

    Attributes:
        waveform: [samples] at 16 kHz.
        phones: Its phones, with a space between words.
        durations: The aligner frames of a leading silence, of each of `phones` and of a trailing silence.
    """

    waveform: np.ndarray
    phones: str
    durations: np.ndarray


class AlignedSpeechCache:
    """Holds a random span of each example's transcript, spoken by Kokoro with a random voice and timing."""

    def __init__(self, examples: Sequence[Example], weights: HubWeights, config: TrainConfig, progress: bool) -> None:
        """Synthesizes the utterances that the cache lacks.

        Args:
            examples: Utterances whose transcripts have at least one word.
            weights: Kokoro's weights.
            config: Provides the seed, the precision and the directories.
            progress: Whether to show a progress bar.
        """
        key_fields = [weights.sha256, config.seed]
        self._waveforms = FeatureCache("synthetic_waveform", key_fields, "float16", config.data.cache_dir)
        self._tokens = FeatureCache("synthetic_tokens", key_fields, "int32", config.data.cache_dir)
        load_tts = functools.cache(lambda: KokoroTTS(weights, InferenceRuntime(config.precision), config.weights_dir))

        def synthesize_example(example: Example) -> list[np.ndarray]:
            digest = hashlib.sha256(repr((config.seed, example.split.name, example.record)).encode()).digest()
            speech = synthesize_span(load_tts(), example.text, np.random.default_rng(list(digest)))
            code_points = [0, *map(ord, speech.phones), 0]
            return [speech.waveform[:, None], np.stack([code_points, speech.durations], axis=1)]

        def synthesize_examples(examples: list[Example]) -> list[list[np.ndarray]]:
            return list(map(synthesize_example, examples))

        populate_caches([self._waveforms, self._tokens], examples, synthesize_examples, progress, lambda item: item)

    def read_speech(self, example: Example) -> AlignedSpeech:
        """Returns the utterance that was made from the transcript of `example`."""
        code_points, durations = self._tokens.read_frames(example).T
        phones = "".join(map(chr, code_points[1:-1]))
        return AlignedSpeech(self._waveforms.read_frames(example)[:, 0], phones, durations)


def synthesize_span(tts: KokoroTTS, transcript: str, rng: np.random.Generator) -> AlignedSpeech:
    """Speaks a span of `transcript` with `tts`. `rng` draws the span, the voice, the pauses, the tempo and the F0."""
    all_words = [
        phones for phones in phonemize_english(tokenize_text(transcript, "characters", False).split()) if phones
    ]
    start = rng.integers(max(len(all_words) - _MAX_SPAN_WORDS // 2, 1))
    words = all_words[start : start + rng.integers(_MIN_SPAN_WORDS, _MAX_SPAN_WORDS)]
    phrase_starts = np.flatnonzero(rng.random(len(words) - 1) < _PHRASE_BREAK_PROBABILITY) + 1
    text = ", ".join(" ".join(phrase) for phrase in np.split(np.array(words), phrase_starts)) + "."
    request = TTSRequest(text, GaussianSampler().sample_speaker(KeyedRandom(Key(rng.bytes(32)), ())))
    [natural_durations] = tts.predict_durations([request])

    # Human timing varies more than the TTS model's.
    tokens = np.array(list(f"^{text}$"))
    word_indices = np.cumsum(tokens == " ")
    duration_scales = rng.uniform(0.85, 1.25) * rng.lognormal(0, 0.12, word_indices[-1] + 1)[word_indices]
    pause_durations = rng.uniform(2, 24, len(tokens))
    durations = np.where(tokens == ",", pause_durations, natural_durations * duration_scales)
    durations = np.maximum(durations.round(), 1).astype(int)
    request.durations = durations
    [f0_hz] = tts.predict_f0([request])
    request.f0_hz = f0_hz * rng.uniform(0.85, 1.15)
    [speech] = tts.synthesize_speech([request])

    # The aligner's input has no punctuation, so a mark's frames go to the space or the silence after it.
    is_punctuation = np.isin(tokens, [",", "."])
    merged_durations = durations + np.roll(durations * is_punctuation, 1)
    phones = "".join(tokens[~is_punctuation][1:-1])
    waveform = soxr.resample(speech.waveform, tts.sample_rate, SAMPLE_RATE)
    return AlignedSpeech(waveform, phones, merged_durations[~is_punctuation])
