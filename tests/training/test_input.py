"""Loading batches in threads and in worker processes, and the settings that control it."""

import contextlib
import dataclasses
import functools
import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
import tiny_models

import vpjax
from vpjax.training import input_config
from vpjax.training.augment import AugmentConfig
from vpjax.training.batch_loader import iter_batches
from vpjax.training.dataset import DataConfig, limit_duration_per_speaker, select_examples
from vpjax.training.input_config import InputConfig
from vpjax.training.inputs import SpeedPerturbedExamples
from vpjax.training.row_stacking import stack_rows
from vpjax.training.samplers import BalancedSampler
from vpjax.training.sharding import Batch, TrainingMesh
from vpjax.training.tasks import build_task, load_config
from vpjax.training.worker_process import PickledFunction

STEPS = range(3, 12)


def build_tiny_task(name, data_dir, *overrides, thread_count=1):
    config = load_config(name, [*tiny_models.OVERRIDES[name], *overrides])
    mesh = TrainingMesh("float32", thread_count=thread_count)
    return build_task(config, select_examples(data_dir, config.data, config.can_validate_on), mesh, False), mesh


def assert_expected_batch(batch, task, step):
    expected = task.get_batch(step)
    rows = [expected.load_row(item) for item in expected.items]
    for name in rows[0]:
        actual = batch.arrays[name][batch.arrays["is_valid"]]
        np.testing.assert_array_equal(actual, np.stack([row[name] for row in rows]), strict=True)
    assert batch.audio_seconds == expected.audio_seconds


@pytest.mark.parametrize(("thread_count", "prefetch"), [(1, 1), (1, 4), (3, 2), (64, 4)])
def test_threads_give_the_batches_of_the_task_in_order(data_dir, thread_count, prefetch):
    task, mesh = build_tiny_task("xvector", data_dir, thread_count=thread_count)
    batches = iter_batches(task.get_batch, STEPS, mesh, 4, InputConfig(prefetch=prefetch))
    for step, batch in zip(STEPS, batches, strict=True):
        assert_expected_batch(batch, task, step)


@pytest.mark.slow
def test_workers_give_the_same_batches_outlast_a_signal_and_end_with_the_iterator(data_dir):
    task, mesh = build_tiny_task("xvector", data_dir, thread_count=2)
    steps = range(3, 40)
    batches = iter_batches(task.get_batch, range(3, 1000), mesh, 2, InputConfig(workers=2, prefetch=2))
    earlier_processes = set(multiprocessing.active_children())
    with contextlib.closing(batches):
        for step, batch in zip(steps, batches, strict=False):
            assert_expected_batch(batch, task, step)
            if step == steps[1]:  # both workers have started
                workers = set(multiprocessing.active_children()) - earlier_processes
                for worker in workers:
                    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                        os.kill(worker.pid, signal_number)
    assert len(workers) == 2
    assert not any(worker.is_alive() for worker in workers)


@pytest.mark.slow
def test_worker_ends_when_the_training_process_is_killed():
    script = (
        "import os, signal, numpy as np\n"
        "from vpjax.training import batch_loader, input_config, sharding\n"
        "get_batch = lambda step: sharding.Batch([step], lambda item: {'value': np.int32(item)})\n"
        "mesh, config = sharding.TrainingMesh('float32'), input_config.InputConfig(workers=1)\n"
        "batches = batch_loader.iter_batches(get_batch, range(7, 99), mesh, 1, config)\n"
        "print(next(batches).arrays['value'].item(), flush=True)\n"
        "os.kill(os.getpid(), signal.SIGKILL)"
    )
    # The output ends only when the worker, which inherits the pipe, has ended too.
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=300, check=False)
    assert (result.stdout, result.returncode) == (b"7\n", -signal.SIGKILL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("conformer", "hifigan"),
        *(pytest.param(name, marks=pytest.mark.weights) for name in ("acoustic", "fastspeech2")),
    ],
)
def test_pickled_task_loads_the_same_rows(data_dir, name):
    task, mesh = build_tiny_task(name, data_dir)

    def load_batch(step):
        return mesh.load_local_batch(task.get_batch(step))

    expected = load_batch(5)
    np.testing.assert_equal(pickle.loads(pickle.dumps(PickledFunction(load_batch)))(5), expected)


