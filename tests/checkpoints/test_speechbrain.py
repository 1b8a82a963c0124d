"""Tests of the check on the `hyperparams.yaml` beside a SpeechBrain checkpoint."""

import shutil
from pathlib import Path

import pytest

import vpjax
from vpjax.checkpoints import speechbrain

CHECKPOINT = Path(__file__).with_name("references") / "ecapa.ckpt"
HYPERPARAMS = """
n_mels: 80
rate: 16000
compute_features: !new:speechbrain.lobes.features.Fbank
    n_mels: !ref <n_mels>
    sample_rate: !ref <rate>
    deltas: False
    f_max: 8000.0
mean_var_norm: !new:speechbrain.processing.features.InputNormalization
    norm_type: sentence
    std_norm: False
embedding_model: !new:speechbrain.lobes.models.ECAPA_TDNN.ECAPA_TDNN
    dilations: [1, 2, 3, 4, 1]
modules:
    compute_features: !ref <compute_features>
    embedding_model: !ref <embedding_model>
"""


@pytest.fixture
def checkpoint(tmp_path):
    return shutil.copyfile(CHECKPOINT, tmp_path / "embedding_model.ckpt")


def test_supported_hyperparams_are_accepted_and_not_executed(checkpoint, tmp_path):
    calls = f"a: !apply:os.mkdir ['{tmp_path}/created']\nb: !!python/object/apply:os.mkdir ['{tmp_path}/created']\n"
    (tmp_path / "hyperparams.yaml").write_text(HYPERPARAMS + calls)
    config, _, _ = speechbrain.read_checkpoint(checkpoint)
    assert config.architecture == "ecapa"
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("compute_features", "mel_spectrogram", "it has no compute_features"),
        ("features.Fbank", "features.MFCC", r"compute_features is .*MFCC"),
        ("compute_features: !ref <compute_features>", "compute_features: !new:torch.nn.Identity", "is .*Identity"),
        ("rate: 16000", "rate: 8000", "compute_features.sample_rate is 8000, not 16000"),
        ("!ref <rate>", "!ref <rate> * 2", r"sample_rate is <rate> \* 2"),
        ("rate: 16000", "rate: !ref <rate>", "sample_rate is <rate>"),
        ("deltas: False", "deltas: True", "compute_features.deltas is true"),
        ("    std_norm: False\n", "", "mean_var_norm.std_norm is true"),
        ("sentence", "global", "mean_var_norm.norm_type is global"),
        ("[1, 2, 3, 4, 1]", "[1, 2, 2, 2, 1]", r"embedding_model.dilations is \[1, 2, 2, 2, 1\]"),
    ],
)
def test_other_front_end_or_network_is_refused(checkpoint, tmp_path, old, new, message):
    (tmp_path / "hyperparams.yaml").write_text(HYPERPARAMS.replace(old, new))
    with pytest.raises(vpjax.WeightsError, match=rf"hyperparams\.yaml.*{message}"):
        vpjax.SpeakerModel(tmp_path)


def write_run(directory, names):
    """Writes a checkpoint in each of the subdirectories `names` of `directory`."""
    for name in names:
        (directory / name).mkdir(parents=True)
        shutil.copyfile(CHECKPOINT, directory / name / "embedding_model.ckpt")


@pytest.mark.parametrize(
    "names",
    [
        ["CKPT+9", "CKPT+10"],
        ["CKPT+2024-03-28+09-59-00+01", "CKPT+2024-03-28+21-00-00+00"],
        ["save/CKPT+1", "save/CKPT+2"],
    ],
)
def test_last_checkpoint_of_a_training_run_is_imported(tmp_path, names):
    write_run(tmp_path, names)
    assert speechbrain.locate_checkpoint(tmp_path) == tmp_path / names[-1] / "embedding_model.ckpt"
    assert speechbrain.locate_checkpoint(tmp_path / names[0]) == tmp_path / names[0] / "embedding_model.ckpt"


@pytest.mark.parametrize("name", ["CKPT+1", "save/CKPT+1"])
def test_hyperparams_of_a_training_run_are_checked(tmp_path, name):
    write_run(tmp_path, [name])
    (tmp_path / "hyperparams.yaml").write_text(HYPERPARAMS.replace("deltas: False", "deltas: True"))
    with pytest.raises(vpjax.WeightsError, match="deltas is true"):
        vpjax.SpeakerModel(tmp_path)


def test_2026_attacker_is_refused_by_name(checkpoint, monkeypatch):
    monkeypatch.setattr(speechbrain, "read_tensors", lambda _: {"blocks_features.0.conv.conv.weight": None})
    with pytest.raises(vpjax.WeightsError, match="2026 challenge's attacker, ECAPA on WavLM-Large"):
        speechbrain.read_checkpoint(checkpoint)
