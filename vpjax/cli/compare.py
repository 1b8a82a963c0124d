"""The `vpjax compare` command, which shows the systems of an evaluation's workdir side by side."""

from absl import flags

from vpjax.cli.console import ExitCode, define_string_flags, print_message, print_warning

USAGE = "--workdir=DIR"
DESCRIPTION = (
    "It prints every system that `vpjax evaluate` has measured in the directory, and their differences with paired "
    "95% intervals, and plots both in `comparison.html`. Systems are compared if they share the trials, the protocol "
    "and the recognizer. No audio or model is read."
)
EXAMPLES = (
    "vpjax compare --workdir=eval",
    "vpjax compare --workdir=eval --baseline=mcadams",
)
REQUIRED_FLAGS = ("workdir",)


def define_flags() -> flags.FlagValues:
    """Defines the command's flags."""
    return define_string_flags(
        workdir="The `--workdir` of one or more evaluations.",
        baseline="The name of a system to subtract from the others. The default is to subtract every pair.",
        output="The HTML file to write. The default is `comparison.html` in the work directory.",
    )


def run(options: flags.FlagValues) -> ExitCode:
    """Prints the comparison that `options` describe, writes its page, and returns the exit code."""
    from vpjax.evaluation import comparison_page, comparison_tables
    from vpjax.evaluation.comparison import check_baseline, load_comparisons
    from vpjax.utils import files

    workdir = files.parse_local_path(options.workdir)
    page_path = files.parse_local_path(options.output) if options.output else workdir / comparison_page.FILE_NAME
    comparisons = load_comparisons(workdir)
    check_baseline(options.baseline, comparisons)
    for comparison in comparisons:
        for table in comparison_tables.build_comparison_tables(comparison, options.baseline):
            print_message(table.format_text() + "\n")
        for note in comparison_tables.list_notes(comparison):
            print_warning(f"Warning: {note}")
    comparison_page.write_comparison_page(page_path, comparisons, options.baseline)
    print_message(f"Plots: {page_path}")
    return ExitCode.SUCCESS
