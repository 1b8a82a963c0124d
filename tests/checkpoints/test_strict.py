"""Tests that an import uses every source tensor and fills every variable once."""

from pathlib import Path

import jax
import numpy as np
import pytest

from vpjax import WeightsError
from vpjax.checkpoints.strict_importer import StrictImporter


@pytest.fixture
def importer():
    tensors = {"weight": np.zeros((2, 3)), "extra": np.zeros(1)}
    shapes = {"layer": {"kernel": jax.ShapeDtypeStruct((2, 3), np.float32)}}
    return StrictImporter(Path("model.bin"), tensors, tensors.get, shapes)


def test_complete_import_returns_nested_variables(importer):
    kernel = importer.take_tensor("weight")
    importer.fill_variable("layer/kernel", kernel)
    importer.ignore_tensors("ex.*")
    assert importer.collect_variables()["layer"]["kernel"] is kernel


def test_missing_tensor_is_named(importer):
    with pytest.raises(WeightsError, match=r"model\.bin.*no tensor absent"):
        importer.take_tensor("absent")


def test_unused_tensor_is_named(importer):
    importer.fill_variable("layer/kernel", importer.take_tensor("weight"))
    with pytest.raises(WeightsError, match="left over, such as extra"):
        importer.collect_variables()


def test_unfilled_variable_is_named(importer):
    importer.ignore_tensors(".*")
    with pytest.raises(WeightsError, match="not filled, such as layer/kernel"):
        importer.collect_variables()


def test_variable_cannot_be_filled_twice(importer):
    importer.fill_variable("layer/kernel", importer.take_tensor("weight"))
    with pytest.raises(WeightsError, match="filled twice"):
        importer.fill_variable("layer/kernel", importer.take_tensor("weight"))


def test_wrong_shape_is_named(importer):
    with pytest.raises(WeightsError, match=r"\(3, 2\), not \(2, 3\)"):
        importer.fill_variable("layer/kernel", importer.take_tensor("weight").T)