def test_task_that_cannot_be_pickled_error_names_the_setting():
    get_batch = functools.partial(lambda lock, step: Batch([step], dict), threading.Lock())
    with pytest.raises(vpjax.UsageError, match=r"input\.workers must be 0 .*lock"):
        next(iter_batches(get_batch, STEPS, TrainingMesh("float32"), 1, InputConfig(workers=1)))


@pytest.mark.parametrize(
    ("cpu_count", "config", "reads_from_bucket", "expected"),
    [
        (1, InputConfig(), False, 1),
        (96, InputConfig(), False, 4),
        (6, InputConfig(workers=3), False, 2),
        (2, InputConfig(workers=3), False, 1),
        (2, InputConfig(), True, 64),
        (2, InputConfig(threads=9), True, 9),
    ],
)
def test_thread_count_follows_the_cpu_set_and_the_storage(monkeypatch, cpu_count, config, reads_from_bucket, expected):
    monkeypatch.setattr(input_config, "count_usable_cpus", lambda: cpu_count)
    assert config.choose_thread_count(reads_from_bucket) == expected


def test_rows_of_one_batch_are_read_concurrently():
    barrier = threading.Barrier(8, timeout=60)
    arrays = stack_rows(lambda item: {"order": barrier.wait() if item else -1}, range(9), thread_count=8)
    assert sorted(arrays["order"]) == list(range(-1, 8))


def test_rows_of_several_dtypes_are_promoted():
    values = [np.int32(1), np.float64(2.5), np.int32(3)]
    np.testing.assert_array_equal(stack_rows(lambda value: {"x": value}, values)["x"], np.stack(values), strict=True)


def test_row_of_another_shape_is_not_broadcast():
    with pytest.raises(ValueError, match=r"one shape for x, got \(3,\) and \(1,\)"):
        stack_rows(lambda size: {"x": np.zeros(size)}, [3, 1])


@pytest.mark.parametrize("max_seconds", [None, 2.0])
def test_speed_perturbed_examples_are_the_originals_and_then_each_speed(data_dir, max_seconds):
    originals = select_examples(data_dir, DataConfig()).training
    copied = limit_duration_per_speaker(originals, max_seconds)
    expected = originals + [dataclasses.replace(example, speed=speed) for speed in (1.1, 0.9) for example in copied]
    examples = SpeedPerturbedExamples(originals, AugmentConfig((1.1, 1.0, 0.9), max_seconds))
    assert list(examples) == expected
    assert examples[-3:] == expected[-3:]
    for speed, span in examples.iter_copy_spans():
        assert examples[span] == [example for example in expected if example.speed == speed]
    assert examples.map_originals(lambda example: example.record, int).tolist() == [item.record for item in expected]


def test_speaker_classes_and_crops_are_those_that_checkpoints_were_trained_with(data_dir):
    task, _ = build_tiny_task("xvector", data_dir, "augmentation={speeds: [1.1, 1, 0.9], speed_seconds_a_speaker: 2}")
    config = task._config
    examples = list(SpeedPerturbedExamples(select_examples(data_dir, config.data).training, config.augmentation))
    class_names = [f"{example.speaker} {example.speed}" for example in examples]
    _, labels = np.unique(class_names, return_inverse=True)
    sampler = BalancedSampler(class_names, [example.seconds for example in examples], 1 - config.balance, config.seed)
    for step in STEPS:
        indices, _ = sampler.sample_indices(step, config.batch_size)
        batch = task.get_batch(step)
        expected = [(examples[index].record, examples[index].speed) for index in indices]
        assert [(crop.example.record, crop.example.speed) for crop in batch.items] == expected
        assert [batch.load_row(crop)["label"] for crop in batch.items] == labels[indices].tolist()
