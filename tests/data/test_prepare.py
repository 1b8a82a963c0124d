import hashlib
import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import xxhash
from helpers import read_samples, write_noise

import vpjax
from vpjax import cli
from vpjax.data import records
from vpjax.data.prepared_dataset import find_prepared_splits

SPEAKERS = ";ID  |SEX| SUBSET |MINUTES| NAME\n19 | F | train-clean-100 | 25.19 | A | B\n26 | M | dev-clean | 8 | C\n"
# The files of each layout. None stands for an audio file.
CORPUS_FILES = {
    "librispeech": {
        "SPEAKERS.TXT": SPEAKERS,
        "train-clean-100/19/198/19-198-0000.flac": None,
        "train-clean-100/19/198/19-198.trans.txt": "\ufeff19-198-0000 GOOD  DAY\r\n\r\n",
        "dev-clean/26/495/26-495-0000.OGG": None,
        "mp3/19/198/198.mp3": None,
    },
    "libritts": {
        "SPEAKERS.txt": SPEAKERS,
        "train-clean-100/19/198/19_198_000000_000000.wav": None,
        "train-clean-100/19/198/19_198_000000_000000.normalized.txt": "Day one.",
        "dev-clean/26/495/26_495_000000_000000.wav": None,
        "dev-clean/26/495/26_495.trans.tsv": "26_495_000000_000000\tDay 2.\tDay two.\n",
    },
    "vctk": {
        "speaker-info.txt": "ID  AGE  GENDER  ACCENTS\n225  23  F    English\np226  22  M    English\n",
        "wav48_silence_trimmed/p225/p225_001_mic1.flac": None,
        "wav48_silence_trimmed/p225/p225_001_mic2.flac": None,
        "wav48/p226/p226_001.wav": None,
        "txt/p225/p225_001.txt": "Please call Stella.\n",
    },
    "voxceleb": {
        "vox1_meta.csv": "VoxCeleb1 ID\tVGGFace1 ID\tGender\tNationality\tSet\nid10270\tA\tf\tUSA\ttest\n",
        "vox2_meta.csv": "VoxCeleb2 ID ,VGGFace2 ID ,Gender ,Set \r\nid00012 ,n000012 ,m ,dev \r\n",
        "wav/id10270/x6uYqmx31kE/00001.wav": None,
        "dev/aac/id00012/21Uxsk56VDQ/00001.mp3": None,
    },
    "folder": {"Zoë K/monday/1.wav": None, "Zoë K/monday/1.TXT": "Hi.", "bob/2.flac": None, "spk2gender": "bob M\n"},
}
EXPECTED_LABELS = {
    "librispeech": {"dev_clean": [("26", "m", "495", "")], "train_clean_100": [("19", "f", "198", "GOOD DAY")]},
    "libritts": {"dev_clean": [("26", "m", "495", "Day two.")], "train_clean_100": [("19", "f", "198", "Day one.")]},
    "vctk": {"train": [("p226", "m", "", ""), ("p225", "f", "", "Please call Stella.")]},
    "voxceleb": {"test": [("id10270", "f", "x6uYqmx31kE", "")], "train": [("id00012", "m", "21Uxsk56VDQ", "")]},
    "folder": {"train": [("Zoë K", "", "monday", "Hi."), ("bob", "m", "", "")]},
}


def write_corpus(directory, corpus):
    for name, text in CORPUS_FILES[corpus].items():
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if text is None:
            write_noise(path, rate=48000)
        else:
            path.write_text(text, newline="")
    return directory


def write_kaldi_lists(directory, lists):
    directory.mkdir(exist_ok=True)
    for name, text in lists.items():
        (directory / name).write_text(text)
    return directory


def read_labels(data_dir):
    labels = {}
    for split in find_prepared_splits(data_dir):
        split_name = split.name.split("/")[1]
        labels[split_name] = [(entry.speaker, entry.sex, entry.session, entry.text) for entry in split.entries]
    return labels


def read_fingerprint(data_dir):
    [split] = find_prepared_splits(data_dir)
    return split.index["fingerprint"]


@pytest.mark.parametrize("corpus", CORPUS_FILES)
def test_layout_yields_its_labels_and_resampled_audio(tmp_path, corpus):
    vpjax.prepare(corpus, write_corpus(tmp_path / "source", corpus), tmp_path / "data")
    assert read_labels(tmp_path / "data") == EXPECTED_LABELS[corpus]
    assert all(abs(len(split.read_audio(0)) - 4000) < 500 for split in find_prepared_splits(tmp_path / "data"))


def test_splits_can_be_added_one_by_one(tmp_path):
    source = write_corpus(tmp_path / "source", "librispeech")
    data_dir = tmp_path / "data"
    vpjax.prepare("librispeech", source, data_dir, splits=["Dev-Clean"])
    assert list(read_labels(data_dir)) == ["dev_clean"]
    vpjax.prepare("librispeech", source / "train-clean-100", data_dir)
    vpjax.prepare("librispeech", source, data_dir)
    assert read_labels(data_dir) == EXPECTED_LABELS["librispeech"]


