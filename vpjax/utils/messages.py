"""Prints the package's `absl.logging` records on stderr, above any progress bar."""

import contextlib
import logging
import sys
from collections.abc import Iterator
from pathlib import Path

import absl.logging

import vpjax

_PACKAGE_DIRECTORY = Path(vpjax.__file__).parent


def escape_control_characters(text: str) -> str:
    """Escapes each control character in `text` except newlines. A file name can hold codes that a terminal obeys."""
    return "".join(
        character if character.isprintable() or character == "\n" else ascii(character)[1:-1] for character in text
    )


def print_to_stderr(message: str) -> None:
    """Prints `message` on stderr, and redraws any progress bar below it."""
    import tqdm  # not needed for `vpjax --help`

    tqdm.tqdm.write(escape_control_characters(message), file=sys.stderr)
    sys.stderr.flush()


@contextlib.contextmanager
def show_log_messages(enabled: bool = True) -> Iterator[None]:
    """Prints status messages and warnings on stderr during a `with` block. Blocks may be nested.

    Args:
        enabled: If false, the program's own logging configuration applies, as it does after the block.
    """
    logger = absl.logging.get_absl_logger()
    if not enabled or any(isinstance(handler, _StderrHandler) for handler in logger.handlers):
        yield
        return
    previous_level = logger.level
    previous_propagate = logger.propagate
    handler = _StderrHandler(dependency_level=logger.getEffectiveLevel())
    logger.addHandler(handler)
    logger.setLevel(min(logger.getEffectiveLevel(), logging.INFO))
    logger.propagate = False
    try:
        yield
    finally:
        logger.propagate = previous_propagate
        logger.setLevel(previous_level)
        logger.removeHandler(handler)


class _StderrHandler(logging.Handler):
    """Orbax, Grain and TFDS share absl's one logger, so their records below `dependency_level` are dropped."""

    def __init__(self, dependency_level: int) -> None:
        super().__init__()
        self._dependency_level = dependency_level

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < self._dependency_level and not Path(record.pathname).is_relative_to(_PACKAGE_DIRECTORY):
            return
        prefix = "vpjax: warning: " if record.levelno >= logging.WARNING else ""
        try:
            print_to_stderr(prefix + self.format(record))
        except Exception:  # as in every logging handler: a closed stderr must not end the job
            self.handleError(record)
