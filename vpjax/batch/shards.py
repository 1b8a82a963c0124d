"""Splits one job between processes or machines."""

import contextlib
import dataclasses
import re
from pathlib import Path

from absl import logging

from vpjax.errors import UsageError
from vpjax.pseudo_speakers.key import Key
from vpjax.utils import path_checks


@dataclasses.dataclass(frozen=True)
class Shard:
    """Part `index` of a job that is split into `count` parts, counting from 0."""

    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        """Parses `text` of the form `I/N`."""
        match = re.fullmatch(r"\s*(\d{1,9})/(\d{1,9})\s*", text)
        if not match or int(match[1]) >= int(match[2]):
            raise UsageError(f"The shard {text!r} must be I/N with I from 0 to N-1, such as 0/4.")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.index}-of-{self.count}"

    def read_key(self, key_file: Path | None) -> Key | None:
        """Returns the key in `key_file`, or None if an unsharded job has no key file.

        Only shard 0 creates a missing file, and the others wait for it. Machines that share no disk would otherwise
        each create a different key.
        """
        if key_file is None:
            if self.count > 1:
                raise UsageError("Shards need a common key, or their voices would differ. Pass --key_file.")
            return None
        if self.index > 0 and not path_checks.exists(key_file):
            _wait_for_key_file(key_file)
        return Key.from_file(key_file)


def _wait_for_key_file(key_file: Path) -> None:
    timeout = path_checks.VISIBILITY_TIMEOUT_SECONDS
    logging.info("Waiting up to %d s for shard 0 to create the key file %s.", timeout, key_file)
    if not path_checks.wait_until_visible(lambda: path_checks.exists(key_file)):
        raise UsageError(f"The key file {key_file} is missing. Shard 0 makes it; every shard needs that one.")


def initialize_distributed(coordinator: str | None, shard: Shard | None, peer_timeout_seconds: int = 100) -> None:
    """Initializes `jax.distributed`.

    Args:
        coordinator: `HOST:PORT` of process 0, or None to detect the cluster.
        shard: This process's index and the process count, or None to detect them.
        peer_timeout_seconds: The seconds without a heartbeat after which a peer counts as dead.
    """
    from vpjax.runtime import distributed

    process_count = shard.count if shard else None
    process_index = shard.index if shard else None
    distributed.initialize_cluster(coordinator, process_index, process_count, peer_timeout_seconds)


def join_cluster(key_file: Path | None, coordinator: str | None, shard: Shard | None) -> Shard:
    """Returns this process's shard from `jax.distributed`, after checking that all have the same `key_file`.

    `coordinator` and `shard` are as in `initialize_distributed`.
    """
    import jax

    from vpjax.runtime import distributed

    initialize_distributed(coordinator, shard)
    try:
        shard = Shard(jax.process_index(), jax.process_count())
        if key_file and shard.index == 0:
            with contextlib.suppress(UsageError):  # it is raised below, once no other process waits for this one
                shard.read_key(key_file)  # creates a missing file
        distributed.synchronize_hosts("creating the key")  # NFS would cache a lookup that came before it
        if key := shard.read_key(key_file):
            fingerprints = distributed.gather_from_hosts("comparing keys", key.derive_token("fingerprint"))
            if len(set(fingerprints)) > 1:
                raise UsageError(f"The key file {key_file} differs between machines. Copy one to all of them.")
    finally:
        # From here on each machine works alone, so a slow or dead one doesn't stop the others.
        jax.distributed.shutdown()
    return shard
