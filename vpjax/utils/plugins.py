"""Imports a user's component from a reference of the form `package.module:Name`.

Importing runs code. So pass only references that the user gave, never one read from a checkpoint or a job's state.
"""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from vpjax.errors import UsageError, format_suggestion


def is_component_reference(text: object) -> bool:
    """Returns whether `text` is a string of the form `package.module:Name`, which no URL or absolute path is."""
    if not isinstance(text, str):
        return False
    module_name, _, attribute_path = text.partition(":")
    identifiers = [*module_name.split("."), *attribute_path.split(".")]
    return all(identifier.isidentifier() for identifier in identifiers)


def load_component(reference: str) -> Any:
    """Imports the class, function or object that a reference names.

    Args:
        reference: `package.module:Name` or `package.module:Outer.Inner`. The module is installed, on `PYTHONPATH` or
            in the working directory, which is searched last.

    Raises:
        UsageError: The reference is malformed, the module can't be imported, or it has no such attribute.
    """
    if not is_component_reference(reference):
        raise UsageError(f"The component {reference!r} must have the form package.module:Name.")
    module_name, _, attribute_path = reference.partition(":")
    component: Any = _import_module(module_name, reference)
    for attribute_name in attribute_path.split("."):
        if not hasattr(component, attribute_name):
            suggestion = format_suggestion(attribute_name, dir(component))
            raise UsageError(f"Can't load {reference}: {module_name} defines no {attribute_path}.{suggestion}")
        component = getattr(component, attribute_name)
    return component


def _import_module(module_name: str, reference: str) -> ModuleType:
    # Unlike `python -m`, an installed command has no working directory on `sys.path`. The entry stays, so that worker
    # processes can import the module too.
    top_level_name = module_name.partition(".")[0]
    working_directory = str(Path.cwd())
    is_importable = top_level_name in sys.modules or importlib.util.find_spec(top_level_name) is not None
    if not is_importable and working_directory not in sys.path:
        sys.path.append(working_directory)
    try:
        return importlib.import_module(module_name)
    except Exception as error:  # the user's module can raise anything
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            cause = f"no module {error.name} is installed, on PYTHONPATH or in the working directory."
            if module_name.endswith(".py"):
                cause += " Name the module without `.py`."
        else:
            cause = f"importing {module_name} raised {type(error).__name__}: {error}"
        raise UsageError(f"Can't load {reference}: {cause}") from error
