"""A crop of a prepared record is read as one byte range, and is checked against its checksums."""

import os
import pickle

import numpy as np
import pytest
import soundfile
from array_record.python.array_record_module import ArrayRecordWriter

import vpjax
from vpjax.data.entry_table import EntryTable, IndexEntry
from vpjax.data.prepared_dataset import find_prepared_splits
from vpjax.data.shard_file import WRITER_OPTIONS, ShardFile

SAMPLE_COUNTS = [1600, 8191, 8192, 8193, 32756, 16384, 200000]


@pytest.fixture
def recordings(tmp_path):
    """Prepares recordings of `SAMPLE_COUNTS` samples into `data`, and returns their int16 samples."""
    rng = np.random.default_rng(0)
    recordings = [rng.integers(-32768, 32768, sample_count, np.int16) for sample_count in SAMPLE_COUNTS]
    (tmp_path / "in" / "ann").mkdir(parents=True)
    for index, samples in enumerate(recordings):
        soundfile.write(tmp_path / "in" / "ann" / f"{index}.wav", samples, 16000)
    vpjax.prepare("folder", tmp_path / "in", tmp_path / "data")
    return recordings


@pytest.fixture
def split(tmp_path, recordings):
    return find_prepared_splits(tmp_path / "data")[0]


def write_shard(path, records, options=WRITER_OPTIONS):
    writer = ArrayRecordWriter(str(path), options)
    for record in records:
        writer.write(record)
    writer.close()
    return ShardFile(path)


def test_any_span_equals_the_slice_of_the_recording(split, recordings):
    rng = np.random.default_rng(1)
    for index, samples in enumerate(recordings):
        bounds = [None, 0, 1, 8191, 8192, len(samples), len(samples) + 9, *rng.integers(len(samples), size=8).tolist()]
        for span in (slice(start, end) for start in bounds for end in bounds):
            np.testing.assert_array_equal(split.read_pcm(index, span), samples[span])
        np.testing.assert_array_equal(split.read_audio(index), samples / np.float32(32768), strict=True)


def test_crop_is_one_read_of_little_more_than_its_samples(split, monkeypatch):
    read_sizes = []
    pread = os.pread
    monkeypatch.setattr(os, "pread", lambda *arguments: read_sizes.append(arguments[1]) or pread(*arguments))
    split.read_pcm(6, slice(70000, 118000))
    [read_size] = read_sizes
    assert 2 * 48000 <= read_size <= 2 * (48000 + 2 * 8192)


def test_records_are_located_at_every_alignment_to_a_block_header(tmp_path):
    rng = np.random.default_rng(0)
    for first_size in range(65512 - 140, 65512 - 40):  # a block header interrupts each part of the second chunk
        records = [rng.bytes(first_size), rng.bytes(10), rng.bytes(140000)]
        shard = write_shard(tmp_path / "shard", records)
        offsets = shard.locate_records(map(len, records))
        actual = [shard.read_stream(start, start + len(record)) for start, record in zip(offsets, records, strict=True)]
        assert actual == records


def test_compressed_record_is_not_located(tmp_path):
    shard = write_shard(tmp_path / "shard", [bytes(5000)], "group_size:1,zstd")
    with pytest.raises(OSError, match="doesn't hold record 0 as one uncompressed chunk"):
        list(shard.locate_records([5000]))


@pytest.mark.parametrize("damage", ["changed byte", "truncated", "missing"])
def test_damaged_shard_error_names_the_file(split, recordings, damage):
    [path] = split.directory.glob("*.array_record-*")
    content = bytearray(path.read_bytes())
    offset = content.index(recordings[6][100000:100008].tobytes())
    content[offset] ^= 1
    path.write_bytes(content[:offset] if damage == "truncated" else content)
    if damage == "missing":
        path.unlink()
    with pytest.raises(vpjax.UsageError, match=f"is damaged .*{path.name}.*prepare it again"):
        split.read_pcm(6, slice(99000, 101000))


@pytest.mark.parametrize("damage", ["changed byte", "truncated", "empty", "missing"])
def test_damaged_columns_error_names_the_file(split, damage):
    path = split.directory / "index.npz"
    content = path.read_bytes()
    damaged_contents = {"changed byte": content.replace(b"ann/3.wav", b"ann/4.wav"), "truncated": content[:-500]}
    path.write_bytes(damaged_contents.get(damage, b""))
    if damage == "missing":
        path.unlink()
    with pytest.raises(vpjax.UsageError, match=r"index\.npz is damaged"):
        list(split.entries)


def test_pickled_split_opens_its_own_files(split, recordings):
    split.read_pcm(0)
    copy = pickle.loads(pickle.dumps(split))
    split.__dict__.clear()  # closes the original's files
    np.testing.assert_array_equal(copy.read_pcm(0), recordings[0])


def test_entry_table_keeps_every_string():
    rows = [("a\udce9.wav", "Zoë", "", "", "two\nlines\0", 5), ("b", "Zoë", "f", "😀", "", 7)]
    table = EntryTable.from_arrays(EntryTable.from_rows(rows).to_arrays())
    assert list(table) == [IndexEntry(*row) for row in rows]
