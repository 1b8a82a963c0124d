"""A transcript of format 1, which a person may have spent hours on, must be found and read by every later release."""

from pathlib import Path

import vpjax
from vpjax.data.cues import Cue, CueWord


def test_transcript_gives_its_words_speakers_channels_and_redactions(restore_fixture, fake_pipeline):
    source = restore_fixture("speech.flac")
    restore_fixture("transcript")

    assert vpjax.Anonymizer().transcribe(source, "transcript").counts == {"kept": 1}
    assert vpjax.Anonymizer().files(source, Path("output"), transcripts="transcript").counts == {"ok": 1}

    assert fake_pipeline.recordings[0].cues == (
        Cue(0.0, 0.5, "speaker1", (CueWord("hello"), CueWord("ann", redaction="person")), 0),
        Cue(0.5, 0.75),
        Cue(0.75, 1.0, "speaker2", (CueWord("yes"),), 1),
    )
