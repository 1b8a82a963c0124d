"""Measures time and peak memory on one long recording, and counts words that are lost or repeated between windows.

python evaluate/benchmarks/long_recording.py --librispeech=DIR --minutes=6,60

The recording is a LibriSpeech split's utterances with their pauses removed.
"""

import contextlib
import tempfile
from pathlib import Path

import jiwer
import librosa
import numpy as np
import soundfile
from absl import app, flags
from process_stats import measure_process

from vpjax.asr.alignment import WordAligner
from vpjax.asr.long_form import LongFormTranscriber
from vpjax.asr.parakeet import ParakeetASR
from vpjax.asr.types import Word
from vpjax.asr.window_merging import OVERLAP_SECONDS, WINDOW_SECONDS
from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.stream import AudioStream
from vpjax.config.system import HubWeights
from vpjax.data.recording import Recording
from vpjax.runtime.mesh import InferenceRuntime
from vpjax.text.english_g2p import EnglishG2P

_LIBRISPEECH = flags.DEFINE_string("librispeech", None, "A split in LibriSpeech's layout.", required=True)
_MINUTES = flags.DEFINE_list("minutes", ["6", "60"], "The durations to time.")
_JOIN_MINUTES = flags.DEFINE_float("join_minutes", 10, "The duration on which to count errors between windows.")


def build_recording(minutes: float) -> tuple[np.ndarray, str]:
    """Returns the waveform and the transcript of at least `minutes` of speech without pauses."""
    waveforms = []
    transcripts = []
    remaining_samples = minutes * 60 * SAMPLE_RATE
    for transcript_path in sorted(Path(_LIBRISPEECH.value).glob("*/*/*.trans.txt")):
        for line in transcript_path.read_text().splitlines():
            utterance_id, transcript = line.split(maxsplit=1)
            waveform, _ = soundfile.read(next(transcript_path.parent.glob(f"{utterance_id}.*")), dtype="float32")
            for start, end in librosa.effects.split(waveform, top_db=30):
                waveforms.append(waveform[start:end])
                remaining_samples -= end - start
            transcripts.append(transcript.lower())
            if remaining_samples <= 0:
                return np.concatenate(waveforms), " ".join(transcripts)
    raise app.UsageError(f"--librispeech={_LIBRISPEECH.value} has less than {minutes} minutes of speech.")


def transcribe_waveform(waveform: np.ndarray) -> list[Word]:
    """Returns the words of a 16 kHz `waveform`, as the default system recognizes them."""
    runtime = InferenceRuntime()
    asr = ParakeetASR(HubWeights.from_name("parakeet"), runtime)
    aligner = WordAligner(EnglishG2P(), runtime, with_f0=False)
    stream = contextlib.nullcontext(AudioStream.from_array(waveform[:, None], SAMPLE_RATE))
    recording = Recording(lambda: stream, scope="", name="", speaker=None, output_rate=SAMPLE_RATE)
    [transcript] = LongFormTranscriber(asr, aligner, runtime.prefetch_seconds).transcribe_recordings([recording])
    [words] = transcript.channel_words
    return words


def report_window_errors(minutes: float) -> None:
    """Prints the inserted and deleted words in `minutes` of speech, inside and outside the windows' overlaps."""
    waveform, reference = build_recording(minutes)
    words = transcribe_waveform(waveform)
    hop_seconds = WINDOW_SECONDS - OVERLAP_SECONDS
    start_seconds = np.array([word.start for word in words])
    is_in_overlap = (start_seconds > hop_seconds) & (start_seconds % hop_seconds < OVERLAP_SECONDS)

    error_counts = np.zeros(len(words), int)
    [alignment] = jiwer.process_words(reference, " ".join(word.text for word in words)).alignments
    for chunk in alignment:
        word_index = min(chunk.hyp_start_idx, len(words) - 1)
        if chunk.type == "insert":
            error_counts[word_index] += chunk.hyp_end_idx - chunk.hyp_start_idx
        elif chunk.type == "delete":
            error_counts[word_index] += chunk.ref_end_idx - chunk.ref_start_idx
    for label, mask in {"where windows overlap": is_in_overlap, "elsewhere": ~is_in_overlap}.items():
        print(f"{label}: {error_counts[mask].sum()} of {mask.sum()} words lost or added")


def main(_: list[str]) -> None:
    """Times each of `--minutes`, and then counts the errors."""
    for minutes in _MINUTES.value:
        with tempfile.TemporaryDirectory() as directory:
            input_path = Path(directory, "long.wav")
            waveform, _transcript = build_recording(float(minutes))
            soundfile.write(input_path, waveform, SAMPLE_RATE)
            arguments = ["-m", "vpjax", "anonymize", f"--input={input_path}"]
            measure_process(f"{minutes} minutes", arguments, Path(directory, "output"))
    if _JOIN_MINUTES.value:
        report_window_errors(_JOIN_MINUTES.value)


if __name__ == "__main__":
    app.run(main)
