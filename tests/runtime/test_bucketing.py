"""Batching on an accelerator, with a fake device that records what is on it."""

import threading

import numpy as np
import pytest

from vpjax.runtime.bucketing import DEFAULT_BATCH_SECONDS, BatchItem, BucketedRunner, Buckets

BUCKETS = Buckets(min_length=8, accelerator_batch_length=256, lengths_per_octave=3)


class FakeDevice:
    """Sums each row. A batch is resident from its launch until its result is read."""

    def __init__(self):
        self.compiled_shapes = []
        self.resident_count = 0
        self.peak_resident_count = 0
        self._lock = threading.Lock()

    def compile_program(self, batch):
        self.compiled_shapes.append(batch[1].shape)
        return self.launch_batch

    def launch_batch(self, batch):
        with self._lock:
            self.resident_count += 1
            self.peak_resident_count = max(self.peak_resident_count, self.resident_count)
        return PendingResult(self, batch[1].sum(axis=1))


class PendingResult:
    def __init__(self, device, values):
        self._device = device
        self._values = values

    def __array__(self):
        self._device.resident_count -= 1
        return self._values


def build_items(lengths):
    return [BatchItem((np.ones(length, np.float32),)) for length in lengths]


@pytest.mark.parametrize("seed", range(3))
def test_each_shape_compiles_once_and_two_batches_are_resident(seed):
    device = FakeDevice()
    runner = BucketedRunner(device.compile_program, BUCKETS, device_count=1, is_cpu=False)
    lengths = np.random.default_rng(seed).integers(1, 257, 300)
    for _ in range(2):
        np.testing.assert_array_equal(runner(build_items(lengths)), lengths)
    assert sorted(device.compiled_shapes) == [(1, 256), (2, 128), (4, 64), (8, 32), (16, 16), (32, 8)]
    assert device.peak_resident_count == 2


@pytest.mark.parametrize(("scale", "expected_batch_size"), [(1, 16), (4, 64), (1 / 4, 4), (1 / 64, 1)])
def test_an_accelerator_batch_is_proportional_to_batch_seconds(scale, expected_batch_size):
    device = FakeDevice()
    BucketedRunner(device.compile_program, BUCKETS, 1, False, int(scale * DEFAULT_BATCH_SECONDS))(build_items([16]))
    assert device.compiled_shapes == [(expected_batch_size, 16)]


def test_batch_seconds_changes_neither_a_cpu_nor_a_function_of_one_input():
    batch_seconds = 4 * DEFAULT_BATCH_SECONDS
    assert BUCKETS.get_device_batch_size(16, is_cpu=True, batch_seconds=batch_seconds) == 1
    assert Buckets(32, 32).get_device_batch_size(32, is_cpu=False, batch_seconds=batch_seconds) == 1


def test_padded_length_is_the_smallest_bucket_that_fits():
    padded_lengths = [BUCKETS.get_padded_length(length, is_cpu=True) for length in (0, 8, 9, 11, 12, 14, 16, 17)]
    assert padded_lengths == [8, 8, 11, 11, 13, 16, 16, 21]
