"""Measures the error rates of ASR models on Kaldi directories, against the lexicon's phones or the transcripts' words.

python evaluate/experiments/recognizers.py --data=data/dev_enrolls,data/dev_trials_f,data/dev_trials_m
"""

import time
from pathlib import Path

import jiwer
from absl import app, flags

import vpjax
from vpjax.data.corpus import Utterance
from vpjax.evaluation.datasets import read_kaldi_dataset
from vpjax.text import tokenization

_DATA = flags.DEFINE_list("data", None, "Kaldi directories with a `text`.", required=True)
_MODELS = flags.DEFINE_list("models", ["conformer_phones", "conformer_speaker"], "Names or paths.")


def measure_error_rates(model_name: str, utterances: list[Utterance]) -> str:
    """Returns a line with the error rates of the model `model_name` on `utterances`."""
    model = vpjax.Transcriber(model_name)
    units = model.metadata.units
    references = [tokenization.tokenize_text(utterance.text, units, punctuation=False) for utterance in utterances]
    hypotheses = [transcript.text for transcript in model.transcribe([utterance.audio for utterance in utterances])]
    scored_references = [tokenization.strip_unscored_symbols(text, units) for text in references]
    scored_hypotheses = [tokenization.strip_unscored_symbols(text, units) for text in hypotheses]
    symbol_error_rate = jiwer.cer(scored_references, scored_hypotheses)
    if units == "phones":
        return f"PER {symbol_error_rate:.2%}; with stress marks and word breaks {jiwer.cer(references, hypotheses):.2%}"
    return f"CER {symbol_error_rate:.2%}, WER {jiwer.wer(scored_references, scored_hypotheses):.2%}"


def main(_: list[str]) -> None:
    """Prints the error rates and the run time of each of `--models`."""
    utterances = [utterance for path in _DATA.value for utterance in read_kaldi_dataset(Path(path)).utterances]
    for model_name in _MODELS.value:
        start_time = time.perf_counter()
        error_rates = measure_error_rates(model_name, utterances)
        print(f"{model_name}: {error_rates}; {time.perf_counter() - start_time:.0f} s")


if __name__ == "__main__":
    app.run(main)
