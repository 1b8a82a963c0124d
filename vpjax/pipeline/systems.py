"""Chooses how to build each kind of system. It defers slow imports, so that bad input is refused quickly."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from vpjax.config.system import CascadeConfig, HubWeights, McAdamsConfig, PartsConfig, SystemConfig
from vpjax.errors import UsageError

if TYPE_CHECKING:
    from vpjax.pipeline.driver import Pipeline
    from vpjax.pipeline.types import TranscribeRecordings


def prepare_pipeline(config: SystemConfig, user_components: Mapping[str, Any]) -> Callable[[], "Pipeline"]:
    """Validates `config` with the `user_components`, and returns a function that loads its networks.

    Raises:
        UsageError: The components can't work together.
    """
    if isinstance(config, CascadeConfig | PartsConfig) and not _has_default_components(config):
        from vpjax.pipeline.builder import PipelineBuilder

        return PipelineBuilder(config, user_components).build_pipeline
    return lambda: _build_pipeline(config, user_components)


def prepare_transcriber(
    config: SystemConfig, user_components: Mapping[str, Any]
) -> Callable[[], "TranscribeRecordings"]:
    """Validates `config` with the `user_components`, and returns a function that loads its ASR side alone.

    Raises:
        UsageError: The system recognizes no words, or its components can't work together.
    """
    if not (isinstance(config, CascadeConfig | PartsConfig) and config.has_words):
        raise UsageError("This system recognizes no words, so it can't transcribe. Use --config=cascade.")
    from vpjax.pipeline.builder import PipelineBuilder

    return PipelineBuilder(config, user_components).build_transcriber


def _has_default_components(config: CascadeConfig | PartsConfig) -> bool:
    """Returns whether `config` is the default system with its bundled components, which need no validation."""
    models = (config.diarizer, config.recognizer, config.redactor, config.synthesizer)
    has_public_weights = all(isinstance(model, HubWeights) for model in models)
    return has_public_weights and (config.g2p, config.voice, config.redaction.terms) == ("english", "gaussian", ())


def _build_pipeline(config: SystemConfig, user_components: Mapping[str, Any]) -> "Pipeline":
    from vpjax.pipeline.checked_transform import CheckedTransform
    from vpjax.pipeline.driver import Pipeline

    if isinstance(config, CascadeConfig):
        from vpjax.pipeline.builder import PipelineBuilder

        return PipelineBuilder(config, user_components).build_pipeline()
    if isinstance(config, McAdamsConfig):
        from vpjax.pipeline.mcadams import McAdamsTransform
        from vpjax.pseudo_speakers.mcadams import McAdamsSampler

        return Pipeline(McAdamsTransform(McAdamsSampler(config.coefficients)), config.level)
    return Pipeline(CheckedTransform(user_components["system"]), config.level)
