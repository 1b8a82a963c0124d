"""Where a job writes, and the checks that keep inputs and secrets apart from the output."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from absl import logging

from vpjax.audio.encode import OUTPUT_SUFFIXES
from vpjax.batch import private_directory as private_directories
from vpjax.batch.private_directory import OUTPUT_FILE_SUFFIXES, OUTPUT_TIMESTAMP, VIDEO_SUFFIX
from vpjax.data.corpus import Corpus
from vpjax.data.discovery import AUDIO_SUFFIXES
from vpjax.errors import AudioError, UsageError
from vpjax.utils import path_checks

CAPTION_SUFFIXES = (".vtt", ".rttm")


@dataclasses.dataclass(frozen=True)
class Destination:
    """The paths that a job writes.

    Attributes:
        output: The output file or directory, as the user spelled it.
        private_directory: The resolved directory for the key, the name map, the job state and the report.
        is_file: Whether `output` is a single audio or video file.
    """

    output: Path
    private_directory: Path
    is_file: bool

    @property
    def directory(self) -> Path:
        """The directory to which the paths of output files are relative."""
        return self.output.parent if self.is_file else self.output

    @property
    def is_video(self) -> bool:
        """Whether the output is the input's picture with the new sound."""
        return self.is_file and self.output.suffix.lower() == VIDEO_SUFFIX

    def list_files(self) -> list[str]:
        """Returns the sorted relative paths of all files and symbolic links that may belong to the output."""
        if self.is_file:
            names = [self.output.name, *get_caption_paths(self.output.name)]
            return sorted(name for name in names if os.path.lexists(self.directory / name))
        if not path_checks.exists(self.output):
            return []
        paths = []
        for parent, _, names in self.output.walk(on_error=_raise_unless_system_directory):
            prefix = "".join(f"{part}/" for part in parent.relative_to(self.output).parts)
            paths += [prefix + name for name in names]
        return sorted(paths)

    def remove_empty_directories(self, old_paths: Iterable[str], current_paths: Iterable[str] = ()) -> None:
        """Removes the empty directories above `old_paths`, which may name people, unless `current_paths` need them."""
        for directory in sorted(_list_parents(old_paths) - _list_parents(current_paths) - {Path()}, reverse=True):
            with contextlib.suppress(OSError):  # It is not empty, or is already gone.
                (self.directory / directory).rmdir()

    def reset_timestamps(self, relative_paths: list[str]) -> None:
        """Gives the files `relative_paths` and all output directories one fixed access and modification time.

        Real times would group the files that were added or converted together, such as one speaker's. Every file is
        reset on every run, so that the inode change times don't group them either.
        """
        paths = [self.directory / relative_path for relative_path in relative_paths]
        paths = [path for path in paths if not path.is_symlink()]  # A link's target is not this job's.
        if not self.is_file:
            paths += sorted(directory for directory, _, _ in self.output.walk())
        errors = []
        for path in paths:
            try:
                os.utime(path, (OUTPUT_TIMESTAMP, OUTPUT_TIMESTAMP))
            except OSError as error:
                errors.append(f"{path}: {error.strerror}")
        if errors:
            logging.warning("%d file times in the output can't be reset, such as %s.", len(errors), errors[0])


def get_caption_paths(audio_output: str) -> list[str]:
    """Returns the relative path of each caption file of `audio_output`, in the order of `CAPTION_SUFFIXES`."""
    stem = audio_output.removesuffix(PurePosixPath(audio_output).suffix)
    return [stem + suffix for suffix in CAPTION_SUFFIXES]


def choose_destination(
    corpus: Corpus,
    output: Path,
    private_directory: Path | None,
    key_file: Path | None,
    name_sources: Mapping[str, Path | None],
) -> Destination:
    """Validates the paths of a job, and chooses its private directory.

    Args:
        corpus: The job's input.
        output: The output file or directory.
        private_directory: The user's choice, or None for the default.
        key_file: The user's key file, if any.
        name_sources: The job's files and directories that hold people's names, by their role in messages.

    Raises:
        UsageError: The paths could overwrite an input, or put a secret or an original in an output directory.
    """
    is_file = _validate_output_type(corpus, output)
    input_paths = [] if corpus.layout == "file" else [corpus.directory]
    input_paths += [utterance.audio.path for utterance in corpus.utterances]
    resolved_inputs = {path: path.resolve() for path in dict.fromkeys(input_paths)}
    _check_separate_from_inputs("output", output.resolve(), resolved_inputs)

    explicit_secrets = {"key file": key_file, "private directory": private_directory}
    secret_paths = {role: path.resolve() for role, path in explicit_secrets.items() if path}
    for role, path in secret_paths.items():
        _check_outside_output(role, path, output)
        if enclosing_output := private_directories.find_enclosing_output(path):
            raise UsageError(f"The {role} {path} is inside {enclosing_output}, another job's output. Choose another.")
        if directory := private_directories.find_output_file_directory(path, corpus.directory.resolve()):
            _warn_not_shareable(directory, [path])

    named_paths = {role: path.resolve() for role, path in name_sources.items() if path}
    for role, path in named_paths.items():
        if path.is_relative_to(output.resolve()):
            raise UsageError(
                f"The {role} {path} holds names, and is in the output {output}, which is meant to be shared."
            )

    if private_directory is None:
        private_directory = private_directories.locate_private_directory(
            output, is_file=is_file, input_directory=corpus.directory.resolve()
        )
        _check_outside_output("private directory", private_directory, output)
        if enclosing_output := private_directories.find_enclosing_output(private_directory):
            _warn_not_shareable(enclosing_output, [private_directory])
    destination = Destination(output, private_directory.resolve(), is_file)
    _check_separate_from_inputs("private directory", destination.private_directory, resolved_inputs)
    if is_file:
        _warn_about_siblings(output, [*resolved_inputs.values(), *secret_paths.values(), *named_paths.values()])
    if destination.is_video:
        _check_has_video(corpus.utterances[0].audio.path, output)
    return destination


