"""Fixtures for the tests of corpus lists."""

import numpy as np
import pytest
import soundfile

TEXT_VARIANTS = {
    "plain": lambda text: text.encode(),
    "bom_crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank_lines": lambda text: ("\n" + text.replace("\n", " \n\n").rstrip()).encode(),
    "tabs_reversed": lambda text: "\n".join(line.replace(" ", "\t", 1) for line in text.splitlines()[::-1]).encode(),
    "bom_on_every_line": lambda text: b"".join(line.encode("utf-8-sig") for line in text.splitlines(keepends=True)),
    "utf16_le": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf16_be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
}


@pytest.fixture(params=TEXT_VARIANTS)
def encode_variant(request):
    """Returns a function that encodes a list in one of the ways that editors and shell tools save it."""
    return TEXT_VARIANTS[request.param]


@pytest.fixture
def call_samples(tmp_path, monkeypatch):
    """Writes 2 s of stereo noise at 8 kHz as call.wav, call.sph and call.flac, and its right channel as mono.wav.

    The files are in `tmp_path`, which becomes the working directory. Returns the samples, float32 [16000, 2].
    """
    monkeypatch.chdir(tmp_path)
    pcm = np.random.default_rng(0).integers(-8000, 8000, (16000, 2), dtype=np.int16)
    soundfile.write("call.wav", pcm, 8000)
    soundfile.write("call.flac", pcm, 8000)
    soundfile.write("call.sph", pcm, 8000, format="NIST")
    soundfile.write("mono.wav", pcm[:, 1], 8000)
    return pcm / np.float32(32768)
