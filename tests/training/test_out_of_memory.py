"""The messages for a state or a batch that is too large for the device."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from vpjax.errors import UsageError
from vpjax.training.sharding import Batch, TrainingMesh

HUGE_SHAPE = (1 << 23, 1 << 23)  # 256 TiB in float32, which exceeds the address space


def allocate_huge_array(value):
    """Returns the first element of a buffer that XLA can't optimize away."""
    return jax.pure_callback(np.zeros_like, jax.ShapeDtypeStruct(HUGE_SHAPE, jnp.float32), value)[0, 0]


def load_row(_):
    return {"inputs": np.float32(1)}


def take_step(update):
    mesh = TrainingMesh("float32")
    abstract_state = mesh.get_abstract_state(dict)
    train_step = mesh.make_train_step(update, abstract_state, seed=0)
    return train_step({}, mesh.load_local_batch(Batch(range(6), load_row), microbatch_count=2), 1, 0)


def test_step_names_batch_settings_and_row_count():
    def update(state, batch, key, step):
        return state, {"loss": allocate_huge_array(batch["inputs"].sum())}

    with pytest.raises(UsageError, match=r"3 row\(s\) on each device doesn't fit.*accumulation.* from 2.*batch_size"):
        take_step(update)


def test_validation_names_batch_settings():
    def predict(variables, batch, key):
        return batch["inputs"] + allocate_huge_array(batch["inputs"].sum())

    with pytest.raises(UsageError, match=r"validation batch doesn't fit.*Lower batch_size"):
        next(TrainingMesh("float32").predict_items(predict, {}, [Batch(range(2), load_row)]))


def test_state_names_shard_state():
    def create_state():
        return {"variables": allocate_huge_array(1.0)}

    mesh = TrainingMesh("float32")
    with pytest.raises(UsageError, match=r"state doesn't fit.*shard_state=true"):
        mesh.create_state(create_state, mesh.get_abstract_state(create_state))


def test_other_errors_are_unchanged():
    def update(*_):
        raise ValueError("wrong shape")

    with pytest.raises(ValueError, match=r"^wrong shape") as error:
        take_step(update)
    assert not isinstance(error.value, UsageError)
