"""Decodes the vocabulary of a byte-level BPE tokenizer, as a `tokenizer.json` stores it."""

from collections.abc import Mapping

# The file writes each byte that is not a visible character as a code point from 256 on.
_INVISIBLE_BYTES = [byte for byte in range(256) if not chr(byte).isprintable() or chr(byte) == " "]
_BYTES_BY_CODE_POINT = dict(enumerate(_INVISIBLE_BYTES, start=256))


def decode_vocabulary(ids_by_token: Mapping[str, int]) -> list[bytes]:
    """Returns the bytes of each token of `ids_by_token`, in id order."""
    tokens = sorted(ids_by_token, key=ids_by_token.__getitem__)
    return [token.translate(_BYTES_BY_CODE_POINT).encode("latin-1") for token in tokens]