def test_unknown_split_error_lists_the_splits(tmp_path):
    source = write_corpus(tmp_path / "source", "librispeech")
    with pytest.raises(vpjax.UsageError, match=r"has no split test-clean\. It has dev-clean, train-clean-100"):
        vpjax.prepare("librispeech", source, tmp_path / "data", splits=["test-clean"])


def test_changed_audio_is_refused_and_the_split_is_kept(tmp_path):
    path = write_noise(tmp_path / "in" / "ann" / "a.wav")
    original_samples = read_samples(path)
    vpjax.prepare("folder", tmp_path / "in", tmp_path / "data")
    write_noise(path, seed=1)  # of the same size
    with pytest.raises(vpjax.UsageError, match="was prepared from other files"):
        vpjax.prepare("folder", tmp_path / "in", tmp_path / "data")
    np.testing.assert_array_equal(find_prepared_splits(tmp_path / "data")[0].read_audio(0), original_samples)


def test_tfds_reads_a_prepared_kaldi_directory_without_tensorflow(tmp_path):
    recording = write_noise(tmp_path / "a.wav", seconds=2)
    lists = {"wav.scp": f"a {recording}", "segments": "u a 0.5 1.5", "utt2spk": "u 007", "text": "u HELLO"}
    source = write_kaldi_lists(tmp_path / "My Calls", lists)
    assert cli.run(["prepare", "--corpus=kaldi", f"--source={source}", f"--data_dir={tmp_path}"]) == 0
    np.testing.assert_array_equal(find_prepared_splits(tmp_path)[0].read_audio(0), read_samples(recording)[8000:24000])
    script = (
        "import sys, tensorflow_datasets as tfds\n"
        "[row] = tfds.data_source('my_calls/train', split='train', data_dir=sys.argv[1])\n"
        "assert (row['speaker'], row['text'], len(row['audio'])) == (b'007', b'HELLO', 16000)\n"
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


@pytest.fixture
def stereo_path(tmp_path):
    """Returns a stereo file whose second channel is the quieter one."""
    soundfile.write(tmp_path / "call.wav", np.random.default_rng(0).uniform(-1, 1, (8000, 2)) * [0.5, 0.05], 16000)
    return tmp_path / "call.wav"


def test_named_channel_is_stored_although_it_is_quieter(tmp_path, stereo_path):
    lists = {"wav.scp": f"u sox {stereo_path} -t wav - remix 2 |", "utt2spk": "u bob"}
    vpjax.prepare("kaldi", write_kaldi_lists(tmp_path / "in", lists), tmp_path / "data")
    np.testing.assert_array_equal(
        find_prepared_splits(tmp_path / "data")[0].read_audio(0), read_samples(stereo_path)[:, 1]
    )


def test_changed_channel_is_refused(tmp_path, stereo_path):
    lists = {"wav.scp": f"r {stereo_path}", "segments": "u r 0 -1 0", "utt2spk": "u bob"}
    source = write_kaldi_lists(tmp_path / "in", lists)
    vpjax.prepare("kaldi", source, tmp_path / "data")
    (source / "segments").write_text("u r 0 -1 1")
    with pytest.raises(vpjax.UsageError, match="was prepared from other files"):
        vpjax.prepare("kaldi", source, tmp_path / "data")


def test_fingerprint_without_decoding_options_keeps_its_stored_format(tmp_path):
    path = write_noise(tmp_path / "a.wav")
    lists = {"wav.scp": f"u {path}", "utt2spk": "u ann", "reco2file_and_channel": "u a A"}
    vpjax.prepare("kaldi", write_kaldi_lists(tmp_path / "in", lists), tmp_path / "data")
    fields = [xxhash.xxh3_64_hexdigest(path.read_bytes()), 0.0, None, "u", "ann", "", "u", ""]
    assert read_fingerprint(tmp_path / "data") == hashlib.sha256(json.dumps(fields).encode()).hexdigest()[:32]


def test_unreadable_files_are_named_and_left_out(tmp_path, capsys):
    speaker_directory = write_noise(tmp_path / "in" / "ann" / "good.wav").parent
    (speaker_directory / "bad.wav").write_text("no sound")
    soundfile.write(speaker_directory / "nan.wav", np.full(9000, np.nan), 16000, subtype="FLOAT")
    assert cli.run(["prepare", "--corpus=folder", f"--source={tmp_path / 'in'}", f"--data_dir={tmp_path}/data"]) == 1
    errors = capsys.readouterr().err
    assert "bad.wav: not audio" in errors
    assert "nan.wav: it holds NaN" in errors
    assert [entry.id for entry in find_prepared_splits(tmp_path / "data")[0].entries] == ["ann/good.wav"]


def test_truncated_file_and_segment_past_the_end_are_left_out(tmp_path):
    whole = write_noise(tmp_path / "whole.wav", seconds=4)
    (tmp_path / "half.wav").write_bytes(whole.read_bytes()[:64000])
    lists = {
        "wav.scp": f"whole {whole}\nhalf {tmp_path}/half.wav",
        "segments": "good whole 0 1\npast_end whole 3 30\ntruncated half 0 -1",
        "utt2spk": "good ann\npast_end ann\ntruncated ann",
    }
    vpjax.prepare("kaldi", write_kaldi_lists(tmp_path / "in", lists), tmp_path / "data")
    assert list(find_prepared_splits(tmp_path / "data")[0].index["failed"]) == ["past_end", "truncated"]


def test_long_recording_is_cut_into_records_without_text(tmp_path):
    path = write_noise(tmp_path / "in" / "ann" / "long.wav", seconds=70)
    path.with_suffix(".txt").write_text("A transcript without times.")
    vpjax.prepare("folder", tmp_path / "in", tmp_path / "data")
    [split] = find_prepared_splits(tmp_path / "data")
    assert all(entry.samples <= 40 * 16000 and not entry.text for entry in split.entries)
    chunks = [split.read_audio(index) for index in range(len(split.entries))]
    np.testing.assert_array_equal(np.concatenate(chunks), read_samples(path))


def test_repaired_file_is_added_and_changes_the_fingerprint(tmp_path):
    arguments = ("folder", tmp_path / "in", tmp_path / "data")
    write_noise(tmp_path / "in" / "ann" / "b.wav")
    (tmp_path / "in" / "ann" / "a.wav").write_text("no sound")
    [first] = vpjax.prepare(*arguments)
    assert len(first.failed) == 1
    assert vpjax.prepare(*arguments) == [first]
    first_fingerprint = read_fingerprint(tmp_path / "data")

    write_noise(tmp_path / "in" / "ann" / "a.wav")
    [repaired] = vpjax.prepare(*arguments)
    assert (repaired.utterances, repaired.failed) == (2, [])
    assert read_fingerprint(tmp_path / "data") != first_fingerprint


@pytest.mark.parametrize("path", ["test/aac/id00017", "vox1_test_wav/wav/id1", "all/wav/id10309"])
def test_voxceleb_test_speakers_are_recognized_without_metadata(tmp_path, path):
    write_noise(tmp_path / path / "video" / "1.wav")
    assert [split.name for split in vpjax.prepare("voxceleb", (tmp_path / path).parent, tmp_path)] == ["voxceleb/test"]


@pytest.mark.parametrize(("source", "data_dir"), [("gs://bucket/in", "data"), ("in", "s3://bucket/data")])
def test_url_is_refused_before_anything_is_written(tmp_path, monkeypatch, source, data_dir):
    monkeypatch.chdir(tmp_path)
    write_noise(tmp_path / "in" / "ann" / "a.wav")
    with pytest.raises(vpjax.UsageError, match="is a URL"):
        vpjax.prepare("folder", source, data_dir)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize("text", ["{", "[]", '{"format": 1, "entries": [[1]]}'])
def test_damaged_index_error_names_the_file(tmp_path, text):
    directory = tmp_path / "corpus" / "train" / "1.0.0"
    directory.mkdir(parents=True)
    (directory / "index.json").write_text(text)
    with pytest.raises(vpjax.UsageError, match=r"index\.json is damaged"):
        read_labels(tmp_path)


def test_interrupted_run_leaves_no_split_and_resumes_at_the_unfinished_shard(tmp_path, monkeypatch):
    paths = [write_noise(tmp_path / "in" / "ann" / f"{index}.wav", seed=index) for index in range(6)]
    monkeypatch.setattr(records, "_UTTERANCES_PER_SHARD", 2)
    decode_records = records.decode_records
    failing_ids = {"ann/5.wav"}
    decoded_ids = []

    def decode_or_fail(utterance):
        if utterance.id in failing_ids:
            raise OSError("No space left on device")
        decoded_ids.append(utterance.id)
        return decode_records(utterance)

    monkeypatch.setattr(records, "decode_records", decode_or_fail)
    with pytest.raises(OSError, match="No space"):
        vpjax.prepare("folder", tmp_path / "in", tmp_path / "data")
    with pytest.raises(vpjax.UsageError, match="holds no prepared data"):
        find_prepared_splits(tmp_path / "data")

    failing_ids.clear()
    decoded_ids.clear()
    vpjax.prepare("folder", tmp_path / "in", tmp_path / "data")
    assert sorted(decoded_ids) == ["ann/4.wav", "ann/5.wav"]
    [split] = find_prepared_splits(tmp_path / "data")
    for index, path in enumerate(paths):
        np.testing.assert_array_equal(split.read_audio(index), read_samples(path))


@pytest.mark.parametrize("progress", [False, True])
def test_warnings_are_printed_with_the_progress_bar(tmp_path, capsys, progress):
    write_noise(tmp_path / "in" / "ann" / "a.wav")
    (tmp_path / "in" / "spk2gender").write_text("ann f\nbob m\n")
    vpjax.prepare("folder", tmp_path / "in", tmp_path / "data", progress=progress)
    assert ("vpjax: warning: " in capsys.readouterr().err) == progress
