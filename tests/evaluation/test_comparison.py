"""`vpjax compare`: its groups, paired intervals, colours and page."""

import base64
import dataclasses
import re
import shutil

import numpy as np
import pytest
from helpers import ROOT

from vpjax import cli
from vpjax.evaluation import comparison_plots, glossary, reliability, resamples, system_order, tables
from vpjax.evaluation.comparison import EER, QUALITY, WER, load_comparisons
from vpjax.evaluation.results import load_results, serialize_results
from vpjax.metrics import bootstrap

RELEASED_WORKDIR = ROOT / "tests" / "compatibility" / "version_1" / "workdir"
[RELEASED_RESULTS_PATH] = RELEASED_WORKDIR.rglob("results.json")


def write_system(workdir, name, eer=40.0, eer_resamples=None, setting=None):
    """Writes the released results as those of the system `name`, with the headline `eer`."""
    results = load_results(RELEASED_RESULTS_PATH)
    system_directory = f"systems/{re.sub(r'[^a-z]', '_', name)}-12345678"
    results_directory = f"{system_directory}/results/{setting or RELEASED_RESULTS_PATH.parent.name}"
    split = results.splits["dev"]
    headline = dataclasses.replace(split.headline, eer_percent=eer, eer_interval=(eer - 9, eer + 9))
    results = dataclasses.replace(
        results,
        system=dataclasses.replace(results.system, name=name, folder=system_directory),
        folder=results_directory,
        splits={"dev": dataclasses.replace(split, headline=headline)},
    )
    system_order.register_system(workdir, system_directory)
    (workdir / results_directory).mkdir(parents=True, exist_ok=True)
    (workdir / results_directory / "results.json").write_text(serialize_results(results))
    if eer_resamples is not None:
        resamples.write_resamples(workdir / results_directory, {"dev": {"eer_percent": eer_resamples}})
    return workdir / results_directory


def test_paired_interval_separates_systems_whose_own_intervals_overlap(workdir, capsys):
    speaker_effects, noise = np.random.default_rng(0).normal(size=(2, 1000))
    write_system(workdir, "weak", 40, 40 + 4.5 * speaker_effects)
    write_system(workdir, "<strong>", 43, 43 + 4.5 * speaker_effects + 0.5 * noise)
    assert cli.run(["compare", f"--workdir={workdir}"]) == 0

    assert re.search(r"<strong> +weak +\* \+3\.0 \(\+2\.0 to \+4\.0\)", capsys.readouterr().out)
    page = (workdir / "comparison.html").read_text()
    assert "<strong>" not in page
    images = [base64.b64decode(image).decode() for image in re.findall(r'base64,([^"]+)', page)]
    assert len(images) == 3
    assert all(comparison_plots.get_system_style(1)["color"] in image for image in images)


def test_evaluations_with_other_seeds_share_their_resamples(evaluate_with_fakes, workdir, fake_wav2vec2, monkeypatch):
    fake_wav2vec2.text = "nobody recorded that"
    for seed in (0, 1):
        options = {"name": f"seed {seed}", "seed": seed, "overrides": ["protocol.attackers.streams=no"]}
        evaluate_with_fakes(config=lambda samples, _: samples[::-1], **options)
    [(system, other)] = load_comparisons(workdir)[0].list_pairs(None)
    assert system.estimate_difference(other, EER).interval is None  # with four speakers

    monkeypatch.setattr(reliability, "_MIN_SPEAKERS_PER_SPLIT", 2)
    monkeypatch.setattr(reliability, "_MIN_SPEAKERS_PER_LIST", 2)
    [(system, other)] = load_comparisons(workdir)[0].list_pairs(None)
    assert set(system.resamples) == {"eer_percent", "pooled_eer_percent", "wer_percent"}
    assert system.estimate_difference(other, EER).interval == (0, 0)
    assert system.estimate_metric(WER).interval == pytest.approx((100 / 3, 100 / 3), abs=1e-3)
    assert system.estimate_difference(other, QUALITY) is None

    all_tables = tables.build_split_tables("dev", system.result)
    columns = {column for table in all_tables for column in table.header if not glossary.find_definition(column)}
    assert columns <= {"words", "speaker", "list"}
    assert "<dt>ZEBRA</dt>" in (workdir / "report.html").read_text()


def test_resampled_ratio_weights_each_speakers_utterances_together():
    ratios = bootstrap.compute_resampled_ratios(np.array([0, 0, 6]), np.array([1, 1, 6]), np.array(["a", "a", "b"]))
    assert set(ratios) == {0, 0.75, 1}


def test_systems_keep_their_indices_when_others_come_and_go(workdir):
    for name in ("m", "z", "a"):
        write_system(workdir, name)
    shutil.rmtree(workdir / "systems" / "m-12345678")
    write_system(workdir, "b")
    write_system(workdir, "z")
    [comparison] = load_comparisons(workdir)
    assert [(system.name, system.index) for system in comparison.systems] == [("z", 1), ("a", 2), ("b", 3)]
    assert [(system.name, other.name) for system, other in comparison.list_pairs("a")] == [("z", "a"), ("b", "a")]


def test_no_two_of_24_systems_look_alike():
    assert len({tuple(comparison_plots.get_system_style(index).values()) for index in range(24)}) == 24


def test_systems_on_other_trials_are_compared_apart(workdir):
    write_system(workdir, "a")
    write_system(workdir, "b", setting="2024-00000000")
    assert [len(comparison.systems) for comparison in load_comparisons(workdir)] == [1, 1]


def test_released_and_stale_results_are_shown_without_paired_intervals(workdir):
    shutil.copytree(RELEASED_WORKDIR, workdir)
    write_system(workdir, "new", 40, np.full(1000, 40.0))
    write_system(workdir, "new", 41)
    [comparison] = load_comparisons(workdir)
    [(system, other)] = comparison.list_pairs(None)
    assert (other.name, other.resamples, system.resamples) == ("released system", {}, {})
    assert system.estimate_difference(other, EER).interval is None


@pytest.mark.parametrize(
    ("file_name", "content", "flags", "message"),
    [
        ("resamples.json", "[1]", [], "resamples.json is damaged"),
        ("resamples.json", '{"format": 2}', [], "Upgrade vpjax"),
        ("other", "", ["--baseline=mcadam"], "Did you mean `mcadams`?"),
        ("other", "", ["--workdir={directory}"], "holds no results"),
        ("notes.html", "my notes", ["--output={directory}/notes.html"], "would be lost"),
    ],
)
def test_invalid_input_is_refused_and_nothing_is_lost(workdir, capsys, file_name, content, flags, message):
    directory = write_system(workdir, "mcadams")
    (directory / file_name).write_text(content)
    assert cli.run(["compare", f"--workdir={workdir}", *(flag.format(directory=directory) for flag in flags)]) == 2
    assert message in capsys.readouterr().err
    assert (directory / file_name).read_text() == content
