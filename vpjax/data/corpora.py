"""Reads the speakers, sexes and transcripts of public corpora from their directory layouts."""

import collections
import dataclasses
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from vpjax.audio.decode import AudioSource
from vpjax.data import kaldi
from vpjax.data.corpus import Utterance, parse_sex
from vpjax.data.discovery import AUDIO_SUFFIXES, find_corpus, walk_files
from vpjax.data.text_io import read_lines, warn_of_id_differences
from vpjax.errors import UsageError
from vpjax.utils import path_checks

# The archive of VoxCeleb1's test speakers unpacks into the same directory as the training speakers.
_VOXCELEB1_TEST_SPEAKERS = {f"id{number}" for number in range(10270, 10310)}
_VOXCELEB_METADATA = r"vox[12]_meta\.csv"
_VOXCELEB_TEST_DIRECTORY = re.compile(r"(^|/)(vox\w*_)?test(_wav|_aac)?(/|$)")  # test/aac, vox1_test_wav/wav


@dataclasses.dataclass(frozen=True)
class _Layout:
    """A function that yields each utterance of a directory after its split's name, and an example of an audio path."""

    read_utterances: Callable[[Path], Iterator[tuple[str, Utterance]]]
    example_path: str


def find_splits(corpus: str, directory: Path) -> dict[str, list[Utterance]]:
    """Reads the utterances under `directory`, in the layout named `corpus`, and groups them by split.

    Every utterance has a speaker.

    Raises:
        UsageError: If the layout is unknown, no audio fits it, or two files have the same utterance id.
    """
    if corpus not in _LAYOUTS:
        raise UsageError(f"The corpus must be one of {', '.join(_LAYOUTS)}, not {corpus!r}.")
    if not path_checks.is_dir(directory):
        raise UsageError(f"The source {directory} is not a directory.")
    layout = _LAYOUTS[corpus]
    splits: dict[str, dict[str, Utterance]] = collections.defaultdict(dict)
    for split, utterance in layout.read_utterances(directory):
        if duplicate := splits[split].get(utterance.id):
            raise UsageError(f"{duplicate.audio.path} and {utterance.audio.path} are the same utterance. Keep one.")
        splits[split][utterance.id] = utterance
    if not splits:
        raise UsageError(f"{directory} holds no {corpus} audio, whose paths look like {layout.example_path}.")
    return {split: list(utterances.values()) for split, utterances in splits.items()}


class _CorpusFiles:
    """The files under a directory, divided into audio and metadata."""

    def __init__(self, directory: Path) -> None:
        root = directory.resolve()
        paths = [path for path in walk_files(root) if not path.name.startswith(".")]
        self.audio_paths = [path for path in paths if path.suffix.lower() in AUDIO_SUFFIXES]
        self._metadata_paths = [path for path in paths if path.suffix.lower() not in AUDIO_SUFFIXES]
        # If the directory is a single split, the speaker list is one or two levels above it.
        for ancestor in root.parents[:2]:
            self._metadata_paths += [path for path in ancestor.glob("*.*") if path_checks.is_file(path)]

    def find_metadata(self, name_pattern: str) -> list[Path]:
        """Returns the non-audio files whose name matches the regular expression `name_pattern`, in any case."""
        return [path for path in self._metadata_paths if re.fullmatch(name_pattern, path.name, re.IGNORECASE)]

    def read_sexes(self, name_pattern: str, separator: str, column: int) -> dict[str, str]:
        """Reads each speaker's sex from `column` of the tables that match `name_pattern`, split at `separator`."""
        sexes = {}
        for path in reversed(self.find_metadata(name_pattern)):  # the table nearest to the audio takes precedence
            for _, line in read_lines(path):
                fields = re.split(separator, line)
                if len(fields) > column:
                    sexes[fields[0].strip().lower()] = parse_sex(fields[column])
        return sexes


def _read_transcript(path: Path | None) -> str:
    if path is None:
        return ""
    return " ".join(word for _, line in read_lines(path) for word in line.split())


def _read_chapter_transcripts(corpus_files: _CorpusFiles) -> dict[str, str]:
    transcripts = {}
    for path in corpus_files.find_metadata(r".*\.trans\.(txt|tsv)"):
        for _, line in read_lines(path):
            # LibriTTS lists the text as printed, then with numbers spelled out.
            fields = line.split("\t") if path.suffix.lower() == ".tsv" else line.split(maxsplit=1)
            transcripts[fields[0]] = " ".join(fields[-1].split()) if len(fields) > 1 else ""
    return transcripts


def _is_librivox_path(path: Path) -> bool:
    """Returns whether `path` ends in SPLIT/SPEAKER/CHAPTER/FILE, with a file name that starts with the speaker."""
    return len(path.parts) > 4 and bool(re.match(r"[^-_]+[-_]", path.name)) and path.name.startswith(path.parts[-3])


