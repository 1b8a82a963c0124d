"""Measures how often the default system reports a short passage in another language, with its time.

The first seconds of each foreign clip are put between two English utterances, at their level.

python evaluate/experiments/lost_passages.py --english=data/dev_enrolls --foreign=languages/de,languages/es
"""

import collections
import contextlib
import functools
import re
from pathlib import Path

import numpy as np
from absl import app, flags

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.decode import AudioSource
from vpjax.audio.stream import AudioStream
from vpjax.config.system import load_config
from vpjax.data.discovery import find_corpus
from vpjax.data.recording import Recording
from vpjax.errors import AudioError
from vpjax.pipeline.systems import prepare_transcriber

_ENGLISH = flags.DEFINE_string("english", None, "A directory of English utterances.", required=True)
_FOREIGN = flags.DEFINE_list("foreign", None, "Directories of clips in other languages.", required=True)
_CLIPS = flags.DEFINE_integer("clips", 9, "How many clips to take from the end of each directory.", lower_bound=1)

_PASSAGE_SECONDS = (0.5, 1.0, 2.0)
_ENGLISH_SECONDS = (2.0, 4.0)


def read_waveform(source: AudioSource) -> np.ndarray:
    """Returns the first channel of `source`, `[samples]` at 16 kHz."""
    with source.open() as stream:
        return stream.resample(SAMPLE_RATE).to_array()[:, 0]


def trim_silence(waveform: np.ndarray) -> np.ndarray:
    """Returns `waveform` from its first to its last sample within 14 dB of its peak."""
    indices = np.flatnonzero(np.abs(waveform) > np.abs(waveform).max() / 5)
    return waveform[indices[0] : indices[-1]]


def is_reported(cause: str, start_seconds: float, end_seconds: float) -> bool:
    """Returns whether `cause` names an interval that overlaps the one from `start_seconds` to `end_seconds`."""
    intervals = re.findall(r"([\d.]+) to ([\d.]+) s", cause)
    return any(float(start) < end_seconds and float(end) > start_seconds for start, end in intervals)


def main(_: list[str]) -> None:
    """Prints how many passages of each length were reported."""
    sources = [utterance.audio for utterance in find_corpus(Path(_ENGLISH.value)).utterances]
    english = [source for source in sources if _ENGLISH_SECONDS[0] < source.read_duration() < _ENGLISH_SECONDS[1]]
    foreign = [item.audio for path in _FOREIGN.value for item in find_corpus(Path(path)).utterances[-_CLIPS.value :]]
    transcribe = prepare_transcriber(load_config(overrides=["redact=none", "diarize=none"]), {})()
    rng = np.random.default_rng(0)
    outcomes = collections.defaultdict(list)
    for index, source in enumerate(foreign):
        seconds = _PASSAGE_SECONDS[index % len(_PASSAGE_SECONDS)]
        before, after = (read_waveform(english[choice]) for choice in rng.choice(len(english), 2))
        passage = trim_silence(read_waveform(source))[: round(seconds * SAMPLE_RATE)]
        level = trim_silence(before).std()
        parts = [before, passage * level / passage.std(), after * level / trim_silence(after).std()]
        stream = AudioStream.from_array(np.concatenate(parts)[:, None], SAMPLE_RATE)
        [result] = transcribe([Recording(functools.partial(contextlib.nullcontext, stream), "", "", None, SAMPLE_RATE)])
        start_seconds = len(before) / SAMPLE_RATE
        cause = "" if isinstance(result, AudioError) else result.quality.cause
        outcomes[seconds].append(is_reported(cause, start_seconds, start_seconds + seconds))
    for seconds, reported in outcomes.items():
        print(f"passages of up to {seconds} s: {sum(reported)} of {len(reported)} reported")


if __name__ == "__main__":
    app.run(main)
