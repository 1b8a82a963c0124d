"""Evaluates a user's Python function from samples to samples."""

import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tqdm
from numpy.typing import ArrayLike

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.decode import AudioSource
from vpjax.audio.stream import convert_to_float_samples
from vpjax.data.corpus import Utterance
from vpjax.errors import AudioError, UsageError, VpjaxError
from vpjax.evaluation.challenge_directory import DEFAULT_SUFFIX, ChallengeDirectoryWriter, check_ids_name_files
from vpjax.evaluation.datasets import Dataset
from vpjax.evaluation.systems_under_test import AnonymizedSpeech
from vpjax.evaluation.waveforms import load_waveform
from vpjax.utils.iterators import parallel_map

AnonymizeFunction = Callable[[np.ndarray, int], ArrayLike]


class FunctionSystem:
    """Calls a function on each utterance. It implements `SystemUnderTest`.

    A function can depend on anything, so no hash shows that it is unchanged, and every evaluation calls it again. The
    later stages are cached by the content of its outputs.

    Args:
        function: Maps float32 samples of shape [samples] and their sample rate in Hz to samples at the same rate. It
            refuses an utterance by raising `AudioError`.
        name: The name in the report, or None for the function's name.
        suffix: The suffix of the anonymized sets' names, or None for `_anon`.
        progress: Whether to show progress bars.
    """

    level = None

    def __init__(self, function: AnonymizeFunction, name: str | None, suffix: str | None, progress: bool) -> None:
        self._function = function
        self.suffix = suffix or DEFAULT_SUFFIX
        self._progress = progress
        definition = function.func if isinstance(function, functools.partial) else function
        qualified_name = getattr(definition, "__qualname__", type(definition).__qualname__)
        self.name = name or qualified_name.rpartition(".")[2].strip("<>")
        self.description = {"function": f"{getattr(definition, '__module__', None)}:{qualified_name}"}

    def has_dataset(self, dataset: Dataset) -> bool:
        """Returns True, since the function anonymizes any `dataset`."""
        return True

    def check_dataset(self, dataset: Dataset) -> list[AudioSource]:
        """Checks that the ids of `dataset` can name its outputs. The function reads no further audio."""
        check_ids_name_files(dataset)
        return []

    def anonymize_dataset(self, dataset: Dataset, system_directory: Path, is_training: bool) -> AnonymizedSpeech:
        """Anonymizes `dataset` into `system_directory`. The function sees no speaker, so `is_training` is unused."""
        writer = ChallengeDirectoryWriter(dataset, system_directory, self.suffix, SAMPLE_RATE)
        waveforms = parallel_map(load_waveform, [utterance.audio for utterance in dataset.utterances])
        utterances = tqdm.tqdm(dataset.utterances, desc="Anonymizing", unit=" files", disable=not self._progress)
        for utterance, waveform in zip(utterances, waveforms, strict=True):
            try:
                output = self._call_function(utterance, waveform)
            except AudioError as error:
                writer.add_refusal(utterance, str(error))
            else:
                writer.add_waveform(utterance, output)
        return writer.finish_directory()

    def _call_function(self, utterance: Utterance, waveform: np.ndarray) -> np.ndarray:
        """Returns the output for `waveform`, [samples, channels] within [-1, 1], or raises `AudioError` to refuse."""
        try:
            returned = self._function(waveform, SAMPLE_RATE)
        except AudioError:
            raise
        except Exception as error:  # the user's code can raise anything
            raise VpjaxError(
                f"The function {self.name} raised {type(error).__name__} on {utterance.audio.path}: {error}. "
                "To refuse an utterance and continue, raise vpjax.AudioError."
            ) from error
        try:
            output = convert_to_float_samples(np.asarray(returned), "it")
        except (ValueError, TypeError, RuntimeError) as error:  # a tensor on a GPU raises one of the last two
            raise UsageError(
                f"The function {self.name} must return an array of samples, and returned a {type(returned).__name__} "
                f"for {utterance.audio.path}: {error}"
            ) from None
        if not np.isfinite(output).all():
            raise AudioError("its output holds NaN or infinite samples")
        return output / np.abs(output).max(initial=1)  # 16-bit audio would clip a peak above 1
