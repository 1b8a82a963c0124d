"""Helpers for the tests of batch jobs, which run in the `workspace` fixture's directory."""

import json
from pathlib import Path

from vpjax import Anonymizer

INPUT_NAMES = ("ann/first.wav", "ann/second.flac", "bob/third.wav")


def run_job(source="clinic", output="out", level=None, keep=None, key_file=None, overrides=(), **options):
    return Anonymizer(level=level, keep=keep, key_file=key_file, overrides=overrides).files(source, output, **options)


def replace_text(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


def read_kaldi_table(path):
    return dict(line.split(maxsplit=1) for line in Path(path).read_text().splitlines())


def read_name_map(private_directory="out.private"):
    return json.loads(Path(private_directory, "names.json").read_text())["names"]
