"""The public class that speaks English text, with FastSpeech 2 or Kokoro."""

import functools
import os
from collections.abc import Iterable, Sequence

import numpy as np

from vpjax.checkpoints.metadata import TTSMetadata
from vpjax.config.system import HubWeights
from vpjax.errors import UsageError
from vpjax.runtime.argument_validation import validate_phones, validate_sharpening, validate_strings
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text import articulation
from vpjax.tts import fastspeech2
from vpjax.tts.kokoro import KokoroTTS
from vpjax.utils.files import parse_local_path
from vpjax.vocoder.types import Frames
from vpjax.vocoder.vocoder import Vocoder


class TextToSpeech:
    """Synthesizes English text. FastSpeech 2 also takes phones, and returns `Frames` for a `Vocoder`.

    Args:
        model: `fastspeech2`, an export, a training run's directory, or `kokoro`, the default system's model.
        sharpening: The fraction by which to deepen FastSpeech 2's predicted formants, from 0 to 2.
        precision: `auto`, `bfloat16` or `float32`.
        weights_dir: A directory to read Kokoro from, instead of Hugging Face.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = "fastspeech2",
        *,
        sharpening: float = 0.3,
        precision: str = "auto",
        weights_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        validate_sharpening(sharpening)
        self._precision = precision
        self._model: KokoroTTS | fastspeech2.FastSpeech2Synthesizer
        if model == "kokoro":
            weights_path = None if weights_dir is None else parse_local_path(weights_dir)
            self._model = KokoroTTS(HubWeights.from_name("kokoro"), InferenceRuntime(precision), weights_path)
        else:
            self._model = fastspeech2.FastSpeech2Synthesizer(model, sharpening=sharpening, precision=precision)

    @property
    def sample_rate(self) -> int:
        """The rate in Hz of the waveforms from `synthesize`."""
        return self._model.sample_rate if isinstance(self._model, KokoroTTS) else self._vocoder.rate

    @property
    def metadata(self) -> TTSMetadata:
        """The header of FastSpeech 2's export."""
        return self._get_acoustic_model("metadata").metadata

    def synthesize(self, texts: Iterable[str], voices: np.ndarray) -> list[np.ndarray]:
        """Synthesizes English texts of any length. FastSpeech 2's frames pass through the default `Vocoder`.

        Args:
            texts: One string per utterance.
            voices: Speaker embeddings, shape `[len(texts), D]`. For `kokoro`, D is 256, and `GaussianSampler.sample`
                draws them. For `fastspeech2`, D is 704, and `EmbeddingGenerator.sample` draws them.

        Returns:
            A float32 waveform, `[samples]` at `sample_rate`, per utterance.
        """
        if isinstance(self._model, KokoroTTS):
            phones = validate_phones(map(self.phones, validate_strings(texts, "texts")))
            return self._model.synthesize_phones(phones, voices)
        return self._vocoder.render(self.speak(texts, voices))

    @staticmethod
    def phones(text: str) -> str:
        """Converts the English `text` to a phone string.

        Each character is one token: a phone, a stress mark, a word break (space), a pause (`,`) or a silence (`.`).
        """
        return articulation.convert_text_to_tokens(text)

    def speak(self, texts: Iterable[str], voices: np.ndarray) -> list[Frames]:
        """Synthesizes the frames of English texts, with FastSpeech 2.

        Args:
            texts: One string per utterance.
            voices: Speaker embeddings, shape `[len(texts), D]`. The shipped model takes an `xvector` embedding
                concatenated with an `ecapa` one, so D is 704.

        Returns:
            One `Frames` per utterance.
        """
        acoustic_model = self._get_acoustic_model("speak")
        return acoustic_model.speak_phones(map(self.phones, validate_strings(texts, "texts")), voices)

    def durations(self, phones: Iterable[str], voices: np.ndarray) -> list[np.ndarray]:
        """Predicts the duration of each token, with FastSpeech 2.

        Args:
            phones: One phone string per utterance, as `phones` returns it.
            voices: Speaker embeddings, shape `[len(phones), D]`.

        Returns:
            For each utterance, the integer number of 10 ms frames of each character of its phone string.
        """
        return self._get_acoustic_model("durations").durations(phones, voices)

    def speak_phones(
        self,
        phones: Iterable[str],
        voices: np.ndarray,
        *,
        durations: Sequence[np.ndarray] | None = None,
        tracks: Sequence[np.ndarray] | None = None,
    ) -> list[Frames]:
        """Synthesizes the frames of phone strings with FastSpeech 2, optionally with given durations and F0.

        Args:
            phones: One phone string per utterance, as `phones` returns it.
            voices: Speaker embeddings, shape `[len(phones), D]`.
            durations: For each utterance, the integer number of 10 ms frames of each token, from 1 to 500. By default,
                they are predicted.
            tracks: For each utterance, F0 in Hz for each of those frames, with 0 where unvoiced. By default, it is
                predicted.

        Returns:
            One `Frames` per utterance.
        """
        return self._get_acoustic_model("speak_phones").speak_phones(phones, voices, durations=durations, tracks=tracks)

    @functools.cached_property
    def _vocoder(self) -> Vocoder:
        return Vocoder(precision=self._precision)

    def _get_acoustic_model(self, member: str) -> fastspeech2.FastSpeech2Synthesizer:
        if isinstance(self._model, KokoroTTS):
            raise UsageError(f"`{member}` needs a FastSpeech 2 model, but model is kokoro. Use `synthesize`.")
        return self._model