def _read_librivox(directory: Path) -> Iterator[tuple[str, Utterance]]:
    """Reads LibriSpeech or LibriTTS."""
    corpus_files = _CorpusFiles(directory)
    sexes = corpus_files.read_sexes(r"speakers\.txt", separator=r"\|", column=1)
    transcripts = _read_chapter_transcripts(corpus_files)
    transcript_paths = {path.name.split(".")[0]: path for path in corpus_files.find_metadata(r".*\.normalized\.txt")}
    utterance_paths = set(filter(_is_librivox_path, corpus_files.audio_paths))
    split_directories = {path.parents[2] for path in utterance_paths}
    for path in corpus_files.audio_paths:
        if path in utterance_paths:
            split, speaker, chapter = path.parts[-4:-1]
            text = transcripts.get(path.stem) or _read_transcript(transcript_paths.get(path.stem))
            yield split, Utterance(path.stem, AudioSource(path), speaker, sexes.get(speaker, ""), chapter, text)
        elif split_directories.intersection(path.parents):  # audio outside the splits, such as the MP3s, is ignored
            raise UsageError(f"{path} is not at SPLIT/SPEAKER/CHAPTER/SPEAKER-CHAPTER-NUMBER. Move it or rename it.")


def _read_vctk(directory: Path) -> Iterator[tuple[str, Utterance]]:
    corpus_files = _CorpusFiles(directory)
    sexes = corpus_files.read_sexes(r"speaker-info\.txt", separator=r"\s+", column=2)
    transcript_paths = {path.stem.lower(): path for path in corpus_files.find_metadata(r"[ps]\d+_\d+\.txt")}
    for path in corpus_files.audio_paths:
        # Release 0.92 has each utterance from two microphones.
        if match := re.fullmatch(r"(?P<id>(?P<speaker>[ps]\d+)_\d+)(_mic1)?", path.stem.lower()):
            speaker = match["speaker"]
            sex = sexes.get(speaker) or sexes.get(speaker[1:], "")  # older releases list 225 for p225
            text = _read_transcript(transcript_paths.get(match["id"]))
            yield "train", Utterance(match["id"], AudioSource(path), speaker, sex, text=text)


def _read_voxceleb(directory: Path) -> Iterator[tuple[str, Utterance]]:
    """Reads VoxCeleb 1 and 2. Their `dev` sets are the training data, so they become the split `train`."""
    corpus_files = _CorpusFiles(directory)
    sexes = corpus_files.read_sexes(_VOXCELEB_METADATA, separator=r"[\t,;]", column=2)
    test_speakers = set(_VOXCELEB1_TEST_SPEAKERS)
    for path in corpus_files.find_metadata(_VOXCELEB_METADATA):
        for _, line in read_lines(path):
            fields = re.split(r"\s*[\t,;]\s*", line.lower())
            if fields[-1] == "test":
                test_speakers.add(fields[0])
    for path in corpus_files.audio_paths:
        speaker = path.parent.parent.name
        video = path.parent.name
        if not re.fullmatch(r"id\d+", speaker):
            continue
        directories_above_speaker = "/".join(path.parts[-5:-3]).lower()
        is_test = speaker in test_speakers or _VOXCELEB_TEST_DIRECTORY.search(directories_above_speaker)
        utterance = Utterance(
            f"{speaker}-{video}-{path.stem}", AudioSource(path), speaker, sexes.get(speaker, ""), video
        )
        yield "test" if is_test else "train", utterance


def _read_kaldi(directory: Path) -> Iterator[tuple[str, Utterance]]:
    for utterance in kaldi.read_directory(directory).utterances:
        if not utterance.speaker:
            raise UsageError(f"{directory / 'utt2spk'} gives no speaker for {utterance.id}.")
        yield "train", utterance


def _read_speaker_directories(directory: Path) -> Iterator[tuple[str, Utterance]]:
    """Reads a corpus that has one subdirectory for each speaker."""
    corpus = find_corpus(directory)
    if corpus.layout == "kaldi":
        raise UsageError(f"{directory} has a wav.scp. Use --corpus=kaldi.")
    transcript_paths = {path.with_suffix(""): path for path in corpus.skipped if path.suffix.lower() == ".txt"}
    sexes_path = directory / "spk2gender"
    sex_labels = {}
    if path_checks.exists(sexes_path):
        sex_labels = kaldi.read_values(sexes_path)
        speakers = {utterance.speaker for utterance in corpus.utterances if utterance.speaker}
        warn_of_id_differences(sexes_path, sex_labels.keys(), speakers, str(directory))
    for utterance in corpus.utterances:
        path = utterance.audio.path
        if not utterance.speaker:
            raise UsageError(f"{path} has no speaker. Move it into a directory named after one.")
        sex = parse_sex(sex_labels.get(utterance.speaker, ""))
        session = "/".join(Path(utterance.id).parts[1:-1])
        text = _read_transcript(transcript_paths.get(path.with_suffix("")))
        yield "train", dataclasses.replace(utterance, sex=sex, session=session, text=text)


_LAYOUTS = {
    "librispeech": _Layout(_read_librivox, "dev-clean/84/121123/84-121123-0000.flac"),
    "libritts": _Layout(_read_librivox, "dev-clean/84/121123/84_121123_000007_000001.wav"),
    "vctk": _Layout(_read_vctk, "wav48_silence_trimmed/p225/p225_001_mic1.flac"),
    "voxceleb": _Layout(_read_voxceleb, "wav/id10001/1zcIwhmdeo4/00001.wav"),
    "kaldi": _Layout(_read_kaldi, "those in wav.scp"),
    "folder": _Layout(_read_speaker_directories, "ann/monday.wav"),
}
