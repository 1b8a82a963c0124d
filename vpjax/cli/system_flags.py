"""The flags that `vpjax anonymize` and `vpjax transcribe` have in common."""

from typing import TYPE_CHECKING, Any

from absl import flags

from vpjax.cli.console import SYSTEM_CONFIG_HELP, define_string_flags

if TYPE_CHECKING:
    from vpjax.api import Anonymizer

INPUT_HELP = "An audio file, a directory of them, or a Kaldi directory."


def define_system_flags(flag_values: flags.FlagValues) -> None:
    """Adds to `flag_values` the flags that choose the system and what it is told about the input."""
    string_flags = define_string_flags(
        diarize="auto (the default system's default) finds the speakers of a recording that has no RTTM turns and no "
        "Kaldi speaker. none takes each channel as one person.",
        redact="auto (the default system's default) removes names, addresses, phone and account numbers, e-mail "
        "addresses and dates of birth. none keeps every word.",
        redact_terms="A text file of further words and phrases to remove, one on each line.",
        rttm="An RTTM file of speaker turns, so that each speaker in a conversation gets a different pseudo-speaker.",
        weights_dir="A directory to read the public weights from, instead of Hugging Face.",
    )
    flag_values.append_flag_values(string_flags)
    flags.DEFINE_string("config", "cascade", SYSTEM_CONFIG_HELP, flag_values=flag_values)
    flags.DEFINE_multi_string("set", [], "`a.b=c` changes one value of the config.", flag_values=flag_values)
    flags.DEFINE_integer(
        "audio_track", None, "Which audio track of a video to use, counting from 0.", flag_values=flag_values
    )


def create_anonymizer(options: flags.FlagValues, **arguments: Any) -> "Anonymizer":
    """Returns the `Anonymizer` that the parsed `options` describe, with further keyword `arguments`."""
    from vpjax.api import Anonymizer

    return Anonymizer(
        options.config,
        level=options.level,
        diarize=options.diarize,
        redact=options.redact,
        redact_terms=options.redact_terms,
        weights_dir=options.weights_dir,
        overrides=options.set,
        **arguments,
    )
