"""Replaces XLA's out-of-memory errors with a message that names the settings to change."""

import contextlib
import re
from collections.abc import Iterator

import jax

from vpjax.errors import UsageError

# Compilation and autotuning report it under other status codes, and a jitted call may raise it as a `ValueError`.
_OUT_OF_MEMORY = re.compile(r"RESOURCE_EXHAUSTED|out of memory", re.IGNORECASE)
_MAX_CAUSE_LENGTH = 200


@contextlib.contextmanager
def explain_out_of_memory(subject: str, remedy: str) -> Iterator[None]:
    """Raises `UsageError` if a device runs out of memory in the `with` block, which must wait for its results.

    Args:
        subject: What the block allocates, as the start of a sentence.
        remedy: The sentences that say which settings to change.
    """
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        lines = [line for line in str(error).splitlines() if _OUT_OF_MEMORY.search(line)]
        if not lines:
            raise
        cause = lines[0][:_MAX_CAUSE_LENGTH].rstrip(".")
        raise UsageError(f"{subject} doesn't fit in a device's memory ({cause}). {remedy}") from None
