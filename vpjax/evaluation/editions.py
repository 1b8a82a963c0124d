"""Holds what the upload scripts of the 2024 challenge and of the 2026 challenge's track 1 expect."""

import dataclasses
from collections.abc import Mapping

from vpjax.evaluation.results import Scenario


@dataclasses.dataclass(frozen=True)
class Edition:
    """Describes one edition's submission. Paths are relative to the root of its recipe.

    Attributes:
        summary_directory: The directory of `result_for_rank` and of the archive.
        pretrained_directory: The directory of the pretrained attacker's results.
        pretrained_scenario: The pretrained attacker's scenario that `result_for_rank` shows.
        min_bytes_by_set: The sets to submit, each with the smallest size that the upload script accepts.
    """

    summary_directory: str
    pretrained_directory: str
    pretrained_scenario: Scenario
    min_bytes_by_set: Mapping[str, int]


EDITIONS = {
    2024: Edition(
        summary_directory="exp/results_summary",
        pretrained_directory="exp/asv_orig",
        pretrained_scenario="original",
        min_bytes_by_set={
            "libri_dev_enrolls": 71_101_617,
            "libri_dev_trials_f": 214_121_749,
            "libri_dev_trials_m": 210_210_523,
            "libri_test_enrolls": 85_776_535,
            "libri_test_trials_f": 189_792_733,
            "libri_test_trials_m": 206_095_756,
            "IEMOCAP_dev": 408_732_347,
            "IEMOCAP_test": 378_653_727,
            "train-clean-360": 40_930_724_008,
        },
    ),
    2026: Edition(
        summary_directory="exp/results_summary/track1",
        pretrained_directory="exp/asv_ssl",
        pretrained_scenario="lazy_informed",
        min_bytes_by_set={
            "libri_dev_enrolls": 0,
            "libri_dev_trials_mixed": 0,
            "libri_test_enrolls": 0,
            "libri_test_trials_mixed": 0,
            "IEMOCAP_dev": 0,
            "IEMOCAP_test": 0,
            "train-clean-360": 0,
        },
    ),
}
