"""The results and reports show their sample sizes, name no speaker, and load again."""

import base64
import dataclasses
import json
import re
import shutil

import challenge_fixtures
import numpy as np
import pytest
from helpers import ROOT

import vpjax
from vpjax import cli
from vpjax.evaluation import plots
from vpjax.evaluation.redaction import SpeakerIdRedactor
from vpjax.evaluation.results import load_results, serialize_results

PUBLISHED_FILES = ("results.json", "report.html", "results_orig.txt", "results_anon.txt", "result_for_rank")
[RELEASED_RESULTS_PATH] = (ROOT / "tests" / "compatibility" / "version_1").rglob("results.json")


def read_published_text(directory):
    """Returns the text of the published files in `directory`, with the labels of the report's images."""
    text = "\n".join((directory / name).read_text() for name in PUBLISHED_FILES)

    def extract_labels(match):
        return " ".join(re.findall(r">([^<>]+)</text>", base64.b64decode(match[1]).decode()))

    return re.sub(r'base64,([^"]+)', extract_labels, text)


def assert_contains_values(actual, expected):
    """Asserts that the JSON value `actual` equals `expected`, except that its mappings may have further keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains_values(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains_values(actual_item, expected_item)
    else:
        assert actual == expected


@pytest.mark.slow
@pytest.mark.usefixtures("fake_wav2vec2", "fake_system")
def test_sample_sizes_are_in_the_terminal_the_report_and_the_results(data_prefix, workdir, capsys):
    flags = [
        "--set=protocol.attackers={pretrained: ['challenge_fixtures:SpectrumAttacker'], trained: []}",
        "--set=protocol.pitch_extractor=praat",
    ]
    assert cli.run(["evaluate", f"--data={data_prefix}", f"--workdir={workdir}", "--config=mcadams", *flags]) == 0

    sentence = "4 speakers, 16 target and 16 non-target trials, 16 utterances and 48 words"
    terminal = capsys.readouterr()
    assert sentence in terminal.out
    assert "doubtful" in terminal.out
    assert "the sample is too small" in terminal.err
    assert "Attackers were switched off" in terminal.err
    assert sentence in (workdir / "report.html").read_text()
    split = load_results(workdir / "results.json").splits["dev"]
    assert dataclasses.asdict(split.sample_sizes) == {
        "speakers": 4,
        "target_speakers": 4,
        "targets": 16,
        "non_targets": 16,
        "utterances": 16,
        "words": 48,
        "refused_utterances": 0,
    }
    assert (split.pooled.utterances_per_pool, split.pooled.targets) == (4, 4)
    assert len(split.pooled.streams) == len(split.streams)
    assert "Privacy with pooled utterances" in terminal.out
    assert split.is_doubtful
    assert split.condition is None


@pytest.mark.slow
@pytest.mark.usefixtures("report_images")
def test_published_files_name_no_speaker_or_utterance(evaluate_with_fakes, workdir, tmp_path):
    corpus = challenge_fixtures.write_set(tmp_path / "Ann and Bob", challenge_fixtures.SPEEDS, range(8))
    copies = shutil.copytree(corpus, tmp_path / "home" / "eve" / "tom_output")
    results = evaluate_with_fakes(corpus, anonymized=copies)

    worst_speakers = results["splits"]["all"]["headline"]["worst_speakers"]
    assert [result["speaker"] for result in worst_speakers] == [f"speaker #{rank}" for rank in range(1, 5)]
    assert any("are the originals" in warning for warning in results["warnings"])
    for directory in (workdir, workdir / results["folder"]):
        words = set(re.findall("[a-z]+", read_published_text(directory).lower()))
        assert "chance" in words  # a label in an image
        assert not words & challenge_fixtures.SPEEDS.keys()

    private_path = workdir / results["folder"] / "private.json"
    speakers_by_label = json.loads(private_path.read_text())["speakers"]
    assert {speakers_by_label[result["speaker"]]["speaker"] for result in worst_speakers} == set(
        challenge_fixtures.SPEEDS
    )
    assert private_path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("/data/Ann Lee/out", "/data/redacted1/out"),
        ("ann_lee_and_BOB_trials_f", "redacted1_and_redacted2_trials_f"),
        ("/data/360/out", "/data/redacted1/out"),
        ("train-clean-360", "train-clean-360"),
        ("libri_dev_trials_f", "libri_dev_trials_f"),
        ("bobsleigh", "bobsleigh"),
    ],
)
def test_redactor_replaces_only_speaker_ids(text, expected):
    assert SpeakerIdRedactor(["Ann_Lee", "bob", "360", "f"]).redact_text(text) == expected


def test_similarity_plot_does_not_depend_on_the_order_of_speaker_ids():
    matrix = np.random.default_rng(0).uniform(size=(5, 5))
    images = []
    for ordered_matrix in (matrix, matrix[::-1, ::-1]):
        figure = plots.plot_similarity_matrices({"list": dict.fromkeys(["oo", "oa", "aa"], ordered_matrix)})
        images.append(figure.axes[1].images[0].get_array())
    np.testing.assert_array_equal(*images)


@pytest.mark.slow
@pytest.mark.usefixtures("report_images")
def test_system_name_stays_text_in_the_report(evaluate_with_fakes, workdir):
    evaluate_with_fakes(name="<script>$x^$</script>")
    page = (workdir / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;$x^$" in page
    assert re.findall(r'src="(\w+):', page) == ["data"] * 4


def test_released_results_load_whole():
    results = load_results(RELEASED_RESULTS_PATH)
    assert_contains_values(json.loads(serialize_results(results)), json.loads(RELEASED_RESULTS_PATH.read_text()))
    assert all(split.sample_sizes is None and split.pooled is None for split in results.splits.values())


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "not valid JSON"), ("[]", "damaged"), ('{"format": 1}', "damaged at system"), ('{"format": 2}', "Upgrade")],
)
def test_invalid_results_file_is_refused_with_the_cause(tmp_path, text, cause):
    (tmp_path / "results.json").write_text(text)
    with pytest.raises(vpjax.UsageError, match=cause):
        load_results(tmp_path / "results.json")
