"""Tests that a PyTorch checkpoint can't run code or read outside its own data."""

import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest

import vpjax
from vpjax.checkpoints.torch_checkpoint import _create_view, read_tensors

CHECKPOINT = Path(__file__).with_name("references") / "xvector.ckpt"


def write_modified_checkpoint(path, suffix, modify):
    """Copies `CHECKPOINT` to `path`, and applies `modify` to the bytes of each entry whose name ends in `suffix`."""
    with zipfile.ZipFile(CHECKPOINT) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, modify(content) if name.endswith(suffix) else content)
    return path


def test_checkpoint_that_calls_a_function_is_refused(tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    path = write_modified_checkpoint(tmp_path / "a.ckpt", ".pkl", lambda _: pickle.dumps(DirectoryCreator()))
    with pytest.raises(vpjax.WeightsError, match=r"a\.ckpt can't be read \(it asks to run posix\.mkdir"):
        vpjax.SpeakerModel(path)
    assert not (tmp_path / "created").exists()


def test_tensor_larger_than_its_storage_is_refused(tmp_path):
    path = write_modified_checkpoint(tmp_path / "a.ckpt", "/data/0", lambda content: content[:8])
    with pytest.raises(vpjax.WeightsError, match="larger than its storage"):
        read_tensors(path)


@pytest.mark.parametrize(("shape", "strides"), [((5,), (2**60,)), ((-1,), (-400,)), ((5,), (3,))])
def test_strides_that_leave_the_storage_are_refused(shape, strides):
    with pytest.raises(ValueError, match="a tensor"):
        _create_view(np.zeros(10, np.float32), 0, shape, strides)
