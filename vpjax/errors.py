"""Errors and warnings whose message is meant for the user: each names the file or setting, and the cause."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class VpjaxError(Exception):
    """The base class of every error that vpjax raises on purpose."""


class UsageError(VpjaxError, ValueError):
    """A setting, list or path is invalid, which stops the whole job."""


class AudioError(VpjaxError, ValueError):
    """One recording can't be anonymized. The other recordings of a job are not affected."""


class WeightsError(VpjaxError):
    """A weight file is missing or damaged, or doesn't fit its network."""


class TrainingDiverged(VpjaxError):
    """The loss stopped being finite. The last good checkpoint is kept."""


class DoubtfulResult(UserWarning):
    """The output is anonymous, but the ASR may have missed or misrecognized much of the input."""


class WeakSystem(UserWarning):
    """The output may give its speaker away: the system is a weak baseline, or has a user's unmeasured component."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports the optional dependency `module`, or raises a `UsageError` that says to install the `extra`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise UsageError(f"This needs {module.partition('.')[0]}. Run `pip install 'vpjax[{extra}]'`.") from None


def format_suggestion(misspelt_name: str, valid_names: Iterable[str], prefix: str = "") -> str:
    """Returns a sentence to append to an error message, or "" if none of `valid_names` resembles `misspelt_name`.

    The sentence is " Did you mean `NAME`?", with `prefix` before the most similar name.
    """
    names_by_lower_case = {name.lower(): name for name in valid_names}
    matches = difflib.get_close_matches(misspelt_name.lower(), names_by_lower_case, n=1)
    return f" Did you mean `{prefix}{names_by_lower_case[matches[0]]}`?" if matches else ""


def check_format_version(
    source: object, version: object, supported_version: int, error_type: type[VpjaxError] = UsageError
) -> None:
    """Refuses a stored file whose format this release can't read.

    Args:
        source: The file's path, for the message.
        version: The format version that the file declares, or None if it declares none.
        supported_version: The newest version that this release reads. Versions start at 1.
        error_type: The error to raise.
    """
    if type(version) is not int or version < 1:
        raise error_type(f"{source} is damaged: its format version is {version!r}, not a positive integer.")
    if version > supported_version:
        raise error_type(f"{source} has format {version}, which this release can't read. Upgrade vpjax.")
