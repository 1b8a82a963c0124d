"""A conformer from `vpjax train` as a cascade's ASR model, decoded greedily from its CTC head."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from vpjax.asr.ctc_decoding import WORD_START, decode_greedy
from vpjax.asr.types import ASR, ConfidenceThresholds, Transcript
from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.checkpoints import exports
from vpjax.checkpoints.metadata import RecognizerMetadata
from vpjax.checkpoints.strict_importer import Variables
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text.lexicon import PHONES
from vpjax.vc.content_encoder import build_waveform_runner

_MAX_SYMBOLS_PER_WORD = 64


class TrainedCtcASR(ASR):
    """Recognizes words in letters or in phones, whichever the model was trained on.

    Args:
        model: A shipped name, an export or a training run's directory.
        runtime: The devices and the precision.
        weights_dir: A directory to read wav2vec 2.0 from, instead of Hugging Face.
    """

    # A word's confidence is the lowest over its phones or letters, so right words score lower than with word pieces.
    thresholds = ConfidenceThresholds(passage=(0.2, 0.5))

    def __init__(self, model: str, runtime: InferenceRuntime, weights_dir: Path | None = None) -> None:
        metadata, variables = exports.load_export(model, RecognizerMetadata)
        self._writes_phones = metadata.units == "phones"
        self._vocabulary = ["", *map(self._get_token_text, metadata.alphabet)]

        def recognize(variables: Variables, lengths: jax.Array, inputs: jax.Array) -> tuple[jax.Array, ...]:
            network = metadata.build_module(runtime.dtype).bind(variables)
            _, frame_counts, log_probabilities = network.encode(*metadata.compute_features(inputs, lengths))
            ctc_frame_counts = frame_counts * metadata.network.ctc_steps_a_frame
            return log_probabilities.argmax(-1), jnp.exp(log_probabilities.max(-1)), ctc_frame_counts

        self._recognize = build_waveform_runner(recognize, variables, metadata, metadata.frozen, runtime, weights_dir)

    def transcribe_waveforms(self, waveforms: Sequence[np.ndarray]) -> list[Transcript]:
        """Returns the words of each 16 kHz waveform, timed by their CTC spikes."""
        transcripts = []
        outputs = self._recognize(list(waveforms))
        for waveform, (tokens, probabilities, frame_count) in zip(waveforms, outputs, strict=True):
            frames = slice(frame_count)
            frame_seconds = len(waveform) / SAMPLE_RATE / frame_count
            transcript = decode_greedy(
                tokens[frames], probabilities[frames], self._vocabulary, frame_seconds, _MAX_SYMBOLS_PER_WORD
            )
            if self._writes_phones:
                words = [dataclasses.replace(word, phones=word.text) for word in transcript.words]
                transcript = dataclasses.replace(transcript, words=words)
            transcripts.append(transcript)
        return transcripts

    def _get_token_text(self, symbol: str) -> str:
        """Returns what a `symbol` of the model's alphabet adds to a word. Punctuation adds nothing."""
        if symbol == " ":
            return WORD_START
        is_spoken = symbol in PHONES if self._writes_phones else symbol.isalnum() or symbol == "'"
        return symbol if is_spoken else ""
