import dataclasses

import jax
import numpy as np
import optax
import pytest

from vpjax.models.conformer import ConformerConfig, ConformerCTC, encode_relative_positions
from vpjax.models.layers import DERIVED_COLLECTION

CONFIG = ConformerConfig(vocabulary_size=6, layers=2, width=16, heads=2, feed_forward_width=32, subsampling_channels=4)
FEATURES = np.random.default_rng(0).normal(size=(3, 70, 16)).astype("f")
LENGTHS = np.array([53, 3, 0])

apply_model = jax.jit(ConformerCTC(CONFIG).apply)


@pytest.fixture(scope="module")
def variables():
    return jax.jit(ConformerCTC(CONFIG).init)(jax.random.key(0), FEATURES, LENGTHS)


def test_padding_and_batching_do_not_change_the_logits(variables):
    unpadded_logits, _ = apply_model(variables, FEATURES[:1, :53], LENGTHS[:1])
    logits, frame_lengths = apply_model(variables, FEATURES, LENGTHS)
    assert frame_lengths.tolist() == [7, 1, 0]
    assert np.isfinite(logits).all()
    np.testing.assert_allclose(logits[:1, :7], unpadded_logits, atol=1e-4)


@pytest.mark.parametrize(("table_frame_count", "is_used"), [(8, False), (9, True), (20, True)])
def test_precomputed_position_table_is_used_if_it_is_long_enough(variables, table_frame_count, is_used):
    def compute_logits(table_gain):
        blocks = {}
        for name in ("block_0", "block_1"):
            kernel = variables["params"]["encoder"][name]["attention"]["position"]["kernel"]
            table = table_gain * encode_relative_positions(table_frame_count, CONFIG.width) @ kernel.T
            blocks[name] = {"attention": {"projected_distances": table}}
        logits, _ = apply_model(variables | {DERIVED_COLLECTION: {"encoder": blocks}}, FEATURES, LENGTHS)
        return logits

    expected, _ = apply_model(variables, FEATURES, LENGTHS)
    np.testing.assert_allclose(compute_logits(table_gain=1), expected, atol=1e-4)
    assert np.allclose(compute_logits(table_gain=2), expected, atol=1e-4) != is_used


def test_batch_statistics_ignore_padding(variables):
    model = ConformerCTC(dataclasses.replace(CONFIG, dropout=0.0))

    @jax.jit
    def update_statistics(features):
        _, updates = model.apply(variables, features, LENGTHS, train=True, mutable=["batch_stats"])
        return jax.tree.leaves(updates)

    statistics = update_statistics(FEATURES[:, :53])
    np.testing.assert_allclose(statistics, update_statistics(FEATURES), atol=1e-5)
    assert not np.allclose(statistics, jax.tree.leaves(variables["batch_stats"]))


def test_training_reduces_the_ctc_loss_of_one_transcript(variables):
    model = ConformerCTC(dataclasses.replace(CONFIG, rematerialize=True))
    optimizer = optax.adam(1e-2)
    labels = np.array([[1, 3, 2]])

    def compute_loss(params, key):
        (logits, _), _ = model.apply(
            variables | {"params": params},
            FEATURES[:1, :53],
            LENGTHS[:1],
            train=True,
            rngs={"dropout": key},
            mutable=["batch_stats"],
        )
        return optax.ctc_loss(logits, np.zeros((1, 7)), labels, np.zeros((1, 3)), blank_id=5).mean()

    @jax.jit
    def train_step(params, optimizer_state, key):
        loss, gradients = jax.value_and_grad(compute_loss)(params, key)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state)
        return optax.apply_updates(params, updates), optimizer_state, loss

    params = variables["params"]
    optimizer_state = optimizer.init(params)
    losses = []
    for key in jax.random.split(jax.random.key(0), 60):
        params, optimizer_state, loss = train_step(params, optimizer_state, key)
        losses.append(loss)
    assert np.mean(losses[-5:]) < losses[0] / 5
