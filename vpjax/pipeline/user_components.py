"""Loads the components that a user supplies, as objects or as `package.module:Name` in the config that they pass."""

import copy
import dataclasses
import functools
import hashlib
import inspect
import re
import secrets
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from vpjax.config.system import SystemConfig
from vpjax.errors import UsageError, format_suggestion
from vpjax.utils import files
from vpjax.utils.plugins import is_component_reference, load_component

_UNIDENTIFIED_PREFIX = "an object without a fingerprint attribute, "


class _Slot(NamedTuple):
    parameter: str  # of `Anonymizer`
    base_class: str  # its public name
    method: str  # the one that a subclass must implement


# The config keys that can name a user's component.
_SLOTS = {
    "system": _Slot("transform", "SpeechTransform", "synthesize_segments"),
    "diarizer": _Slot("diarizer", "Diarizer", "diarize_recording"),
    "recognizer": _Slot("asr", "ASR", "transcribe_waveforms"),
    "redactor": _Slot("redactor", "Redactor", "find_spans"),
    "g2p": _Slot("g2p", "G2P", "phonemize_words"),
    "voice": _Slot("sampler", "PseudoSpeakerSampler", "sample_speaker"),
    "synthesizer": _Slot("tts", "TTS", "synthesize_speech"),
    "vocoder": _Slot("vocoder", "VocoderBackend", "render"),
}


def describe_component(component: object) -> str:
    """Returns the class of `component` in the form `package.module:Name`, by which a job records it."""
    component_class = type(component)
    # A script's module may be called `01-test` or `<run_path>`, and a local class has `<locals>` in its name.
    names = (component_class.__module__, component_class.__qualname__)
    return ":".join(re.sub(r"[^\w.]|\b(?=\d)", "_", name) for name in names)


def load_user_components[Config: SystemConfig](
    config: Config, objects: Mapping[str, object | None]
) -> tuple[Config, dict[str, Any]]:
    """Constructs the components that `config` references, and checks them together with the given `objects`.

    Args:
        config: A config that the user passed. It must never come from a checkpoint or a job, since this runs its code.
        objects: Components, or None, by the name of `Anonymizer`'s parameter. Each replaces the config's choice.

    Returns:
        The config, with every component and its digest recorded, and the components by config key.
    """
    _check_options_are_used(config, objects)
    components = {}
    references = {}
    digests = {}
    for key, slot in _SLOTS.items():
        component = objects.get(slot.parameter)
        choice = getattr(config, key, None)
        if component is not None:
            if not hasattr(config, key):
                raise UsageError(f"The {config.system} system has no {key}, so it takes no `{slot.parameter}`.")
            _check_interface(component, slot, f"`{slot.parameter}`")
            references[key] = describe_component(component)
            digests[key] = _compute_digest(component)
        elif is_component_reference(choice):
            references[key] = str(choice)
            options = config.options.get(key, {})
            component = _construct_component(references[key], key, options)
            _check_interface(component, slot, references[key])
            digests[key] = _compute_digest(component, references[key], options)
        else:
            continue
        components[key] = component
    return dataclasses.replace(config, **references).with_source_digests(digests), components  # type: ignore[arg-type]


def list_unidentified_components(config: SystemConfig) -> list[str]:
    """Returns the user's components in `config` whose digest is random, so that no other run can resume their job."""
    digests = config.source_digests
    return [getattr(config, key) for key, digest in digests.items() if digest.startswith(_UNIDENTIFIED_PREFIX)]


def _check_options_are_used(config: SystemConfig, objects: Mapping[str, object | None]) -> None:
    for key in config.options:
        if key not in _SLOTS:
            raise UsageError(
                f"The keys of options must be among {', '.join(_SLOTS)}, not {key!r}.{format_suggestion(key, _SLOTS)}"
            )
        if objects.get(_SLOTS[key].parameter) is not None:
            raise UsageError(f"options.{key} is set, but `{_SLOTS[key].parameter}` is already constructed.")
        if not is_component_reference(getattr(config, key, None)):
            raise UsageError(f"options.{key} is set, but {key} does not name a package.module:Name.")


