"""Measures how far the output's word onsets are from the source's, with an ASR model that the cascade doesn't use.

python evaluate/experiments/onsets.py --original=KALDI_DIR --anonymized=KALDI_DIR

Make the anonymized directory with --keep_names --keep=timing.
"""

import difflib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from absl import app, flags

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.data.corpus import Utterance
from vpjax.data.discovery import find_corpus

_ORIGINAL = flags.DEFINE_multi_string("original", None, "A Kaldi directory.", required=True)
_ANONYMIZED = flags.DEFINE_multi_string("anonymized", None, "Its anonymized copy.", required=True)


def transcribe_utterance(asr: Callable, utterance: Utterance) -> tuple[list[str], np.ndarray]:
    """Returns the words that the `transformers` pipeline `asr` recognizes in `utterance`, and their onsets in ms."""
    with utterance.audio.open() as stream:
        waveform = stream.resample(SAMPLE_RATE).to_array()[:, 0]
    words = asr(waveform, return_timestamps="word")["chunks"]
    return [word["text"] for word in words], 1000 * np.array([word["timestamp"][0] for word in words])


def measure_onset_errors(asr: Callable, original: Utterance, anonymized: Utterance) -> list[float]:
    """Returns the delay in ms of each word that `asr` recognizes in both `original` and `anonymized`."""
    original_words, original_onsets = transcribe_utterance(asr, original)
    anonymized_words, anonymized_onsets = transcribe_utterance(asr, anonymized)
    matcher = difflib.SequenceMatcher(None, original_words, anonymized_words, autojunk=False)
    errors = []
    for original_index, anonymized_index, word_count in matcher.get_matching_blocks():
        for offset in range(word_count):
            errors.append(anonymized_onsets[anonymized_index + offset] - original_onsets[original_index + offset])
    return errors


def main(_: list[str]) -> None:
    """Prints the distribution of the onset errors."""
    import transformers

    asr = transformers.pipeline("automatic-speech-recognition", "facebook/wav2vec2-base-960h")
    errors = []
    for original_path, anonymized_path in zip(_ORIGINAL.value, _ANONYMIZED.value, strict=True):
        original_utterances = find_corpus(Path(original_path)).utterances
        anonymized_utterances = find_corpus(Path(anonymized_path)).utterances
        for original, anonymized in zip(original_utterances, anonymized_utterances, strict=True):
            errors += measure_onset_errors(asr, original, anonymized)
    median, percentile_90 = np.percentile(np.abs(errors), [50, 90])
    print(f"{len(errors)} words: median error {median:.0f} ms, 90th percentile {percentile_90:.0f} ms")
    print(f"mean error {np.mean(np.abs(errors)):.0f} ms, bias {np.mean(errors):+.0f} ms")


if __name__ == "__main__":
    app.run(main)
