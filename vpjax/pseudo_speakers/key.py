"""The secret from which pseudo-speakers and output names are derived. Without it, neither can be predicted."""

import dataclasses
import hashlib
import hmac
import json
import re
import secrets
import unicodedata
from pathlib import Path

import numpy as np
from absl import logging

from vpjax.errors import UsageError
from vpjax.utils import files, path_checks

_HEADER = "vpjax-key-v1"
_MAX_FILE_CHARACTERS = 1024


@dataclasses.dataclass(frozen=True)
class Key:
    """An HMAC-SHA-256 key. The labels passed to `derive_token` and `sample_uniform` are a stored format.

    Attributes:
        secret: 32 bytes.
    """

    secret: bytes = dataclasses.field(repr=False)

    @classmethod
    def generate_random(cls) -> "Key":
        """Returns a new key from the operating system's random source."""
        return cls(secrets.token_bytes(32))

    @classmethod
    def from_seed(cls, seed: int) -> "Key":
        """Returns the key of `seed`. Anyone can guess it, so it serves only to repeat an evaluation."""
        return cls(hashlib.sha256(f"seed {seed}".encode()).digest())

    @classmethod
    def from_file(cls, path: Path) -> "Key":
        """Reads the key file `path`, first creating it with a random key if it is missing.

        Raises:
            UsageError: The file can't be read or created, or holds no key.
        """
        try:
            if not path_checks.exists(path):
                cls.generate_random().save(path)
                if not path_checks.is_owner_only(path):
                    logging.warning("Others can read the key file %s, because its permissions can't be set.", path)
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(_MAX_FILE_CHARACTERS)
        except OSError as error:
            raise UsageError(f"The key file {path} can't be used: {error.strerror}.") from None
        match = re.fullmatch(rf"\s*{_HEADER}\s+([0-9a-f]{{64}})\s*", text, re.IGNORECASE)
        if not match:
            raise UsageError(
                f"{path} is not a key file, which holds `{_HEADER}` and 64 hex digits. To make one, name a new file."
            )
        return cls(bytes.fromhex(match[1]))

    def save(self, path: Path) -> None:
        """Writes the key to `path`, readable only by its owner, unless that file already exists."""
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.create_private(path, f"{_HEADER} {self.secret.hex()}\n".encode())

    def derive_token(self, *labels: str) -> str:
        """Returns 20 hexadecimal digits derived from the key and `labels`."""
        return self._compute_hmac(labels).hex()[:20]

    def sample_uniform(self, count: int, *labels: str) -> np.ndarray:
        """Returns [count] float64 values in (0, 1), derived from the key and `labels`.

        They come straight from the hash, so an update to NumPy's generators can't change them.
        """
        random_bytes = hashlib.shake_256(self._compute_hmac(labels)).digest(4 * count)
        return (np.frombuffer(random_bytes, "<u4") + 0.5) / 2**32

    def _compute_hmac(self, labels: tuple[str, ...]) -> bytes:
        # File systems differ in whether they store a name as NFC or NFD.
        message = json.dumps([unicodedata.normalize("NFC", label) for label in labels])
        return hmac.digest(self.secret, message.encode(), "sha256")
