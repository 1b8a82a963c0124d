"""The `vpjax prepare` command, which converts a corpus into training data."""

from absl import flags

from vpjax.cli.console import ExitCode, define_string_flags, print_message, print_problems

USAGE = "--corpus=LAYOUT --source=DIR --data_dir=DIR"
DESCRIPTION = (
    "It writes each split's audio, speaker labels and transcripts as ArrayRecord files, which `vpjax train` reads."
)
EXAMPLES = (
    "vpjax prepare --corpus=librispeech --source=LibriSpeech --data_dir=data",
    "vpjax prepare --corpus=kaldi --source=kaldi/train --name=interviews --data_dir=data",
)
REQUIRED_FLAGS = ("corpus", "source", "data_dir")


def define_flags() -> flags.FlagValues:
    """Defines the command's flags."""
    flag_values = define_string_flags(
        corpus="The layout: librispeech, libritts, vctk, voxceleb, kaldi, or folder (one directory for each speaker).",
        source="The directory of the corpus, or of one of its splits.",
        data_dir="The directory or gs:// URL for prepared data. It can hold several corpora.",
        name="The name of the prepared corpus. By default, the layout or, for kaldi and folder, the source's name.",
    )
    flags.DEFINE_list("splits", [], "The splits to prepare, comma-separated. By default, all.", flag_values=flag_values)
    return flag_values


def run(options: flags.FlagValues) -> ExitCode:
    """Prepares the corpus that the parsed `options` name, prints a summary of each split, and returns the exit code."""
    from vpjax.data.prepare import prepare

    results = prepare(
        options.corpus, options.source, options.data_dir, splits=options.splits, name=options.name, progress=True
    )
    for result in results:
        print_problems([f"failed: {failure}" for failure in result.failed], "The split's index.json")
        print_message(
            f"{result.name}: {result.utterances} utterances ({result.transcribed} transcribed), "
            f"{result.speakers} speakers, {result.hours:.2f} hours"
        )
    return ExitCode.PARTIAL_FAILURE if any(result.failed for result in results) else ExitCode.SUCCESS