def _construct_component(reference: str, key: str, options: dict[str, Any]) -> object:
    factory = load_component(reference)
    if not callable(factory):
        raise UsageError(f"{reference} must be a class, or a function that returns the component.")
    if inspect.isabstract(factory):
        raise UsageError(f"{reference} must implement {', '.join(sorted(factory.__abstractmethods__))}.")

    signature = _get_signature(factory)
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        for name in options:
            if name not in signature.parameters:
                raise UsageError(
                    f"options.{key}.{name} is unknown: {reference} takes "
                    f"{', '.join(signature.parameters) or 'no options'}.{format_suggestion(name, signature.parameters)}"
                )
    try:
        signature.bind(**options)
    except TypeError as error:
        remedy = f"Set it under options.{key}."
        if key == "system" and not isinstance(factory, type):
            remedy += " For a function that takes the samples, subclass vpjax.WaveformTransform."
        raise UsageError(f"Can't construct {reference}: {error}. {remedy}") from None
    return factory(**copy.deepcopy(options))


def _get_signature(factory: Callable[..., object]) -> inspect.Signature:
    # `typing.Protocol` gives a class without a constructor one that accepts any arguments, and ignores them.
    if isinstance(factory, type):
        constructors = (vars(base).get("__init__") for base in factory.__mro__[:-1])
        if all(constructor is None or constructor.__module__ == "typing" for constructor in constructors):
            return inspect.Signature()
    return inspect.signature(factory)


def _check_interface(component: object, slot: _Slot, label: str) -> None:
    import vpjax  # Its public names import their modules on first use.

    remedy = f"Subclass vpjax.{slot.base_class} and implement {slot.method}."
    if slot.parameter == "transform":
        remedy = "Subclass vpjax.WaveformTransform and implement transform_waveform."
    if isinstance(component, type | functools.partial) or inspect.isroutine(component):
        raise UsageError(f"{label} must be an instance, not a class or a function. {remedy} Then pass an instance.")
    if isinstance(component, str):
        raise UsageError(f"{label} must be an instance, not the string {component!r}. Names belong in the config.")
    members = (name for name in vars(getattr(vpjax, slot.base_class)) if not name.startswith("_"))
    if missing_members := [name for name in members if not hasattr(component, name)]:
        raise UsageError(f"{label}, of type {type(component).__name__}, lacks {', '.join(missing_members)}. {remedy}")
    for name in ("sample_rate", "rate"):
        if hasattr(getattr(vpjax, slot.base_class), name):
            sample_rate = getattr(component, name)
            if not isinstance(sample_rate, int) or sample_rate <= 0:
                raise UsageError(f"The {name} of {label} must be a positive int, in Hz, not {sample_rate!r}.")


def _compute_digest(component: object, reference: str = "", options: Mapping[str, Any] | None = None) -> str:
    """Returns what tells `component` from others of its class, for resuming a job or reusing an evaluation.

    Args:
        component: The component. Its optional `fingerprint` stands for what its source file doesn't show.
        reference: The `package.module:Name` that constructed it, or empty if the user did.
        options: The keyword arguments that it was constructed with, if those are known.
    """
    fingerprint = getattr(component, "fingerprint", None)
    if not isinstance(fingerprint, str | None):
        raise UsageError(f"The fingerprint of {type(component).__name__} must be a string, not {fingerprint!r}.")
    factory_digest = _hash_module(reference.partition(":")[0])
    if fingerprint is None and not factory_digest:
        # An object's arguments are unknown, and so is the code of a notebook.
        return _UNIDENTIFIED_PREFIX + secrets.token_hex(8)
    fields = (factory_digest, _hash_module(type(component).__module__), sorted((options or {}).items()), fingerprint)
    return hashlib.sha256(repr(fields).encode()).hexdigest()


def _hash_module(module_name: str) -> str:
    """Returns the SHA-256 of the file of the imported module `module_name`; empty for a module without one."""
    path = getattr(sys.modules.get(module_name), "__file__", None)
    return files.compute_sha256(Path(path)) if path and Path(path).is_file() else ""
