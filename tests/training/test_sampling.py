"""The selection of training and validation examples, and of each step's batch."""

import hashlib
import json

import numpy as np
import pytest

from vpjax.training.dataset import DataConfig, select_examples
from vpjax.training.samplers import BalancedSampler, BucketingSampler


@pytest.mark.parametrize("seed", range(3))
def test_bucketing_visits_each_example_once_per_epoch_with_little_padding(seed):
    lengths = np.random.default_rng(seed).integers(50, 1500, 400)
    sampler = BucketingSampler(lengths, max_buckets=6, frames_per_batch=6000, length_multiple=16, seed=seed)
    batch_count = len(sampler.sample_epoch(0))
    orders = []
    for epoch in range(2):
        batches = [sampler.sample_batch(epoch * batch_count + index) for index in range(batch_count)]
        orders.append(np.concatenate([indices for _, indices in batches]).tolist())
        assert sorted(orders[-1]) == list(range(400))
        for bucket, indices in batches:
            assert lengths[indices].max() <= sampler.padded_lengths[bucket] <= 6000 / len(indices)
        padded_frame_count = sum(sampler.padded_lengths[bucket] * len(indices) for bucket, indices in batches)
        assert padded_frame_count < 1.2 * lengths.sum()
    assert orders[0] != orders[1]


@pytest.mark.parametrize(("power", "rare_fraction"), [(0, 1 / 2), (0.5, 1 / 4), (1, 1 / 10)])
def test_balanced_sampler_weights_speakers_by_power(power, rare_fraction):
    indices, _ = BalancedSampler(["rare", "common", "common"], [1, 3, 6], power, 0).sample_indices(1, 20000)
    expected_fractions = [rare_fraction, (1 - rare_fraction) / 3, (1 - rare_fraction) * 2 / 3]
    assert np.bincount(indices) / 20000 == pytest.approx(expected_fractions, abs=0.015)


def test_validation_and_training_examples_are_disjoint(data_dir):
    data = select_examples(data_dir, DataConfig(validation_speakers=("speaker1",), validation_share=0.34))
    assert len(data.training) == len(data.validation) == 12
    assert not set(data.training) & set(data.validation)
    assert "voices/speaker1" not in {example.speaker for example in data.training}


def test_only_scorable_examples_are_held_out(data_dir):
    data = select_examples(
        data_dir, DataConfig(validation_share=0.5), lambda example: example.entry.speaker == "speaker2"
    )
    assert [example.entry.speaker for example in data.validation] == ["speaker2"] * 3
    assert len(data.training) == 21


@pytest.mark.parametrize(
    ("splits", "expected_splits"), [(None, ["devon/train", "voices/train"]), ("dev-trials*", ["dev_trials_f/train"])]
)
def test_evaluation_splits_are_used_only_if_named(data_dir, tmp_path, splits, expected_splits):
    for name in ("voices", "dev_trials_f", "devon"):
        (tmp_path / name).symlink_to(data_dir / "voices")
    assert list(select_examples(tmp_path, DataConfig(splits)).fingerprints) == expected_splits


def test_examples_are_grouped_by_speaker_in_the_order_of_their_hashes(tmp_path):
    rng = np.random.default_rng(0)
    expected_keys = []
    for split_name in ("b/train", "a/one", "a/two"):
        record_ids = [f'{prefix}"{index}\\' for index in range(30) for prefix in ("é", "\udce9", "😀")]
        rows = [[record_id, f"s{rng.integers(12)}", "", "", "", 16000] for record_id in record_ids]
        directory = tmp_path / split_name / "1.0.0"
        directory.mkdir(parents=True)
        (directory / "index.json").write_text(json.dumps({"format": 1, "fingerprint": split_name, "entries": rows}))
        for record_id, speaker, *_ in rows:
            digest = hashlib.sha256(json.dumps([split_name, record_id]).encode()).digest()
            expected_keys.append((f"{split_name[0]}/{speaker}", digest, split_name, record_id))
    examples = select_examples(tmp_path, DataConfig()).training
    actual = [(example.speaker, example.split.name, example.entry.id) for example in examples]
    assert actual == [(speaker, split_name, record_id) for speaker, _, split_name, record_id in sorted(expected_keys)]
