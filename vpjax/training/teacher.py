"""Makes the distilled generator's training data: Kokoro speaks varied phrases, and its generator's I/O is kept.

The phrases cover what the cascade asks of the generator: one word to 32 s, another speaker's timing with long pauses
(`keep: timing`), and another speaker's intonation (`keep: prosody`). Some also have voices, phones and energy
contours from outside the default system's range.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vpjax.checkpoints.strict_importer import Variables
from vpjax.config.system import KOKORO_GENERATOR, HubWeights
from vpjax.models.distilled_generator import normalize_features
from vpjax.models.styletts2 import StyleTTS2
from vpjax.pseudo_speakers.gaussian import GaussianSampler
from vpjax.pseudo_speakers.types import PseudoSpeaker
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text.english_g2p import phonemize_english
from vpjax.tts.kokoro import DecoderInputs, KokoroTTS
from vpjax.tts.types import TTSRequest

_MAX_WORDS = 90
_MAX_SECONDS = 32
_COMMA_PROBABILITY = 0.1  # after each word
_MIN_PAUSE_SECONDS = 0.2
_MAX_PAUSE_SECONDS = 2.5
_MIN_VOICED_HZ = 50
_F0_RANGE_HZ = (70, 520)

# The fraction of phrases with each kind of variation.
_TIMING_PROBABILITY = 0.4
_INTONATION_PROBABILITY = 0.3
_ENERGY_PROBABILITY = 0.1
_MIXED_VOICE_PROBABILITY = 0.2
_FOREIGN_PHONES_PROBABILITY = 0.1


class TeacherExample(NamedTuple):
    """The generator's inputs and the teacher's output for one phrase of `F` frames.

    Attributes:
        frames: `[F, C + 300]`: each frame's normalized features, then its samples.
        f0_hz: `[F, 1]`.
        summary: `[1, D]`, from `normalize_features`.
    """

    frames: np.ndarray
    f0_hz: np.ndarray
    summary: np.ndarray


@dataclasses.dataclass(frozen=True)
class TeacherPrompt:
    """The `phones` of a phrase, and the random generator `rng` that draws its voice and its prosody."""

    phones: str
    rng: np.random.Generator


def sample_prompt(text: str, rng: np.random.Generator) -> TeacherPrompt:
    """Returns a phrase of the words of `text`, which repeat if needed. `rng` draws its length log-uniformly."""
    words = text.split()
    word_count = int(math.exp(rng.uniform(0, math.log(_MAX_WORDS + 1))))
    first_index = int(rng.integers(max(len(words) - word_count, 0) + 1))
    word_phones = phonemize_english(
        list(itertools.islice(itertools.cycle(words), first_index, first_index + word_count))
    )
    punctuated = " ".join(phones + "," * (rng.random() < _COMMA_PROBABILITY) for phones in word_phones)
    final_mark = ".,?"[rng.choice(3, p=[0.8, 0.15, 0.05])]
    return TeacherPrompt(punctuated[: KokoroTTS.max_phones - 1].rstrip(", ") + final_mark, rng)


class Teacher:
    """Kokoro with its own generator.

    Args:
        weights: The model on Hugging Face.
        precision: The type of its matrix products.
        weights_dir: A directory to read the weights from, instead of Hugging Face.
    """

    def __init__(self, weights: HubWeights, precision: str, weights_dir: Path | None) -> None:
        self._tts = KokoroTTS(weights, InferenceRuntime(precision), weights_dir, KOKORO_GENERATOR)
        self._decode = self._tts.build_decoder(_record_generator)
        self._sampler = GaussianSampler()
        self._letters = sorted(filter(str.isalpha, self._tts.phone_inventory))

    def generate_examples(self, prompts: Sequence[TeacherPrompt]) -> list[TeacherExample]:
        """Speaks each of the `prompts` in a new voice."""
        requests = [TTSRequest(self._vary_phones(prompt), self._sample_speaker(prompt.rng)) for prompt in prompts]
        for prompt, request, durations in zip(prompts, requests, self._tts.predict_durations(requests), strict=True):
            request.durations = _vary_durations(durations, prompt.phones, prompt.rng)
        for prompt, request, f0_hz in zip(prompts, requests, self._tts.predict_f0(requests), strict=True):
            request.f0_hz = _vary_f0(np.asarray(f0_hz), prompt.rng)
            if prompt.rng.random() < _ENERGY_PROBABILITY:
                request.state.energy = request.state.energy + 0.5 * _sample_contour(len(f0_hz), 40, prompt.rng)

        examples = []
        for request, (frames, summary) in zip(requests, self._decode(requests), strict=True):
            assert request.f0_hz is not None
            examples.append(TeacherExample(frames[: len(request.f0_hz)], request.f0_hz[:, None], summary[None]))
        return examples

    def _sample_speaker(self, rng: np.random.Generator) -> PseudoSpeaker:
        voice, other_voice = self._sampler.sample(2, rng)
        if rng.random() < _MIXED_VOICE_PROBABILITY:
            voice += np.float32(rng.uniform(-0.4, 0.5)) * (other_voice - voice)
        return PseudoSpeaker(voice)

    def _vary_phones(self, prompt: TeacherPrompt) -> str:
        """Sometimes replaces a fifth of the phones with any of Kokoro's, which include other languages'."""
        rng = prompt.rng
        if rng.random() >= _FOREIGN_PHONES_PROBABILITY:
            return prompt.phones
        return "".join(
            rng.choice(self._letters) if phone.isalpha() and rng.random() < 0.2 else phone for phone in prompt.phones
        )


def _record_generator(model: StyleTTS2, variables: Variables, inputs: DecoderInputs) -> tuple[jax.Array, jax.Array]:
    """Returns the `frames` `[B, F, C + 300]` and the `summary` `[B, D]` of a batch of `TeacherExample`."""
    features = inputs.compute_features(model)
    normalized, summary = normalize_features(features, inputs.timbre_style, 2 * inputs.frame_lengths)
    samples = model.decode(*inputs).reshape(*features.shape[:2], -1)
    return jnp.concatenate([normalized, samples], axis=-1).astype(jnp.float16), summary


def _vary_durations(predicted: np.ndarray, phones: str, rng: np.random.Generator) -> np.ndarray:
    """Returns whole frames for each token: the `predicted` ones, sometimes stretched word by word and with pauses."""
    durations = np.array(predicted, float)
    if rng.random() < _TIMING_PROBABILITY:
        tokens = np.array(list(f" {phones} "))
        word_indices = np.cumsum(tokens == " ")
        durations *= np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.2, word_indices[-1] + 1))[word_indices]
        inner_commas = np.flatnonzero(tokens[:-2] == ",")
        pause_seconds = np.exp(
            rng.uniform(math.log(_MIN_PAUSE_SECONDS), math.log(_MAX_PAUSE_SECONDS), len(inner_commas))
        )
        durations[inner_commas] = pause_seconds * KokoroTTS.frame_rate
    max_total = _MAX_SECONDS * KokoroTTS.frame_rate
    whole_frames = np.maximum(durations.round(), 1).astype(int)
    if whole_frames.sum() > max_total:
        extra_frames = whole_frames - 1
        whole_frames = 1 + extra_frames * (max_total - len(whole_frames)) // extra_frames.sum()
    return whole_frames


def _vary_f0(predicted_hz: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns `predicted_hz`, sometimes with a random contour in its voiced frames, as rough as a tracker's."""
    is_voiced = predicted_hz > _MIN_VOICED_HZ
    if rng.random() >= _INTONATION_PROBABILITY or not is_voiced.any():
        return predicted_hz
    frame_count = len(predicted_hz)
    z_scores = 0.8 * _sample_contour(frame_count, 40, rng) + 0.7 * _sample_contour(frame_count, 10, rng)
    z_scores += rng.uniform(0, 0.15) * _sample_contour(frame_count, 2, rng)
    z_scores += np.repeat(rng.normal(0, 2, frame_count) * (rng.random(frame_count) < 0.02), 5)[:frame_count]
    median_hz = np.median(predicted_hz[is_voiced]) * math.exp(rng.normal(0.03, 0.1))
    varied_hz = np.clip(median_hz * np.exp(rng.uniform(0.1, 0.25) * np.clip(z_scores, -3, 3)), *_F0_RANGE_HZ)
    return np.where(is_voiced, varied_hz, predicted_hz).astype(np.float32)


def _sample_contour(frame_count: int, knot_spacing: int, rng: np.random.Generator) -> np.ndarray:
    """Returns `[frame_count]` values that interpolate standard normal ones, which are `knot_spacing` frames apart."""
    knots = rng.normal(size=frame_count // knot_spacing + 2)
    return np.interp(np.arange(frame_count) / knot_spacing, np.arange(len(knots)), knots).astype(np.float32)
