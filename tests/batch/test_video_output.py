"""An output that is named .mp4 has the input's picture, and speech on the input's timeline."""

from pathlib import Path

import av
import pytest
from audio_fixtures import encode_video, encode_waveform
from batch.job_support import run_job
from helpers import read_directory_tree

from vpjax import Anonymizer, UsageError, api, cli


@pytest.fixture(autouse=True)
def _write_video(workspace):
    with av.open("clinic/talk.mp4", "w") as container:
        audio = container.add_stream("aac", 48000, layout="mono")
        container.mux([*encode_video(container, 1), *encode_waveform(audio, 0, 1)])


def test_command_writes_the_picture_once_and_says_that_faces_remain(fake_pipeline, capsys):
    for _ in range(2):
        assert cli.run(["anonymize", "--input=clinic/talk.mp4", "--output=out/a.MP4", "--captions"]) == 0
        assert "faces and all else that is visible remain" in capsys.readouterr().err
    assert len(fake_pipeline.recording_names) == 1
    assert list(read_directory_tree(Path("out"))) == ["a.MP4", "a.rttm", "a.vtt"]
    with av.open("out/a.MP4") as container:
        assert [stream.type for stream in container.streams] == ["video", "audio"]


def test_picture_is_written_only_when_asked_for_by_name():
    run_job(keep_names=True)
    assert {path.suffix for path in Path("out").rglob("*.*")} == {".wav"}


@pytest.mark.parametrize(("keep", "expected"), [(None, "timing"), ("prosody", "prosody")])
def test_video_has_the_sources_timing_and_later_audio_does_not(monkeypatch, fake_pipeline, keep, expected):
    loaded_values = []

    def prepare_pipeline(config, _):
        return lambda: loaded_values.append(config.keep) or fake_pipeline

    monkeypatch.setattr(api, "prepare_pipeline", prepare_pipeline)
    monkeypatch.setattr(Anonymizer, "_system", property(lambda anonymizer: anonymizer._build_pipeline()))
    anonymizer = Anonymizer(keep=keep)
    summary = anonymizer.files("clinic/talk.mp4", "out/a.mp4").summary.read_text()
    anonymizer.files("clinic/talk.mp4", "out/a.wav")
    assert loaded_values == [expected, keep or "words"]
    assert f"keep: {expected}" in summary
    assert "Faces" in summary


@pytest.mark.parametrize("options", [{"keep": "words"}, {"overrides": ["keep=words"]}, {"config": "mine.yaml"}])
def test_explicit_keep_words_is_refused(options):
    Path("mine.yaml").write_text("keep: words\n")
    with pytest.raises(UsageError, match="keep must be timing or prosody"):
        Anonymizer(**options).files("clinic/talk.mp4", "out/a.mp4")


@pytest.mark.parametrize(
    ("source", "cause"), [("clinic/ann/first.wav", "has no picture"), ("clinic", "is a directory")]
)
def test_input_that_is_not_one_video_is_refused(source, cause):
    with pytest.raises(UsageError, match=cause):
        run_job(source, "out/a.mp4")
    assert not Path("out").exists()
