"""Tests of the driver, with a fake transform."""

import contextlib
import dataclasses
import threading

import numpy as np
import pytest
from helpers import build_recording, write_noise

import vpjax
from vpjax.batch.journal import Journal
from vpjax.data.rttm import Turn
from vpjax.pipeline.driver import Pipeline
from vpjax.pipeline.types import QualityReport, RecordingPlan, SpeechTransform, SynthesizedSegment
from vpjax.pseudo_speakers.key import Key
from vpjax.runtime.precision import resolve_precision

KEY = Key.from_seed(0)
SAMPLE_RATE = 16000


@dataclasses.dataclass
class FakeSegment:
    recording_name: str
    index: int
    value: float
    seconds: float = 1.0


@dataclasses.dataclass
class FakeTransform(SpeechTransform):
    """Turns each input sample into one second of that value. The recording named "bad" fails at `failure_stage`."""

    failure_stage: str = ""
    batch_seconds: float = 4.0
    planned_segment_count: int = 0
    recordings: list = dataclasses.field(default_factory=list)
    batches: list = dataclasses.field(default_factory=list)

    def analyze_recordings(self, recordings, key, level):
        for recording in recordings:
            self.recordings.append(recording)
            try:
                self.fail_at("analysis", recording.name)
                with recording.open() as stream:
                    values = stream.to_array()[:, 0]
            except vpjax.AudioError as error:
                yield error
                continue
            segments = self.iter_segments(recording.name, values)
            yield RecordingPlan(recording, QualityReport("ok", len(values)), 1, segments, len(values))

    def iter_segments(self, recording_name, values):
        for index, value in enumerate(values):
            if index == 1:
                self.fail_at("segments", recording_name)
            self.planned_segment_count += 1
            yield FakeSegment(recording_name, index, value)

    def synthesize_segments(self, segments):
        self.batches.append([segment.recording_name for segment in segments])
        for segment in segments:
            self.fail_at("synthesis", segment.recording_name)
        return [
            SynthesizedSegment(np.full(SAMPLE_RATE, segment.value, np.float32), (0,), segment.index)
            for segment in segments
        ]

    def fail_at(self, stage, recording_name):
        if stage == self.failure_stage and recording_name == "bad":
            raise vpjax.AudioError(f"failed in {stage}")


class FakeDiarizer(vpjax.Diarizer):
    """Returns two turns out of order, and fails on the recording named "bad", always with the same error object."""

    error = vpjax.AudioError("failed in diarization")

    def diarize_recording(self, recording):
        if recording.name == "bad":
            raise self.error
        return [Turn(1, 2, "bob"), Turn(0, 1, "ann")]


def run_pipeline(transform, recordings, diarizer=None):
    """Returns for each recording the value of each output second, or the message of its error."""
    outputs = []
    for result in Pipeline(transform, "utterance", diarizer)(recordings, KEY):
        if isinstance(result, vpjax.AudioError):
            outputs.append(str(result))
            continue
        try:
            outputs.append(result.stream.to_array()[::SAMPLE_RATE, 0].tolist())
        except vpjax.AudioError as error:
            outputs.append(str(error))
    return outputs


def surround_bad_recording(values):
    return [build_recording([1]), build_recording(values, name="bad"), build_recording([5, 6])]


@pytest.mark.parametrize("batch_seconds", [0.01, 3, 1000])
@pytest.mark.parametrize("seed", range(3))
def test_results_keep_their_order_and_segments_at_any_batch_size(seed, batch_seconds):
    rng = np.random.default_rng(seed)
    inputs = [rng.integers(1, 100, rng.integers(0, 8)).tolist() for _ in range(20)]
    assert run_pipeline(FakeTransform(batch_seconds=batch_seconds), map(build_recording, inputs)) == inputs


def test_one_batch_holds_segments_of_several_recordings():
    transform = FakeTransform()
    run_pipeline(transform, [build_recording([1], name=name) for name in "abcdef"])
    assert transform.batches == [list("abcd"), list("ef")]


def test_no_recordings_give_no_results():
    assert run_pipeline(FakeTransform(), []) == []


def test_empty_recordings_give_empty_outputs_without_synthesis():
    transform = FakeTransform()
    assert run_pipeline(transform, [build_recording([])] * 3) == [[], [], []]
    assert transform.batches == []


@pytest.mark.parametrize("batch_seconds", [0.01, 1000])
@pytest.mark.parametrize("stage", ["analysis", "segments", "synthesis"])
def test_an_audio_error_fails_only_its_recording(stage, batch_seconds):
    outputs = run_pipeline(FakeTransform(stage, batch_seconds), surround_bad_recording([2, 3, 4]))
    assert outputs == [[1], f"failed in {stage}", [5, 6]]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_non_finite_segment_fails_only_its_recording(value):
    outputs = run_pipeline(FakeTransform(), surround_bad_recording([2, value, 4]))
    assert outputs == [[1], "the synthesizer returned NaN", [5, 6]]


