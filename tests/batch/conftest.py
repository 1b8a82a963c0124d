from pathlib import Path

import pytest
from batch.job_support import INPUT_NAMES
from helpers import write_noise


@pytest.fixture
def workspace(tmp_path, monkeypatch, fake_pipeline):
    """A working directory with three recordings in `clinic`, and a Kaldi directory `kaldi` that lists them."""
    monkeypatch.chdir(tmp_path)
    for index, name in enumerate(INPUT_NAMES):
        write_noise(Path("clinic", name), seconds=0.1 * (index + 1), seed=index)
    lists = {
        "wav.scp": "".join(f"u{index} clinic/{name}\n" for index, name in enumerate(INPUT_NAMES)),
        "utt2spk": "u0 ann\nu1 ann\nu2 bob\n",
        "text": "u0 ONE\nu1 TWO\nu2 THREE\n",
        "spk2gender": "ann f\nbob m\n",
        "trials": "ann u2 nontarget\n",
        "feats.scp": "u0 mfcc.ark:1\n",
    }
    Path("kaldi").mkdir()
    for name, text in lists.items():
        Path("kaldi", name).write_text(text)
