"""The `vpjax transcribe` command."""

from absl import flags

from vpjax.cli import system_flags
from vpjax.cli.console import ExitCode, define_string_flags, format_count, format_statuses, print_message, print_warning

USAGE = "--input=FILE|DIRECTORY|KALDI_DIR --output=DIRECTORY"
DESCRIPTION = (
    "Writes a WebVTT and an RTTM file for each recording, with its speakers, uncertain words and proposed redactions. "
    "Correct them in any text or subtitle editor, then pass the directory to `vpjax anonymize --transcripts`. They "
    "hold the spoken names, so only their owner can read them. An existing transcript is never replaced."
)
EXAMPLES = (
    "vpjax transcribe --input=recordings --output=review",
    "vpjax transcribe --input=interview.mp3 --output=review --redact_terms=terms.txt",
)
REQUIRED_FLAGS = ("input", "output")


def define_flags() -> flags.FlagValues:
    """Defines the command's flags."""
    flag_values = define_string_flags(
        input=system_flags.INPUT_HELP,
        output="The directory for the transcripts. It must be outside every output that is handed over.",
        level="With speaker, each recording is taken as one person's. The default is utterance.",
    )
    system_flags.define_system_flags(flag_values)
    return flag_values


def run(options: flags.FlagValues) -> ExitCode:
    """Writes the transcripts that the parsed `options` ask for, prints a summary, and returns the exit code."""
    report = system_flags.create_anonymizer(options).transcribe(
        options.input, options.output, rttm=options.rttm, progress=True, audio_track=options.audio_track
    )
    for row in report.rows:  # No report is stored, so all problems are printed.
        if row.status in ("failed", "doubtful"):
            print_warning(f"{row.status}: {row.input}: {row.cause}")
    print_message(format_statuses(report.counts))
    if any(row.redacted_spans is not None for row in report.rows):
        print_message(f"Marked {format_count(report.redacted_span_count, 'span')} for removal.")
    print_message("Correct the .vtt files, then pass their directory to `vpjax anonymize --transcripts`.")
    print_message(f"Transcripts (they hold the spoken names; never share them): {report.output}")
    return ExitCode.PARTIAL_FAILURE if report.failed else ExitCode.SUCCESS