def test_any_other_exception_stops_the_pipeline(monkeypatch):
    monkeypatch.setattr(FakeTransform, "synthesize_segments", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        run_pipeline(FakeTransform(), [build_recording([1])])


def test_a_wrong_result_count_is_refused(monkeypatch):
    monkeypatch.setattr(FakeTransform, "synthesize_segments", lambda *_: [])
    with pytest.raises(vpjax.UsageError, match="returned 0 results for 2 segments"):
        run_pipeline(FakeTransform(), [build_recording([1, 2])])


def test_the_output_has_the_recordings_output_rate():
    recording = build_recording([1, 1], output_rate=22050)
    with contextlib.closing(Pipeline(FakeTransform(), "utterance")([recording], KEY)) as results:
        stream = next(results).stream
        assert stream.sample_rate == 22050
        assert stream.to_array().shape == (44100, 1)


def test_a_long_recording_is_planned_only_a_few_batches_ahead_of_its_output():
    transform = FakeTransform()
    output_seconds = 0
    for result in Pipeline(transform, "utterance")([build_recording(np.ones(600))], KEY):
        for block in result.stream.blocks:
            output_seconds += len(block) / SAMPLE_RATE
            assert transform.planned_segment_count - output_seconds < 20
    assert output_seconds == 600


def test_recordings_without_segments_are_read_only_a_few_batches_ahead():
    transform = FakeTransform()
    with contextlib.closing(Pipeline(transform, "utterance")([build_recording([])] * 10000, KEY)) as results:
        next(results)
    assert len(transform.recordings) < 200


def test_an_unread_result_leaves_the_next_one_intact():
    results = Pipeline(FakeTransform(), "utterance")([build_recording(np.ones(30)), build_recording([2])], KEY)
    next(results)
    np.testing.assert_array_equal(next(results).stream.to_array(), np.full((SAMPLE_RATE, 1), 2))


def test_reading_a_result_after_requesting_the_next_is_an_error():
    first, _ = Pipeline(FakeTransform(), "utterance")([build_recording([1]), build_recording([2])], KEY)
    with pytest.raises(RuntimeError, match="must be read before the next result"):
        first.stream.to_array()


def test_closing_early_stops_the_threads_although_a_result_is_still_referenced():
    threads_before = set(threading.enumerate())
    transform = FakeTransform()
    with contextlib.closing(Pipeline(transform, "utterance")([build_recording(np.ones(600))], KEY)) as results:
        result = next(results)
    assert set(threading.enumerate()) <= threads_before
    assert transform.planned_segment_count < 20
    with pytest.raises(RuntimeError, match="results are closed"):
        result.stream.to_array()


def test_the_transform_gets_the_diarizers_turns_in_order_of_time():
    transform = FakeTransform()
    run_pipeline(transform, [build_recording([1, 2])], FakeDiarizer())
    assert transform.recordings[0].turns == (Turn(0, 1, "ann"), Turn(1, 2, "bob"))


def test_given_turns_take_precedence_over_the_diarizer():
    transform = FakeTransform()
    turns = (Turn(0, 2, "cleo"),)
    run_pipeline(transform, [build_recording([1, 2], turns=turns)], FakeDiarizer())
    assert transform.recordings[0].turns == turns


def test_a_diarizers_error_fails_only_its_recording():
    outputs = run_pipeline(FakeTransform(), surround_bad_recording([2]), FakeDiarizer())
    assert outputs == [[1], "failed in diarization", [5, 6]]


def test_consecutive_recordings_with_the_same_error_each_get_a_result():
    outputs = run_pipeline(FakeTransform(), [build_recording([1], name="bad")] * 2, FakeDiarizer())
    assert outputs == ["failed in diarization"] * 2


@pytest.mark.usefixtures("fake_pipeline")
@pytest.mark.filterwarnings("ignore::vpjax.WeakSystem")
@pytest.mark.parametrize("precision", ["auto", "float32", "bfloat16", None])
def test_the_journal_records_the_resolved_precision_of_a_system_that_has_one(tmp_path, precision):
    write_noise(tmp_path / "in" / "a.wav")
    anonymizer = vpjax.Anonymizer(overrides=[f"precision={precision}"]) if precision else vpjax.Anonymizer("mcadams")
    anonymizer.files(tmp_path / "in", tmp_path / "out", private_dir=tmp_path / "private")
    journal = Journal(tmp_path / "private")
    journal.reload()
    [entry] = journal.latest.values()
    assert entry.precision == (resolve_precision(precision) if precision else "")
