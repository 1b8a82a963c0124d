"""Formats the API reference: a table of the public names, and for each a directive that mkdocstrings expands."""

import inspect
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import vpjax
from reference_pages.tables import format_table
from vpjax import model_inputs
from vpjax.training import api as training_api

# A top-level name belongs to the first section that lists a prefix of its module, or else to `_COMPONENTS_SECTION`.
_COMPONENTS_SECTION = "Component interfaces"
_MODULE_PREFIXES_BY_SECTION = {
    "Anonymizing, evaluating and training": (
        "api",
        "evaluation",
        "data.prepare",
        "training",
        "pseudo_speakers.pool_builder",
    ),
    "Pretrained models": (
        "model_loading",
        "asr.transcriber",
        "prosody",
        "pseudo_speakers.gan",
        "pseudo_speakers.gaussian",
        "pseudo_speakers.pool",
        "speaker",
        "text.english_g2p",
        "tts.fastspeech2",
        "vc",
        "vocoder.vocoder",
    ),
    _COMPONENTS_SECTION: (),
    "Errors and warnings": ("errors",),
}


def format_blocks() -> Iterator[str]:
    """Yields the page as Markdown blocks."""
    yield "# Python API"
    yield (
        "These are the public names, each linked to its source. "
        "The site that `make docs` builds also shows the signatures and docstrings, as does Python's `help()`."
    )
    for section in _MODULE_PREFIXES_BY_SECTION:
        names = [name for name in vpjax.__all__ if _find_section(getattr(vpjax, name)) == section]
        yield from _format_section(section, vpjax, names)
    yield from _format_section("Inputs of the networks", model_inputs, _list_public_functions(model_inputs))
    yield from _format_section("Custom training tasks", training_api, training_api.__all__)


def _find_section(definition: Any) -> str:
    module_name = definition.__module__.removeprefix("vpjax.")
    sections = [
        section for section, prefixes in _MODULE_PREFIXES_BY_SECTION.items() if module_name.startswith(prefixes)
    ]
    return sections[0] if sections else _COMPONENTS_SECTION


def _list_public_functions(module: ModuleType) -> list[str]:
    functions = inspect.getmembers(module, inspect.isfunction)
    return [name for name, function in functions if function.__module__ == module.__name__ and name[0] != "_"]


def _format_section(title: str, module: ModuleType, names: list[str]) -> Iterator[str]:
    rows = []
    directives = []
    for name in sorted(names, key=str.lower):
        definition = getattr(module, name)
        if definition.__module__.startswith("vpjax."):
            source_path = definition.__module__.replace(".", "/")
            summary = inspect.cleandoc(definition.__doc__).partition("\n\n")[0]
            rows.append((f"[`{name}`](../../{source_path}.py)", summary))
            directives.append(f"<!-- ::: {definition.__module__}.{definition.__name__} -->")
        else:
            rows.append((f"`{name}`", "A type alias."))
    yield f"## {title}"
    yield format_table([f"in `{module.__name__}`", "summary"], rows)
    yield from directives
