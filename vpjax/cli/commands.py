"""The table of subcommands.

A subcommand's module has `USAGE`, `DESCRIPTION`, `EXAMPLES`, `REQUIRED_FLAGS`, `define_flags()` and `run(options)`.
It imports its implementation only when it runs, so that `--help` is quick.
"""

import dataclasses
from types import ModuleType

from vpjax.cli import anonymize, compare, configs, evaluate, pool, prepare, score, train, transcribe


@dataclasses.dataclass(frozen=True)
class Command:
    """A subcommand of `vpjax`.

    Attributes:
        module: Defines its flags and runs it.
        summary: One sentence that says what it does.
        positional_flag: The flag whose value may be given without the flag's name.
    """

    module: ModuleType
    summary: str
    positional_flag: str | None = None


COMMANDS = {
    "anonymize": Command(anonymize, "Replace the voices in a file, a directory or a Kaldi directory."),
    "transcribe": Command(transcribe, "Write transcripts to correct before anonymizing."),
    "evaluate": Command(evaluate, "Measure a system's privacy (EER) and utility (WER, UAR)."),
    "compare": Command(compare, "Show evaluated systems side by side, with intervals for their differences."),
    "score": Command(score, "Compute the EER and other metrics from trials and their scores."),
    "prepare": Command(prepare, "Convert a speech corpus into training data."),
    "train": Command(train, "Train or fine-tune a model on prepared data, and export it."),
    "pool": Command(pool, "Build a speaker pool, from which pseudo-speakers are sampled."),
    "configs": Command(configs, "List the bundled configs, or print one with every value resolved.", "name"),
}
