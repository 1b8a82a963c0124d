"""Tests that a config whose components cannot work together is refused."""

import pytest

import vpjax


@pytest.mark.parametrize(
    ("config", "overrides", "message"),
    [
        ("pool", "speaker_models=[ecapa]", r"acoustic was trained on the speaker vectors of \[xvector\]"),
        (
            "pool",
            "synthesizer=acoustic_asr",
            r"vectors of \[conformer_speaker\], so it can't take those of \[xvector\]",
        ),
        ("pool", "voice=gan", r"wgan_qc was trained on the speaker vectors of \[xvector, ecapa\]"),
        ("pool", "voice=table", "acoustic has no table of voices"),
        ("pool", "synthesizer=cbhg", "only in the voices of its own table"),
        ("pool", "synthesizer=hifigan", "is not a voice converter"),
        ("pool", "keep=words", "keeps timing and has no choice of keep"),
        ("pool", "codes=7", "no codebook of 7"),
        ("asr_embedding", "pool.distance=plda", "conformer_speaker has no PLDA"),
        ("asr_embedding", "pitch=regressor", r"f0 was trained on the speaker vectors of \[xvector\]"),
        ("lookup", "table.preset=5", "from 1 to 4"),
        ("lookup", "table.rows=999", "only 286 speakers"),
        ("ims", "keep=null", "needs a --keep"),
        ("ims", "pitch=regressor", "speaks from text"),
        ("ims", "through=phones phone_recognizer=conformer_speaker", "writes letters"),
    ],
)
def test_incompatible_components_are_refused_with_the_cause(config, overrides, message):
    with pytest.raises(vpjax.UsageError, match=message):
        vpjax.Anonymizer(config, overrides=overrides.split())
