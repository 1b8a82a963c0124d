"""The built-in training tasks, and the lookup of a config's task, built-in or custom."""

import os
from collections.abc import Iterable
from typing import Any

from vpjax.config import loader
from vpjax.errors import UsageError, format_suggestion
from vpjax.training.dataset import DataSplit
from vpjax.training.sharding import TrainingMesh
from vpjax.training.task import Task, TaskFactory, TrainConfig
from vpjax.training.tasks import (
    acoustic,
    aligner,
    cbhg,
    distillation,
    f0,
    fastspeech2,
    recognizer,
    speaker,
    vocoder,
    wgan,
)
from vpjax.utils import files, plugins

TASKS: dict[str, TaskFactory] = {
    "speaker": speaker.SpeakerTask,
    "recognizer": recognizer.RecognizerTask,
    "f0": f0.F0Task,
    "vocoder": vocoder.VocoderTask,
    "acoustic": acoustic.AcousticTask,
    "cbhg": cbhg.CbhgTask,
    "fastspeech2": fastspeech2.FastSpeechTask,
    "wgan": wgan.WganTask,
    "aligner": aligner.AlignerTask,
    "distillation": distillation.DistillationTask,
}
_TASK_MEMBERS = [name for name in vars(Task) if not name.startswith("_")]


def load_config(
    name_or_path: str | os.PathLike[str], overrides: Iterable[str] = (), task: TaskFactory | Task | None = None
) -> TrainConfig:
    """Reads a training config, and validates it against its task's `config_class`.

    A `task` key of the form `package.module:Name` imports that module, so the config must come from the user.

    Args:
        name_or_path: The name of a bundled model config, or the path of a YAML file.
        overrides: Changes of the form `a.b=c`.
        task: A custom task's class or instance, which replaces the config's `task`.
    """
    files.parse_local_path(name_or_path)
    values = loader.read_config(name_or_path, "models", overrides)
    if task is not None:
        values["task"] = _get_reference(task)
    elif values.get("task") is None:
        raise UsageError(f"{name_or_path} needs a `base`, such as `base: xvector`, or a task ({', '.join(TASKS)}).")
    else:
        task = _find_task(str(values["task"]))
    config_class = getattr(task, "config_class", TrainConfig)
    if not (isinstance(config_class, type) and issubclass(config_class, TrainConfig)):
        raise UsageError(f"The config_class of {values['task']} must subclass TrainConfig, got {config_class!r}.")
    return loader.validate_config(config_class, values, name_or_path)


def build_task(
    config: TrainConfig, data: DataSplit, mesh: TrainingMesh, progress: bool, task: TaskFactory | Task | None = None
) -> Task:
    """Constructs a task, which computes any features that it needs.

    Args:
        config: The result of `load_config`.
        data: The training and validation examples.
        mesh: The devices to train on.
        progress: Whether to show progress bars.
        task: A custom task's class, or an instance to use as it is. By default, `config.task` names the task.
    """
    component: Any = _find_task(config.task) if task is None else task
    is_factory = isinstance(component, type) or (callable(component) and not hasattr(component, "get_batch"))
    instance = component(config, data, mesh, progress) if is_factory else component
    if missing_members := [name for name in _TASK_MEMBERS if not hasattr(instance, name)]:
        raise UsageError(f"The task {config.task} lacks {', '.join(missing_members)}. See docs/training.md.")
    return instance


def _find_task(name: str) -> TaskFactory | Task:
    if name in TASKS:
        return TASKS[name]
    if plugins.is_component_reference(name):
        return plugins.load_component(name)
    raise UsageError(
        f"task must be one of {', '.join(TASKS)}, or package.module:Name; got {name!r}.{format_suggestion(name, TASKS)}"
    )


def _get_reference(task: Any) -> str:
    """Returns the `package.module:Name` of a class, of a function, or of an instance's class."""
    definition = task if hasattr(task, "__qualname__") else type(task)
    return f"{definition.__module__}:{definition.__qualname__}"
