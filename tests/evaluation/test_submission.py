"""The files and sets that the challenge's upload scripts read."""

import re
import zipfile

import pytest

import vpjax
from vpjax.evaluation import submission
from vpjax.evaluation.editions import Edition


@pytest.mark.parametrize(
    ("year", "summary_directory", "pretrained_row", "subsets"),
    [
        (2024, "exp/results_summary", "f +original +original", ["f", "m"]),
        (2026, "exp/results_summary/track1", "mixed +anon +anon", ["mixed"]),
    ],
)
def test_submission_has_the_editions_layout(
    evaluate_with_fakes, workdir, tmp_path, year, summary_directory, pretrained_row, subsets
):
    overrides = ["protocol.attackers={streams: no, working_eer: 100}"]
    results = evaluate_with_fakes(protocol=year, suffix="_mine", overrides=overrides)
    directory = workdir / results["folder"] / "submission"
    rank_text = (directory / summary_directory / "result_for_rank_mine").read_text()
    assert re.match(r"---- Time: \d\d-\d\d-\d\d_\d\d:\d\d ----\n---- Computed by vpjax", rank_text)
    assert re.findall(r"---- (\S+) results ----", rank_text) == ["SER", "ASV_eval", "ASR", "ASV_eval^anon"]
    assert re.search(r"UAR +ACC_ang +ACC_sad\n +mean +mean +mean\n0 +IEMOCAP +dev +anon", rank_text)
    assert re.search(rf"---- ASV_eval results ----\n.*EER\n0 +libri +dev +{pretrained_row} ", rank_text)

    with zipfile.ZipFile(directory / summary_directory / "result_for_submission_mine.zip") as archive:
        archive.extractall(tmp_path / "recipe")
    assert (tmp_path / "recipe" / summary_directory / "result_for_rank_mine").read_text() == rank_text
    attacker_directory = tmp_path / "recipe" / "exp" / "asv_anon_mine"
    _, *rows = (attacker_directory / "results_mine.csv").read_text().splitlines()
    for subset, row in zip(subsets, rows, strict=True):
        set_directory = workdir / results["system"]["folder"] / "anonymized" / f"libri_dev_trials_{subset}_mine"
        assert len(list(set_directory.glob("wav/*.wav"))) == 16 // len(subsets)
        scores_path = attacker_directory / f"libri_dev_enrolls_mine-{set_directory.name}" / "scores"
        eer = vpjax.score(set_directory / "trials", scores_path)["eer_percent"]
        assert row.endswith(f",{subset},anon,anon,{eer:.3f}")

    checklist = (directory / "checklist.txt").read_text()
    assert "train-clean-360_mine is missing" in checklist
    assert "libri_dev_trials_mixed_mine is missing" not in checklist


def test_missing_and_undersized_sets_are_listed(tmp_path):
    for name, byte_count in (("large_x", 100), ("small_x", 99)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "a.wav").write_bytes(bytes(byte_count))
    edition = Edition("", "", "original", dict.fromkeys(["large", "small", "absent"], 100))
    assert list(submission.check_sets(edition, tmp_path, "_x")) == [
        "small_x has 99 bytes, and the upload script requires 100.",
        "absent_x is missing.",
    ]
