"""Measures the default diarizer: speaker confusion, monologues that it splits, and stability over an hour.

python evaluate/experiments/diarization.py --speech=DIR --split=test

DIR holds `calls`, `meeting` and `meetings`, each with FLAC files and a `turns.rttm`; `LibriSpeech/train`; and the Kaldi
directories `dev_*`. The diarizer's thresholds were chosen on `--split=tuning`.
"""

import collections
import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from absl import app, flags
from scipy import optimize

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.audio.decode import AudioSource
from vpjax.audio.stream import AudioStream
from vpjax.config.system import HubWeights
from vpjax.data.corpus import Utterance
from vpjax.data.discovery import find_corpus
from vpjax.data.recording import Recording
from vpjax.data.rttm import Turn, read_rttm
from vpjax.diarization.neural import MIN_DIARIZED_SECONDS, NeuralDiarizer
from vpjax.diarization.turns import assign_frames
from vpjax.features.stft import MEL_FRAME_RATE
from vpjax.runtime.mesh import InferenceRuntime

_PARTS = ["conversations", "monologues", "long"]
_SPEECH = flags.DEFINE_string("speech", None, "The directory of the data sets.", required=True)
_SPLIT = flags.DEFINE_enum("split", "test", ["tuning", "test"], "The half of the data to measure.")
_SELECTED_PARTS = flags.DEFINE_multi_enum("part", _PARTS, _PARTS, "What to measure.")
_PRECISION = flags.DEFINE_string("precision", "auto", "The precision of the matrix products.")
_MINUTES = flags.DEFINE_integer("minutes", 60, "The duration of the long conversation.")

_TUNING_MEETING_COUNT = 3
_TUNING_MONOLOGUE_COUNT = 300
_LONG_SPEAKER_COUNT = 4
_LONG_MONOLOGUE_COUNT = 4
_CALL_SPEAKERS = ("agent", "caller")  # by channel
_SPEECH_POWER_RANGE = 300  # 25 dB
_MAX_LAG_FRAMES = 500

type Conversation = tuple[np.ndarray, Sequence[Turn]]


def read_samples(source: AudioSource) -> np.ndarray:
    """Returns `source` as `[samples, channels]` at 16 kHz."""
    with source.open() as stream:
        return stream.resample(SAMPLE_RATE).to_array()


def diarize_samples(diarizer: NeuralDiarizer, samples: np.ndarray) -> list[Turn]:
    """Returns the turns that `diarizer` finds in 16 kHz `samples`, `[samples, channels]`."""

    def open_audio() -> contextlib.nullcontext[AudioStream]:
        return contextlib.nullcontext(AudioStream.from_array(samples, SAMPLE_RATE))

    return diarizer.diarize_recording(Recording(open_audio, "", "", None, SAMPLE_RATE))


def count_speakers(turns: Sequence[Turn]) -> int:
    """Returns the number of voices that a mono recording with these `turns` gets."""
    return max(len({turn.speaker for turn in turns}), 1)


def rasterize_turns(turns: Sequence[Turn], frame_count: int) -> np.ndarray:
    """Returns whether each speaker of `turns`, in sorted order, talks in each 10 ms frame: `[speakers, frames]`."""
    speakers = sorted({turn.speaker for turn in turns})
    is_active = np.zeros((len(speakers), frame_count), bool)
    for turn in turns:
        frames = slice(max(round(turn.start * MEL_FRAME_RATE), 0), max(round(turn.end * MEL_FRAME_RATE), 0))
        is_active[speakers.index(turn.speaker), frames] = True
    return is_active


def count_matched_frames(actual: np.ndarray, expected: np.ndarray) -> int:
    """Returns the active frames that two `[speakers, frames]` masks share, with their speakers matched one to one."""
    shared_counts = expected.astype(int) @ actual.T
    return int(shared_counts[optimize.linear_sum_assignment(shared_counts, maximize=True)].sum())


def count_errors(turns: Sequence[Turn], reference: Sequence[Turn], frame_count: int) -> dict[str, tuple[int, int]]:
    """Returns the numerator and the denominator of two error rates, in 10 ms frames and without a collar.

    `confusion` is the DER's term of that name. `wrong voice` also scores missed speech: as in anonymization, every
    frame goes to the one speaker of the nearest turn, and it is wrong if that person is not talking in `reference`.
    """
    turns = turns or [Turn(0, frame_count / MEL_FRAME_RATE, "only")]
    expected = rasterize_turns(reference, frame_count)
    detected = rasterize_turns(turns, frame_count)
    assigned = np.array(list(assign_frames(frame_count, turns).values()))
    detected_count = np.minimum(expected.sum(axis=0), detected.sum(axis=0)).sum()
    speech_count = expected.any(axis=0).sum()
    return {
        "confusion": (detected_count - count_matched_frames(detected, expected), expected.sum()),
        "wrong voice": (speech_count - count_matched_frames(assigned, expected), speech_count),
    }


