"""The default system on the runtimes that its weights were published for: `transformers` and ONNX Runtime.

`end_to_end.py` runs this as a subprocess. It does less than vpjax: no alignment, checksums, resuming or report.
"""

import time
from pathlib import Path

import baseline_networks
import numpy as np
import soundfile
import soxr
from absl import app, flags
from baseline_networks import SAMPLE_RATE, TTS_MODELS, TTS_SAMPLE_RATE
from timing import CORE_COUNT

_INPUT = flags.DEFINE_string("input", None, "A directory of 16 kHz mono files, each under 30 s.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The directory to write.", required=True)
_STYLE = flags.DEFINE_string("style", None, "A .npy file with one style vector.", required=True)
_PRECISION = flags.DEFINE_enum("precision", "int8", ["bfloat16", "float32", "int8"], "The ASR model's precision.")
_TTS_MODEL = flags.DEFINE_enum("tts_model", "model", TTS_MODELS, "The name of Kokoro's ONNX file.")
_BATCH = flags.DEFINE_integer("batch", 4, "The ASR model's batch size, over files sorted by length.")
_WORKERS = flags.DEFINE_integer("workers", CORE_COUNT, "The maximum number of utterances to synthesize at once.")

_ONNX_GAIN = 1.5  # The export omits the inverse STFT's division by the window's power.


def main(_: list[str]) -> None:
    """Transcribes and resynthesizes each input file, and prints the time of both stages."""
    waveforms = [soundfile.read(path, dtype="float32")[0] for path in Path(_INPUT.value).iterdir()]
    transcribe = baseline_networks.load_asr("parakeet", _PRECISION.value)
    synthesize = baseline_networks.load_tts(min(_WORKERS.value, len(waveforms)), _TTS_MODEL.value)

    start_time = time.perf_counter()
    phones = list(map(baseline_networks.convert_text_to_phones, transcribe(waveforms, _BATCH.value)))
    asr_end_time = time.perf_counter()

    output_directory = Path(_OUTPUT.value)
    output_directory.mkdir()
    styles = [np.load(_STYLE.value)] * len(phones)
    longest_first = phones[::-1]
    for index, waveform in enumerate(synthesize(longest_first, styles)):
        resampled = soxr.resample(waveform / _ONNX_GAIN, TTS_SAMPLE_RATE, SAMPLE_RATE)
        soundfile.write(output_directory / f"{index}.wav", resampled, SAMPLE_RATE)
    print(f"ASR {asr_end_time - start_time:.1f} s, TTS {time.perf_counter() - asr_end_time:.1f} s")


if __name__ == "__main__":
    app.run(main)
