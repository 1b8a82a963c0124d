"""The `vpjax pool` command, which builds a speaker pool from a corpus."""

from absl import flags

from vpjax.cli.console import ExitCode, define_string_flags, print_message, print_problems

USAGE = "--corpus=LAYOUT --source=DIR --output=FILE"
DESCRIPTION = "It stores each speaker's embeddings and F0 statistics, for systems such as `pool` and `noise`."
EXAMPLES = (
    "vpjax pool --corpus=librispeech --source=LibriSpeech/train-other-500 --output=pool.safetensors",
    "vpjax anonymize --config=pool --set=speaker_pool=pool.safetensors --input=recordings --output=anonymized",
)
REQUIRED_FLAGS = ("corpus", "source", "output")


def define_flags() -> flags.FlagValues:
    """Defines the command's flags."""
    flag_values = define_string_flags(
        corpus="The corpus layout, as for `vpjax prepare`.",
        source="The directory of the corpus, or of one of its splits.",
        output="The pool file to write, for a config's `speaker_pool`. It must not exist.",
        weights_dir="A directory to read wav2vec 2.0 from, instead of Hugging Face.",
    )
    flags.DEFINE_list("splits", [], "The splits to use, comma-separated. By default, all.", flag_values=flag_values)
    flags.DEFINE_list(
        "speaker_models", ["xvector", "ecapa"], "The models whose embeddings the pool holds.", flag_values=flag_values
    )
    return flag_values


def run(options: flags.FlagValues) -> ExitCode:
    """Builds the pool that the parsed `options` describe, prints its size, and returns the exit code."""
    from vpjax.pseudo_speakers.pool_builder import build_pool

    result = build_pool(
        options.corpus,
        options.source,
        options.output,
        splits=options.splits,
        speaker_models=options.speaker_models,
        weights_dir=options.weights_dir,
        progress=True,
    )
    print_problems([f"failed: {failure}" for failure in result.failed], "`vpjax prepare`")
    print_message(f"{result.speakers} speakers: {options.output}")
    return ExitCode.PARTIAL_FAILURE if result.failed else ExitCode.SUCCESS