def align_call_reference(samples: np.ndarray, reference: Sequence[Turn]) -> list[Turn]:
    """Shifts each side's turns to where its own channel of `samples` is loud. Some agents' turns are 2 s late."""
    frame_size = SAMPLE_RATE // MEL_FRAME_RATE
    powers = samples[: len(samples) // frame_size * frame_size].reshape(-1, frame_size, 2).var(axis=1).T
    is_loud = powers > np.quantile(powers, 0.99, axis=1, keepdims=True) / _SPEECH_POWER_RANGE
    lags = np.arange(-_MAX_LAG_FRAMES, _MAX_LAG_FRAMES + 1)
    shifts = {}
    for channel, is_active in enumerate(rasterize_turns(reference, powers.shape[1])):
        shared_counts = [(np.roll(is_active, lag) & is_loud[channel]).sum() for lag in lags]
        shifts[_CALL_SPEAKERS[channel]] = lags[np.argmax(shared_counts)] / MEL_FRAME_RATE
    return [
        Turn(turn.start + shifts[turn.speaker], turn.end + shifts[turn.speaker], turn.speaker) for turn in reference
    ]


def report_confusion(diarizer: NeuralDiarizer, name: str, conversations: Iterable[Conversation]) -> None:
    """Prints the error rates of `conversations` mixed to mono, their speaker counts, and the CPU time."""
    errors = []
    speaker_counts = []
    audio_seconds = 0.0
    cpu_seconds = 0.0
    for samples, reference in conversations:
        start_time = time.process_time()
        turns = diarize_samples(diarizer, samples.mean(axis=1, keepdims=True))
        cpu_seconds += time.process_time() - start_time
        audio_seconds += len(samples) / SAMPLE_RATE
        errors.append(count_errors(turns, reference, len(samples) * MEL_FRAME_RATE // SAMPLE_RATE))
        speaker_counts.append(f"{count_speakers(turns)}/{count_speakers(reference)}")
    print(f"{name}: {cpu_seconds:.1f} CPU seconds for {audio_seconds:.0f} s")
    for rate_name in errors[0]:
        error_counts, totals = np.transpose([counts[rate_name] for counts in errors])
        percentages = np.round(100 * error_counts / totals, 1).tolist()
        print(f"  {rate_name}: {error_counts.sum() / totals.sum():.1%}; each: {percentages}")
    print(f"  speakers found/present: {' '.join(speaker_counts)}", flush=True)


def report_splits(diarizer: NeuralDiarizer, name: str, monologues: Iterable[np.ndarray]) -> None:
    """Prints how many of the `monologues`, in which each channel has one speaker, get turns."""
    durations = []
    split_count = 0
    for samples in monologues:
        durations.append(len(samples) / SAMPLE_RATE)
        split_count += bool(diarize_samples(diarizer, samples))
    short_count = sum(seconds < MIN_DIARIZED_SECONDS for seconds in durations)
    print(f"{name}: {split_count} of {len(durations)} are split")
    print(f"  {sum(durations) / 60:.0f} minutes; {short_count} are too short to diarize", flush=True)


def iter_conversations(directory: Path, selection: slice) -> Iterator[Conversation]:
    """Yields the `selection` of the sorted recordings in `directory`, each with its reference turns."""
    turns_by_name = read_rttm(directory / "turns.rttm")
    for path in sorted(directory.glob("*.flac"))[selection]:
        yield read_samples(AudioSource(path)), turns_by_name[path.stem]


def build_long_conversation(speakers: Sequence[Sequence[Utterance]], minutes: int) -> Conversation:
    """Joins the utterances of `speakers` in a random order. The last speaker first appears after half of `minutes`."""
    rng = np.random.default_rng(0)
    waveforms = []
    turns = []
    seconds = 0.0
    while seconds < 60 * minutes:
        speaker_index = rng.integers(len(speakers) - (seconds < 30 * minutes))
        utterances = speakers[speaker_index]
        waveforms.append(read_samples(utterances[rng.integers(len(utterances))].audio))
        turns.append(Turn(seconds, seconds + len(waveforms[-1]) / SAMPLE_RATE, str(speaker_index)))
        seconds = turns[-1].end
    return np.concatenate(waveforms), turns


def main(_: list[str]) -> None:
    """Prints the figures of each selected part."""
    root = Path(_SPEECH.value)
    is_tuning = _SPLIT.value == "tuning"
    half = slice(0 if is_tuning else 1, None, 2)
    diarizer = NeuralDiarizer(HubWeights.from_name("diarizer"), InferenceRuntime(_PRECISION.value))
    training_utterances = find_corpus(root / "LibriSpeech" / "train").utterances

    if "conversations" in _SELECTED_PARTS.value:
        calls = list(iter_conversations(root / "calls", half))
        report_confusion(diarizer, "calls", calls)
        report_confusion(diarizer, "calls, aligned", [(call[0], align_call_reference(*call)) for call in calls])
        report_splits(diarizer, "stereo calls", (samples for samples, _ in calls))
        if is_tuning:
            meetings = list(iter_conversations(root / "meeting", slice(None)))
            meetings += iter_conversations(root / "meetings", slice(_TUNING_MEETING_COUNT))
        else:
            meetings = list(iter_conversations(root / "meetings", slice(_TUNING_MEETING_COUNT, None)))
        report_confusion(diarizer, "meetings", meetings)

    if "monologues" in _SELECTED_PARTS.value:
        if is_tuning:
            utterances = list(training_utterances[:: len(training_utterances) // _TUNING_MONOLOGUE_COUNT])
        else:
            utterances = [utterance for path in root.glob("dev_*") for utterance in find_corpus(path).utterances]
        report_splits(diarizer, "utterances", (read_samples(utterance.audio) for utterance in utterances))

    if "long" in _SELECTED_PARTS.value:
        by_speaker = collections.defaultdict(list)
        for utterance in training_utterances:
            by_speaker[utterance.speaker].append(utterance)
        speakers = sorted(by_speaker.values(), key=len, reverse=True)[half]
        conversation = build_long_conversation(speakers[:_LONG_SPEAKER_COUNT], _MINUTES.value)
        report_confusion(diarizer, "long conversation", [conversation])
        monologues = (
            np.concatenate([read_samples(utterance.audio) for utterance in utterances])
            for utterances in speakers[:_LONG_MONOLOGUE_COUNT]
        )
        report_splits(diarizer, "long monologues", monologues)


if __name__ == "__main__":
    app.run(main)
