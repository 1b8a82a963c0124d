"""Every format of prepared data must open whole, and give a run the same examples in the same order."""

import dataclasses
import json

import compatibility_inputs as inputs
import numpy as np
import pytest

import vpjax
from vpjax.data.prepared_dataset import find_prepared_splits
from vpjax.training.dataset import DataConfig, select_examples

DATA_DIRECTORIES = {version: inputs.FIXTURE_DIRECTORY.with_name(f"version_{version}") / "data" for version in (1, 2)}


@pytest.mark.parametrize("version", DATA_DIRECTORIES)
def test_stored_split_equals_a_newly_prepared_one(tmp_path, version):
    inputs.write_speaker_directories(tmp_path / "interviews")
    vpjax.prepare("folder", tmp_path / "interviews", tmp_path / "data")
    [expected] = find_prepared_splits(tmp_path / "data")
    [stored] = find_prepared_splits(DATA_DIRECTORIES[version])
    assert stored.index["format"] == version
    assert stored.index["fingerprint"] == expected.index["fingerprint"]
    assert list(stored.entries) == list(expected.entries)
    for index in range(9):
        np.testing.assert_array_equal(stored.read_pcm(index), expected.read_pcm(index))
        np.testing.assert_array_equal(stored.read_pcm(index, slice(7, 900)), expected.read_pcm(index)[7:900])


def test_format_1_entries_have_every_stored_field():
    [split] = find_prepared_splits(DATA_DIRECTORIES[1])
    expected_rows = json.loads((split.directory / "index.json").read_bytes())["entries"]
    assert [list(dataclasses.astuple(entry)) for entry in split.entries] == expected_rows


@pytest.mark.parametrize("version", DATA_DIRECTORIES)
def test_examples_are_in_the_order_of_the_release(version):
    data = select_examples(DATA_DIRECTORIES[version], DataConfig(validation_share=0.34))
    assert [example.record for example in data.training] == [1, 0, 5, 3, 8, 6]
    assert [example.record for example in data.validation] == [4, 2, 7]
