"""Writes an evaluation's results under the names that the challenge's upload script reads, and checks its sets."""

import csv
import dataclasses
import datetime
import io
import shutil
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from vpjax.audio.chunking import SAMPLE_RATE
from vpjax.data.kaldi_writer import format_list
from vpjax.evaluation import challenge_summary, outputs
from vpjax.evaluation.attacks import Attack, find_scores
from vpjax.evaluation.challenge_directory import DEFAULT_SUFFIX, ChallengeDirectoryWriter, get_sets_directory
from vpjax.evaluation.data import EvaluationData
from vpjax.evaluation.datasets import Dataset
from vpjax.evaluation.editions import EDITIONS, Edition
from vpjax.evaluation.precomputed_outputs import PrecomputedOutputs
from vpjax.evaluation.results import Results, Scenario
from vpjax.evaluation.systems_under_test import AnonymizedSpeech, SystemUnderTest
from vpjax.evaluation.tables import Table
from vpjax.evaluation.trials import to_kaldi_list
from vpjax.utils import files, path_checks

DIRECTORY_NAME = "submission"
CHECKLIST_FILE = "checklist.txt"
_STANDING_CHECKS = (
    "The figures come from vpjax's models. For a ranking, run the recipe's evaluation on the sets instead.",
    "The challenge allows only the models and data on its list. Check those of the system against it.",
)


@dataclasses.dataclass(frozen=True)
class SubmissionWriter:
    """Writes `submission` in the directory of an evaluation's results. Its layout is that of the recipe's root.

    Attributes:
        workdir: The evaluation's workdir.
        results: The results.
        system: The system under test.
        attacks: The scores behind `results`.
        hypotheses: The transcripts of the anonymized speech, by `<corpus>_<split>` and utterance id.
    """

    workdir: Path
    results: Results
    system: SystemUnderTest
    attacks: Sequence[Attack]
    hypotheses: Mapping[str, dict[str, str]]

    def write_submission(self, data: EvaluationData, speech: AnonymizedSpeech) -> None:
        """Writes the submission, if the protocol's edition has one and the data is not just a sample.

        Args:
            data: The original speech.
            speech: The anonymized enrolment and trial utterances.
        """
        directory = self.workdir / self.results.folder / DIRECTORY_NAME
        shutil.rmtree(directory, ignore_errors=True)  # an earlier run may have had another suffix
        edition = EDITIONS.get(self.results.protocol["edition"])
        if edition is None or self.results.protocol["sampling"]:
            return
        if isinstance(self.system, PrecomputedOutputs):
            sets_directory = self.system.root
        else:
            sets_directory = get_sets_directory(self.workdir / self.results.system.folder)
            self._write_regrouped_sets(edition, data, speech)

        members = self._collect_members(edition)
        rank_path = self._get_rank_path(edition)
        outputs.write_text(directory / rank_path, members[rank_path])
        archive_path = directory / edition.summary_directory / f"result_for_submission{self._suffix}.zip"
        files.write_atomically(archive_path, _compress_members(members))
        checks = [*check_sets(edition, sets_directory, self.system.suffix), *_STANDING_CHECKS]
        lines = [f"Copy the sets from {sets_directory.absolute()} to the recipe's `data` directory.", *checks]
        outputs.write_text(directory / CHECKLIST_FILE, "".join(f"- {line}\n" for line in lines))

    @property
    def _suffix(self) -> str:
        return self.system.suffix or DEFAULT_SUFFIX  # the recipe tells anonymized from original sets by it

    def _get_rank_path(self, edition: Edition) -> str:
        return f"{edition.summary_directory}/result_for_rank{self._suffix}"

    def _write_regrouped_sets(self, edition: Edition, data: EvaluationData, speech: AnonymizedSpeech) -> None:
        """Writes a set for each of the edition's lists that was merged from, or split off, the anonymized sets."""
        missing_names = edition.min_bytes_by_set.keys() - {dataset.name for dataset in data.asv_sets}
        for trial_list in data.trial_lists:
            if trial_list.name in missing_names:
                extra_lists = {"trials": to_kaldi_list(trial_list.trials)}
                dataset = Dataset(trial_list.name, trial_list.utterances, extra_lists=extra_lists)
                system_directory = self.workdir / self.results.system.folder
                writer = ChallengeDirectoryWriter(dataset, system_directory, self._suffix, SAMPLE_RATE)
                for utterance in dataset.utterances:
                    writer.add_file(utterance, speech.audio[utterance].path)
                writer.finish_directory()

    def _collect_members(self, edition: Edition) -> dict[str, str]:
        """Returns the text of each file in the archive, by its path."""
        suffix = self._suffix
        sections = challenge_summary.build_ranked_sections(self.results, edition)
        pretrained_summary, retrained_summary = challenge_summary.render_timed_summaries(
            self.results, sections, datetime.datetime.now()
        )
        retrained_directory = f"exp/asv_anon{suffix}"
        members = {
            self._get_rank_path(edition): f"{pretrained_summary}\n{retrained_summary}",
            f"{edition.summary_directory}/eval_orig{suffix}/results_orig.txt": pretrained_summary,
            f"{edition.summary_directory}/eval_anon{suffix}/results_anon.txt": retrained_summary,
        }
        sections_by_directory = {
            "exp/ser": sections.emotion,
            "exp/asr": sections.asr,
            edition.pretrained_directory: sections.pretrained,
            retrained_directory: sections.retrained,
        }
        for directory, section in sections_by_directory.items():
            if section.rows:
                members[f"{directory}/results{suffix}.csv"] = _format_csv(section)
        for name, texts in self.hypotheses.items():
            members[f"exp/asr/{name}_asr{suffix}/text"] = format_list(texts)
        members |= self._collect_scores(edition.pretrained_directory, edition.pretrained_scenario)
        members |= self._collect_scores(retrained_directory, "semi_informed")
        return members

    def _collect_scores(self, directory: str, scenario: Scenario) -> dict[str, str]:
        """Returns the score files, by path below `directory`, of the attacks that the summary shows for `scenario`."""
        suffix = "" if scenario == "original" else self._suffix
        members = {}
        for attack_result in challenge_summary.select_attacks(self.results, [scenario]):
            for trial_list, scores in find_scores(self.attacks, attack_result).items():
                if trial_list.name in attack_result.lists:
                    enrolment_name = f"{trial_list.name.partition('_trials_')[0]}_enrolls"
                    path = f"{directory}/{enrolment_name}{suffix}-{trial_list.name}{suffix}/scores"
                    members[path] = outputs.format_scores(trial_list, scores)
        return members


def check_sets(edition: Edition, sets_directory: Path, suffix: str) -> Iterator[str]:
    """Yields why the upload script of `edition` would refuse each set that has `suffix` in `sets_directory`."""
    for name, min_bytes in edition.min_bytes_by_set.items():
        directory = sets_directory / f"{name}{suffix}"
        if not path_checks.is_dir(directory):
            yield f"{directory.name} is missing."
            continue
        byte_count = sum(path.lstat().st_size for path in directory.rglob("*")) if min_bytes else 0
        if byte_count < min_bytes:
            yield f"{directory.name} has {byte_count:,} bytes, and the upload script requires {min_bytes:,}."


def _format_csv(table: Table) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([table.header, *table.rows])
    return buffer.getvalue()


def _compress_members(members: Mapping[str, str]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, text in members.items():
            archive.writestr(path, text.encode(errors="backslashreplace"))
    return buffer.getvalue()