def check_transcript_directory(directory: Path, corpus: Corpus) -> None:
    """Refuses a `directory` for the transcripts of `corpus` that is a file, or that would be handed over."""
    if path_checks.exists(directory) and not path_checks.is_dir(directory):
        raise UsageError(f"The output {directory} is a file, but must be a directory.")
    if not path_checks.exists(directory) and directory.suffix.lower() in CAPTION_SUFFIXES:
        raise UsageError(f"The output {directory} must be a directory, in which each recording gets two files.")
    transcript_path = directory.resolve() / "transcript.vtt"
    output_holder = private_directories.find_output_file_directory(transcript_path, corpus.directory.resolve())
    shared_directory = private_directories.find_enclosing_output(transcript_path)
    if output_holder == directory.resolve():
        shared_directory = output_holder
    if shared_directory:
        raise UsageError(
            f"Transcripts hold the spoken names, and {directory} would put them in {shared_directory}, "
            "which holds output that is meant to be shared. Choose another --output."
        )
    if output_holder:
        _warn_not_shareable(output_holder, [directory.resolve()])


def _check_has_video(source: Path, output: Path) -> None:
    from vpjax.audio.video import has_video

    with contextlib.suppress(AudioError):  # The job reports an unreadable input.
        if not has_video(source):
            raise UsageError(f"The input {source} has no picture, so the output {output} must end in .wav or .flac.")


def _validate_output_type(corpus: Corpus, output: Path) -> bool:
    """Returns whether `output` names a single audio file."""
    if path_checks.is_dir(output):
        return False
    suffix = output.suffix.lower()
    if suffix not in AUDIO_SUFFIXES:
        if path_checks.exists(output):
            raise UsageError(f"The output {output} is a file, but must be a directory.")
        return False
    if corpus.layout != "file":
        raise UsageError(f"The input {corpus.directory} is a directory, so the output {output} must be one too.")
    if suffix not in OUTPUT_FILE_SUFFIXES:
        raise UsageError(
            f"The output {output} must end in {' or '.join(OUTPUT_SUFFIXES)}, or in {VIDEO_SUFFIX} for a video, "
            "or be a directory."
        )
    return True


def _check_separate_from_inputs(role: str, path: Path, resolved_inputs: dict[Path, Path]) -> None:
    for input_path, resolved_input in resolved_inputs.items():
        if _paths_overlap(path, resolved_input):
            raise UsageError(f"The {role} {path} overlaps the input {input_path}. Choose a separate path.")


def _check_outside_output(role: str, path: Path, output: Path) -> None:
    if _paths_overlap(path, output.resolve()):
        raise UsageError(f"The {role} {path} overlaps the output {output}, which is meant to be shared.")


def _list_parents(relative_paths: Iterable[str]) -> set[Path]:
    return {parent for path in relative_paths if "/" in path for parent in Path(path).parents}


def _paths_overlap(first: Path, second: Path) -> bool:
    """Returns whether one of two resolved paths contains the other. `is_relative_to` is slow for a large corpus."""
    first_prefix, second_prefix = (os.path.normcase(path).rstrip(os.sep) + os.sep for path in (first, second))
    return first_prefix.startswith(second_prefix) or second_prefix.startswith(first_prefix)


def _warn_about_siblings(output_file: Path, sensitive_paths: list[Path]) -> None:
    """Names the originals and secrets in the directory of `output_file`, which is the user's and not the job's."""
    directory = output_file.parent.resolve()
    exposed_paths = [path for path in sensitive_paths if path.is_relative_to(directory)]
    exposed_paths += private_directories.list_private_directories(directory)
    if exposed_paths:
        _warn_not_shareable(directory, list(dict.fromkeys(exposed_paths)))


def _warn_not_shareable(directory: Path, exposed_paths: list[Path]) -> None:
    names = ", ".join(str(path.relative_to(directory)) for path in exposed_paths[:3])
    logging.warning("Don't hand over the whole of %s: besides the output, it holds %s.", directory, names)


def _raise_unless_system_directory(error: OSError) -> None:
    """Stops at an unreadable directory, which could hide a file. The root of an ext4 disk always has one."""
    if Path(error.filename).name != "lost+found":
        raise error
