"""Data and fakes that several test files use."""

import contextlib
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy import signal

from vpjax.asr.types import Word
from vpjax.audio.decode import AudioSource
from vpjax.audio.stream import AudioStream
from vpjax.data.cues import Cue, CueWord
from vpjax.data.recording import Recording
from vpjax.errors import AudioError
from vpjax.pipeline.types import AnonymizationResult, QualityReport, TranscriptionResult
from vpjax.redaction.types import Span

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "examples" / "synthetic.flac"
EXAMPLE_TEXT = "nobody recorded this sentence because a computer made it to show how the program works"
SPEECH = ROOT.parent / "shared" / "speech"
REFERENCE = SPEECH.parent / "reference"
needs_speech = pytest.mark.skipif(not SPEECH.is_dir(), reason="needs the real speech in ../shared")


def read_samples(path):
    """Returns the float32 samples of the audio file `path`."""
    return soundfile.read(path, dtype="float32")[0]


def read_mono_waveform(path):
    """Returns the first channel of the audio file `path`, at 16 kHz."""
    with AudioSource(path).open() as stream:
        return stream.resample(16000).to_array()[:, 0]


def load_real_clips(count, max_seconds=6, speaker="3663"):
    """Returns the samples and lower-case text of `count` utterances by a `speaker` on whom nothing was trained."""
    clips = []
    for listing in sorted((SPEECH / "LibriSpeech" / "train" / speaker).glob("*/*.trans.txt")):
        for line in listing.read_text().splitlines():
            name, text = line.split(maxsplit=1)
            path = listing.with_name(f"{name}.opus")
            if len(clips) < count and 3 < soundfile.info(path).duration < max_seconds:
                clips.append((read_samples(path), text.lower()))
    assert len(clips) == count
    return clips


def write_noise(path, seconds=0.25, rate=16000, seed=0, **options):
    """Writes uniform noise to `path`, and returns `path`. The `options` go to `soundfile.write`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = np.random.default_rng(seed).uniform(-0.5, 0.5, int(seconds * rate))
    soundfile.write(path, samples, rate, **options)
    return path


def build_recording(samples, **fields):
    """Returns a `Recording` of 16 kHz `samples`, shaped `[samples]` or `[samples, channels]`."""
    samples = np.asarray(samples, np.float32)
    if samples.ndim == 1:
        samples = samples[:, None]
    defaults = {"scope": "", "name": "clip", "speaker": None, "output_rate": 16000}
    return Recording(lambda: contextlib.nullcontext(AudioStream.from_array(samples, 16000)), **defaults | fields)


def build_words(text, start=0.0, step=0.4, **fields):
    """Returns the words of `text`, one every `step` seconds from `start`."""
    return [
        Word(word, start + index * step, start + (index + 0.9) * step, **fields)
        for index, word in enumerate(text.split())
    ]


def generate_random_words(rng, count, pause_probability):
    """Returns `count` words at a natural rate, each followed by a phrase break with `pause_probability`."""
    vocabulary = ["a", "the", "cat", "ran", "over", "extraordinary", "hills", "yesterday", "in", "london"]
    words = []
    start = rng.uniform(0, 1)
    for text in rng.choice(vocabulary, count):
        seconds = 0.05 + len(text) * rng.uniform(0.05, 0.08)
        words.append(Word(str(text), start, start + seconds))
        start += seconds + (rng.uniform(0.3, 0.9) if rng.random() < pause_probability else 0.04)
    return words


def join_words(words):
    """Returns the text of `words`, separated by spaces."""
    return " ".join(word.text for word in words)


def parse_intervals(cause):
    """Returns the start and end, in seconds, of each passage that a quality report's `cause` lists."""
    return [(float(start), float(end)) for start, end in re.findall(r"([\d.]+) to ([\d.]+) s", cause)]


def compute_peak_correlation(first, second):
    """Returns the largest normalized cross-correlation of two waveforms, at any lag."""
    return np.abs(signal.correlate(first, second)).max() / np.linalg.norm(first) / np.linalg.norm(second)


def read_directory_tree(directory):
    """Returns the content of each file under `directory`, by relative path."""
    paths = sorted(directory.rglob("*"))
    return {str(path.relative_to(directory)): path.read_bytes() for path in paths if path.is_file()}


def start_command(*arguments, **options):
    """Starts `vpjax anonymize` with `arguments` in a subprocess. The `options` go to `subprocess.Popen`."""
    command = [sys.executable, "-m", "vpjax", "anonymize", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


class KeyedNoise:
    """A fake system for tests of file handling. It outputs noise that depends on the key, names, duration and cues.

    It recognizes `CUES` in every recording, and redacts the word "zelda" in a recording's `text`.

    Attributes:
        recording_names: The name of each recording that it was given.
        recordings: Those recordings.
    """

    CUES = (
        Cue(0.0, 0.05, "speaker1", (CueWord("hello", 0.5), CueWord("zelda", redaction="person"))),
        Cue(0.05, 0.1, "speaker2", (CueWord("welcome"),)),
    )

    def __init__(self):
        self.recording_names = []
        self.recordings = []

    def __call__(self, recordings, key):
        for recording in self._skip_context(recordings):
            try:
                seconds = self._read_seconds(recording)
            except AudioError as error:
                yield error
                continue
            source_cues = self.CUES if recording.cues is None else recording.cues
            cues = [self._redact_cue(cue) for cue in source_cues]
            labels = [recording.scope, recording.name]
            if recording.cues is not None:
                labels += [word.text for cue in cues for word in cue.words]
            noise = key.sample_uniform(round(seconds * recording.output_rate), *labels) - 0.5
            captions = []
            blocks = self._iter_blocks(noise[:, None].astype(np.float32), captions, cues)
            span_count = sum(not word.text for cue in cues for word in cue.words)
            quality = QualityReport("ok", seconds, 0.9, 0.0, redacted_spans=span_count)
            words = recording.text.lower().split()
            text_spans = [Span(index, index + 1, "person") for index, word in enumerate(words) if word == "zelda"]
            yield AnonymizationResult(quality, AudioStream(recording.output_rate, 1, blocks), captions, text_spans)

    def transcribe(self, recordings):
        for recording in self._skip_context(recordings):
            try:
                quality = QualityReport("ok", self._read_seconds(recording), 0.9, redacted_spans=1)
                yield TranscriptionResult(quality, self.CUES)
            except AudioError as error:
                yield error

    def _skip_context(self, recordings):
        for recording in recordings:
            self.recording_names.append(recording.name)
            self.recordings.append(recording)
            if not (recording.part and recording.part.is_context):
                yield recording

    def _read_seconds(self, recording):
        with recording.open() as stream:
            return len(stream.to_array()) / stream.sample_rate

    def _redact_cue(self, cue):
        words = (CueWord("", redaction=word.redaction) if word.redaction else word for word in cue.words)
        return Cue(cue.start, cue.end, cue.speaker, tuple(words), cue.channel)

    def _iter_blocks(self, samples, captions, cues):
        """As in the real system, `captions` is complete only once the audio has been read."""
        yield samples
        captions += cues
