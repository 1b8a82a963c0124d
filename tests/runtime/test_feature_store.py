"""The storage of per-utterance features."""

import re

import numpy as np
import pytest

from vpjax.errors import UsageError
from vpjax.runtime.feature_store import FeatureStore

FRAMES = np.arange(12, dtype=np.float16).reshape(6, 2)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float32"])
@pytest.mark.parametrize("shape", [(), (0,), (3,), (0, 4), (2, 3, 4)])
def test_arrays_are_read_back_with_their_dtype_and_shape(tmp_path, dtype, shape):
    generator = np.random.default_rng(0)
    expected = {
        key: {"text": np.ones(3, np.uint8), "values": generator.uniform(0, 99, shape).astype(dtype).T}
        for key in (7, "7")
    }
    FeatureStore(tmp_path).write_chunk(expected)

    store = FeatureStore(tmp_path)
    for key, expected_features in expected.items():
        features = store.read_features(key)
        assert features.keys() == expected_features.keys()
        for name, array in features.items():
            np.testing.assert_array_equal(array, expected_features[name], strict=True)


@pytest.mark.parametrize(("start", "count", "end"), [(0, None, 6), (2, 3, 5), (4, 9, 6), (6, 1, 6)])
def test_frames_end_with_their_utterance(tmp_path, start, count, end):
    store = FeatureStore(tmp_path)
    store.write_chunk({0: {"mel": -FRAMES}, 1: {"mel": FRAMES}, 2: {"mel": -FRAMES}})
    np.testing.assert_array_equal(store.read_frames(1, "mel", start, count), FRAMES[start:end], strict=True)


def test_chunks_of_another_writer_are_found(tmp_path):
    reader = FeatureStore(tmp_path)
    FeatureStore(tmp_path).write_chunk({1: {"mel": FRAMES}})
    assert 1 not in reader
    reader.load_new_chunks()
    assert 1 in reader


def test_chunk_without_an_index_is_ignored(tmp_path):
    FeatureStore(tmp_path).write_chunk({1: {"mel": FRAMES}})
    [index_path] = tmp_path.glob("*.json")
    index_path.unlink()
    assert 1 not in FeatureStore(tmp_path)


@pytest.mark.parametrize("suffix", [".bin", ".json"])
def test_truncated_file_is_named_in_the_error(tmp_path, suffix):
    FeatureStore(tmp_path).write_chunk({1: {"mel": FRAMES}})
    [path] = tmp_path.glob(f"*{suffix}")
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(UsageError, match=re.escape(f"{path} is damaged")):
        FeatureStore(tmp_path).read_features(1)
