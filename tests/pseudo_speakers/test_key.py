"""Tests of the secret key and its file."""

import hashlib
import hmac

import pytest

from vpjax import UsageError
from vpjax.pseudo_speakers.key import Key

KEY = Key(bytes(range(32)))


def test_the_derivation_is_the_documented_one():
    """Stored keys must keep giving the same names and voices."""
    digest = hmac.digest(KEY.secret, b'["a", "caf\\u00e9"]', "sha256")
    assert KEY.derive_token("a", "café") == KEY.derive_token("a", "cafe\u0301") == digest.hex()[:20]
    first = int.from_bytes(hashlib.shake_256(digest).digest(4), "little")
    assert KEY.sample_uniform(3, "a", "café")[0] == (first + 0.5) / 2**32
    assert KEY.derive_token("ab", "c") != KEY.derive_token("a", "bc")


def test_a_key_file_is_created_private_and_random(tmp_path):
    path = tmp_path / "keys" / "key"
    key = Key.from_file(path)
    assert path.stat().st_mode & 0o777 == 0o600
    assert key != Key.from_file(tmp_path / "other")
    assert key.secret.hex() not in repr(key)


def test_a_key_file_may_have_a_bom_upper_case_and_windows_line_ends(tmp_path):
    path = tmp_path / "key"
    key = Key.from_file(path)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().upper().replace(b"\n", b"\r\n\r\n"))
    assert Key.from_file(path) == key


@pytest.mark.parametrize("content", [b"", b"password", b"vpjax-key-v1 abcd", b"\xff\xfe"])
def test_a_weak_or_damaged_key_is_refused_and_kept(tmp_path, content):
    (tmp_path / "key").write_bytes(content)
    with pytest.raises(UsageError, match="not a key file"):
        Key.from_file(tmp_path / "key")
    assert (tmp_path / "key").read_bytes() == content
