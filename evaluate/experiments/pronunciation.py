"""Measures how often the default system keeps the pronunciation of an ambiguous word.

Piper, a TTS model on which nothing in vpjax was trained, speaks each sentence with the word's `expected` phones. A case
passes if the phones that the system sends to its own TTS model are nearer to `expected` than to `rejected`.

python evaluate/experiments/pronunciation.py --cases=evaluate/experiments/pronunciation_test.tsv
"""

import contextlib
import csv
import functools
import json
import re
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
import soxr
from absl import app, flags
from rapidfuzz.distance import Levenshtein

import vpjax
from vpjax.asr.alignment import WordAligner, phonemize_phrase
from vpjax.asr.long_form import LongFormTranscriber
from vpjax.asr.parakeet import ParakeetASR
from vpjax.audio.stream import AudioStream
from vpjax.config.system import HubWeights
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text.english_g2p import phonemize_english
from vpjax.text.lexicon import STRESS_MARKS, VOWELS

_CASES = flags.DEFINE_string("cases", None, "A TSV file with text, word, expected and rejected.", required=True)

_SAMPLE_RATE = 16000
_PIPER_VOICES = ("en/en_US/ljspeech/medium/en_US-ljspeech-medium", "en/en_US/john/medium/en_US-john-medium")
_PIPER_SCALES = np.float32([0.4, 1.15, 0.4])  # noise, duration and duration noise: clear and unhurried
# Both voices were trained on the phones of eSpeak NG's British English, which has no /r/ after a vowel.
_RHOTIC_VOWELS = {"ɜɹ": "ɜː", "əɹ": "ə", "ɑɹ": "ɑː", "ɔɹ": "ɔː", "ɪɹ": "iə", "ɛɹ": "eə", "ʊɹ": "ʊə"}
_MISAKI_TO_ESPEAK = {
    "ˈi": "ˈiː", "ˌi": "ˌiː", "u": "uː", "ɑ": "ɒ", "ɔ": "ɔː", "æ": "a", "A": "eɪ", "I": "aɪ", "O": "əʊ", "W": "aʊ",
    "Y": "ɔɪ", "T": "t", "ʤ": "dʒ", "ʧ": "tʃ", "ᵊ": "ə", "ᵻ": "ɪ",
}  # fmt: skip
_MISAKI_SYMBOL = re.compile(
    f"(?:{'|'.join(_RHOTIC_VOWELS)})(?![{STRESS_MARKS}{''.join(VOWELS)}])|{'|'.join(_MISAKI_TO_ESPEAK)}"
)


@functools.cache
def load_piper_voice(name: str) -> tuple[onnxruntime.InferenceSession, dict]:
    """Returns the network and the config of the Piper voice `name`."""
    download = functools.partial(huggingface_hub.hf_hub_download, "rhasspy/piper-voices")
    config = json.loads(Path(download(f"{name}.onnx.json")).read_bytes())
    return onnxruntime.InferenceSession(download(f"{name}.onnx")), config


def synthesize_source(phones: str, voice_name: str) -> np.ndarray:
    """Returns `phones`, in misaki's alphabet, spoken by a Piper voice as `[samples, 1]` at 16 kHz."""
    session, config = load_piper_voice(voice_name)
    ipa = _MISAKI_SYMBOL.sub(lambda match: (_RHOTIC_VOWELS | _MISAKI_TO_ESPEAK)[match[0]], phones)
    tokens = [config["phoneme_id_map"][symbol][0] for symbol in "_".join(f"^{ipa}.$")]
    inputs = {"input": [tokens], "input_lengths": [len(tokens)], "scales": _PIPER_SCALES}
    [waveform] = session.run(None, inputs)
    return np.pad(soxr.resample(waveform.ravel(), config["audio"]["sample_rate"], _SAMPLE_RATE), 3200)[:, None]


def phonemize_case(case: dict[str, str], column: str) -> str:
    """Returns the phones of the case's text, with those of `column` for its word. `a#2` names the second "a"."""
    words = case["text"].split()
    word, _, occurrence = case["word"].partition("#")
    indices = [index for index, text in enumerate(words) if text == word]
    fixed_phones: list[str | None] = [None] * len(words)
    fixed_phones[indices[min(int(occurrence or 1), len(indices)) - 1]] = case[column]
    return " ".join(phonemize_english(words, fixed_phones))


def is_correct(case: dict[str, str], phones: str) -> bool:
    """Returns whether `phones` are nearer to the case's expected phones than to its rejected ones."""
    expected_distance, rejected_distance = (
        Levenshtein.distance(phonemize_case(case, column).replace(" ", ""), phones.replace(" ", ""))
        for column in ("expected", "rejected")
    )
    return expected_distance < rejected_distance


def main(_: list[str]) -> None:
    """Prints each failed case, and the counts with and without the audio's evidence."""
    with Path(_CASES.value).open(encoding="utf-8") as file:
        cases = list(csv.DictReader(file, delimiter="\t"))
    onnxruntime.set_seed(0)
    runtime = InferenceRuntime()
    g2p = vpjax.EnglishG2P()
    asr = ParakeetASR(HubWeights.from_name("parakeet"), runtime)
    transcriber = LongFormTranscriber(asr, WordAligner(g2p, runtime, with_f0=False), runtime.prefetch_seconds)
    correct_count = 0
    text_only_count = 0
    for index, case in enumerate(cases):
        samples = synthesize_source(phonemize_case(case, "expected"), _PIPER_VOICES[index % len(_PIPER_VOICES)])
        open_audio = functools.partial(contextlib.nullcontext, AudioStream.from_array(samples, _SAMPLE_RATE))
        recording = vpjax.Recording(open_audio, "", str(index), None, _SAMPLE_RATE)
        [words] = next(transcriber.transcribe_recordings([recording])).channel_words
        texts = [word.text for word in words]
        phones = " ".join(phonemize_phrase(g2p, words))
        correct_count += is_correct(case, phones)
        text_only_count += is_correct(case, " ".join(phonemize_english(texts)))
        if not is_correct(case, phones):
            print(f"failed: {case['text']} | {' '.join(texts)} | {phones}", flush=True)
    print(f"{correct_count} of {len(cases)} correct; {text_only_count} from the text alone")


if __name__ == "__main__":
    app.run(main)
