"""Prepared data, training runs, exports, pools and evaluation results of release 0.1.0 must open whole."""

import base64
import dataclasses
import json
import re
import shutil
from pathlib import Path

import compatibility_inputs as inputs
import numpy as np
import pytest

import vpjax
from vpjax.evaluation.results import load_results


def test_prepared_split_matches_its_source_and_is_not_rewritten(restore_fixture):
    data_directory = restore_fixture("data")
    stored_files = {path: path.read_bytes() for path in data_directory.glob("*/*/1.0.0/*")}
    inputs.write_speaker_directories(Path("interviews"))

    [split] = vpjax.prepare("folder", "interviews", "data")

    assert (split.name, split.utterances, split.speakers, split.failed) == ("interviews/train", 9, 3, [])
    assert {path: path.read_bytes() for path in stored_files} == stored_files


@pytest.mark.slow
def test_training_resumes_from_the_checkpoint_with_the_losses_of_the_release(restore_fixture):
    restore_fixture("data")
    workdir = restore_fixture("run")
    stored_rows = (workdir / "metrics.jsonl").read_text().splitlines()

    result = vpjax.train("xvector", "data", workdir, steps=4, overrides=inputs.TRAINING_OVERRIDES)

    rows = (workdir / "metrics.jsonl").read_text().splitlines()
    assert result.step == 4
    assert rows[:2] == stored_rows  # they hold timings, so a repeated step would differ
    # Step 3 depends on the stored parameters and records, and step 4 on the optimizer's state too.
    assert [json.loads(row)["loss"] for row in rows[2:]] == pytest.approx([19.34236, 11.53973], rel=1e-3)


def test_export_gives_the_embedding_of_the_release(restore_fixture):
    export = restore_fixture("run/model.safetensors")
    inputs.write_utterance(Path("ann.wav"), inputs.SAMPLE_RATES["ann"], 0)
    model = vpjax.SpeakerModel(export, precision="float32")
    embeddings = model.embed(["ann.wav"])
    np.testing.assert_allclose(embeddings, [[-5.92200, -2.49578, -0.92666, 3.73039]], atol=5e-3)
    assert np.isfinite(model.plda.score(embeddings, embeddings)).all()


def test_pool_holds_the_speakers_embeddings_and_pitch_of_the_release(restore_fixture):
    pool = vpjax.SpeakerPool(restore_fixture("pool.safetensors"))
    assert pool.speakers == tuple(f"speakers/speaker{index}" for index in range(10))
    assert pool.sexes == ("",) * 10
    embeddings = pool.embeddings("xvector")  # found by the SHA-256 of the bundled file
    assert embeddings.shape == (10, 512)
    np.testing.assert_allclose(embeddings[[0, -1], 0], [-1.2526522, -0.8744185], rtol=1e-6)
    np.testing.assert_allclose(np.median(pool.pitch_hz[[0, -1]], axis=1), [163.11526, 244.47745], rtol=1e-6)


def iter_leaves(value, path=()):
    """Yields the path and value of each scalar in nested dictionaries and sequences."""
    if isinstance(value, dict | list | tuple):
        children = value.items() if isinstance(value, dict) else enumerate(value)
        for key, child in children:
            yield from iter_leaves(child, (*path, key))
    else:
        yield path, value


def test_stored_results_load_with_every_metric():
    [path] = inputs.FIXTURE_DIRECTORY.glob("workdir/**/results.json")
    expected = dict(iter_leaves(json.loads(path.read_bytes())["splits"]))
    actual = dict(iter_leaves(dataclasses.asdict(load_results(path))["splits"]))
    assert {key: actual.get(key) for key in expected} == expected


@pytest.mark.slow
@pytest.mark.weights
def test_stored_results_are_compared_with_a_new_system_in_the_same_workdir(restore_fixture):
    workdir = restore_fixture("workdir")
    [stored_path] = workdir.rglob("results.json")
    stored_content = stored_path.read_bytes()
    inputs.write_evaluation_data(Path("sets"))
    shutil.copytree("sets", "copy", ignore=shutil.ignore_patterns("train"))
    overrides = [*inputs.EVALUATION_OVERRIDES, "protocol.attackers.streams=false", "protocol.quality.utterances=0"]

    vpjax.evaluate("sets/libri_dev", workdir, anonymized="copy", overrides=overrides)

    plots = re.findall(r'base64,([^"]+)"', (workdir / "report.html").read_text())
    assert any(b"released system" in base64.b64decode(plot) for plot in plots)
    assert stored_path.read_bytes() == stored_content
