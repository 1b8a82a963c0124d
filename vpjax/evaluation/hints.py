"""Adds advice to the errors of an evaluation's inputs."""

import contextlib
from collections.abc import Iterator

from vpjax.errors import UsageError


@contextlib.contextmanager
def append_hint(hint: str) -> Iterator[None]:
    """Appends `hint` to the message of a `UsageError` that the `with` block raises."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{error} {hint}".strip()) from None
