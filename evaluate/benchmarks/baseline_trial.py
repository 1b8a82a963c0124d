"""Times each precision of the baseline's two networks on a few files, and checks that its output is sound.

python evaluate/benchmarks/baseline_trial.py --file=A.wav --file=B.wav --style=style.npy

`end_to_end.py` runs this as a subprocess. The last line of its output is JSON: for each stage, a list of the sound
settings, each with its flags for `baseline_cascade.py`, its loading time and its time per second of input.
"""

import functools
import json
import sys
import time
from collections.abc import Callable

import jiwer
import numpy as np
import soundfile
import soxr
from absl import app, flags
from timing import CORE_COUNT

_FILES = flags.DEFINE_multi_string("file", None, "A 16 kHz mono file of a few seconds.", required=True)
_STYLE = flags.DEFINE_string("style", None, "A .npy file with one style vector.", required=True)

_MAX_WORD_ERROR_RATE = 0.1  # against the float32 network's words
_ASR_BATCH_SIZES = (1, 4)


def time_call[Result](function: Callable[[], Result]) -> tuple[Result, float]:
    """Returns the result of `function()`, and its wall-clock seconds."""
    start_time = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start_time


def main(_: list[str]) -> None:
    """Prints each setting's times and word error rate, and then the sound settings."""
    import baseline_networks
    from baseline_networks import SAMPLE_RATE, TTS_SAMPLE_RATE

    waveforms = sorted((soundfile.read(path, dtype="float32")[0] for path in _FILES.value), key=len)
    input_seconds = sum(map(len, waveforms)) / SAMPLE_RATE
    settings: dict[str, list[dict]] = {"asr": [], "tts": []}
    reference_texts: dict[str, list[str]] = {}

    def record_setting(stage: str, options: list[str], load_seconds: float, seconds: float, texts: list[str]) -> None:
        error_rate = jiwer.wer(reference_texts.setdefault(stage, texts), texts)
        times = f"loading {load_seconds:.1f} s, running {seconds:.1f} s"
        print(f"  {' '.join(options)}: {times}, {error_rate:.0%} of words differ", file=sys.stderr, flush=True)
        if error_rate <= _MAX_WORD_ERROR_RATE:
            setting = {"flags": options, "load_seconds": load_seconds, "real_time_factor": seconds / input_seconds}
            settings[stage].append(setting)

    baseline_networks.import_asr_classes()  # Every setting needs these, so none is charged for them.
    for precision in baseline_networks.list_precisions(with_int8=True):
        transcribe = None  # frees the previous model
        transcribe, load_seconds = time_call(functools.partial(baseline_networks.load_asr, "parakeet", precision))
        _, first_call_seconds = time_call(functools.partial(transcribe, waveforms[:1], 1))
        _, second_call_seconds = time_call(functools.partial(transcribe, waveforms[:1], 1))
        load_seconds += max(first_call_seconds - second_call_seconds, 0)  # Mapped weights are read at their first use.
        for batch_size in _ASR_BATCH_SIZES:
            texts, seconds = time_call(functools.partial(transcribe, waveforms, batch_size))
            record_setting("asr", [f"--precision={precision}", f"--batch={batch_size}"], load_seconds, seconds, texts)

    phones = list(map(baseline_networks.convert_text_to_phones, reference_texts["asr"]))
    styles = [np.load(_STYLE.value)] * len(phones)
    for model_name in baseline_networks.list_tts_models():
        synthesize, load_seconds = time_call(functools.partial(baseline_networks.load_tts, CORE_COUNT, model_name))
        outputs, seconds = time_call(functools.partial(synthesize, phones, styles))
        resampled = [soxr.resample(output, TTS_SAMPLE_RATE, SAMPLE_RATE) for output in outputs]
        texts = [text for waveform in resampled for text in transcribe([waveform], 1)]
        record_setting("tts", [f"--tts_model={model_name}"], load_seconds, seconds, texts)
    print(json.dumps(settings))


if __name__ == "__main__":
    app.run(main)
