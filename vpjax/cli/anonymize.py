"""The `vpjax anonymize` command."""

import atexit
import contextlib
import gc
from collections.abc import Iterator
from typing import TYPE_CHECKING

from absl import flags

from vpjax.cli import system_flags
from vpjax.cli.console import (
    ExitCode,
    define_string_flags,
    format_count,
    format_statuses,
    print_message,
    print_problems,
    print_warning,
)

if TYPE_CHECKING:
    from vpjax.batch.report import Report

USAGE = "--input=FILE|DIRECTORY|KALDI_DIR --output=PATH"
DESCRIPTION = (
    "The default system transcribes English speech (ASR) and synthesizes the words (TTS) in the voice of a generated "
    "pseudo-speaker for each person. It removes the names and numbers that it finds; all other wording remains. The "
    "first run downloads the public weights. The same command resumes an interrupted job."
)
EXAMPLES = (
    "vpjax anonymize --input=interview.mp3 --output=anonymized.wav",
    "vpjax anonymize --input=recordings --output=anonymized --transcripts=review --captions",
    "vpjax anonymize --input=data/train --output=data/train_anon --level=speaker --key_file=secret.key",
    "vpjax anonymize --input=recordings --output=anonymized --config=my_package.my_module:MyTransform",
)
REQUIRED_FLAGS = ("input", "output")


def define_flags() -> flags.FlagValues:
    """Defines the command's flags."""
    flag_values = define_string_flags(
        input=system_flags.INPUT_HELP,
        output="A directory or, for one file, a name ending in .wav or .flac. "
        "For one video, .mp4 gives its picture, faces included, with the new sound.",
        keep="What passes from the source: words (the default), timing or prosody.",
        level="A new pseudo-speaker for each utterance (the default), or for each speaker.",
        key_file="The secret key that determines pseudo-speakers and output names; created if missing. "
        "By default, a new random key.",
        scope="One key gives other pseudo-speakers in another scope. By default, the input directory's name.",
        transcripts="A directory of corrected transcripts from `vpjax transcribe`. "
        "Their words, speakers and redactions are used as they are.",
        shard="I/N: process shard I of N, counting from 0. Needs --key_file.",
        coordinator="HOST:PORT of process 0, for --distributed where JAX detects no cluster. Needs --shard.",
        private_dir="The directory for the key, the name map, the job's state and the report. "
        "By default, OUTPUT.private beside an output directory, or else in the user's state directory.",
    )
    system_flags.define_system_flags(flag_values)
    flags.DEFINE_bool("captions", False, "Write a WebVTT and an RTTM file beside each output.", flag_values=flag_values)
    flags.DEFINE_bool(
        "keep_names", False, "Keep file names and ids, which may identify people.", flag_values=flag_values
    )
    flags.DEFINE_bool("distributed", False, "Find the shard through jax.distributed.", flag_values=flag_values)
    flags.DEFINE_bool(
        "accept_new_weights", False, "Resume a job although a checkpoint has changed.", flag_values=flag_values
    )
    return flag_values


def run(options: flags.FlagValues) -> ExitCode:
    """Runs the job that the parsed `options` describe, prints its summary, and returns the exit code."""
    from vpjax.batch.shards import Shard, join_cluster
    from vpjax.utils.files import parse_local_path

    atexit.register(gc.freeze)  # At exit, Python would search all of JAX's objects for cycles.
    with _pause_garbage_collection():  # Imports create many objects, and little garbage.
        anonymizer = system_flags.create_anonymizer(options, keep=options.keep, key_file=options.key_file)
    shard = options.shard
    if options.distributed or options.coordinator:
        key_file = options.key_file and parse_local_path(options.key_file)
        cluster_shard = join_cluster(key_file, options.coordinator, shard and Shard.parse(shard))
        shard = f"{cluster_shard.index}/{cluster_shard.count}"
    report = anonymizer.files(
        options.input,
        options.output,
        scope=options.scope,
        keep_names=options.keep_names,
        rttm=options.rttm,
        shard=shard or "0/1",
        private_dir=options.private_dir,
        progress=True,
        audio_track=options.audio_track,
        accept_new_weights=options.accept_new_weights,
        transcripts=options.transcripts,
        captions=options.captions,
    )
    _print_summary(report)
    return ExitCode.PARTIAL_FAILURE if report.failed or report.unexpected else ExitCode.SUCCESS


@contextlib.contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _print_summary(report: "Report") -> None:
    problems = report.failed + [row for row in report.rows if row.status == "doubtful"]
    print_problems([f"{row.status}: {row.input}: {row.cause}" for row in problems], "The report")
    # Each is named, however many there are, since the user must delete them one by one.
    for row in report.unexpected:
        cause = row.cause if row.status == "stray" else f"made from {row.input}, which is no longer an input"
        print_warning(f"{row.status}: {report.output / row.output}: {cause}")
    if report.unexpected:
        print_warning(f"Move or delete the files above before you share {report.output}.")
    print_message(format_statuses(report.counts))
    if any(row.redacted_spans is not None for row in report.rows):
        print_message(f"Removed {format_count(report.redacted_span_count, 'span')} of names, numbers and terms.")
    print_message(f"Output: {report.output}")
    print_message(f"Summary for an ethics board (copy this one file; it may be shared): {report.summary}")
    print_message(f"Report, name map and job state (never share these): {report.private_dir}")
