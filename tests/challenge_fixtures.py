"""Writes small data in the challenge's layout. Its voices are the example clip, played at several speeds."""

import numpy as np
import soundfile
import soxr
from helpers import EXAMPLE, read_samples

SAMPLE_RATE = 16000
SPEEDS = {"ann": 1.25, "eve": 1.12, "bob": 0.78, "tom": 0.88}
SEXES = {"ann": "f", "eve": "f", "bob": "m", "tom": "m"}
TRAINING_SPEEDS = {"t1": 0.82, "t2": 1.0, "t3": 1.18}
TRANSCRIPT = "Nobody recorded this."


class SpectrumAttacker:
    """Embeds the long-term spectrum, and so needs no network."""

    def embed(self, waveforms):
        return [compute_log_spectrum(waveform, band_count=32) for waveform in waveforms]


def compute_log_spectrum(waveform, band_count):
    """Returns the log energy of `waveform` in `band_count` bands up to 2 kHz, minus its mean."""
    magnitudes = np.abs(np.fft.rfft(waveform, 32768))[:4096]
    log_energies = np.log([band.mean() + 1e-6 for band in np.array_split(magnitudes, band_count)])
    return log_energies - log_energies.mean()


def write_set(directory, speeds, parts, **line_formatters):
    """Writes a Kaldi directory with one utterance for each speaker of `speeds` and each index in `parts`.

    Each of `line_formatters` is named after a list, and maps a speaker and a part to a line of that list.
    """
    (directory / "wav").mkdir(parents=True)
    default_formatters = {
        "wav.scp": lambda speaker, part: f"{speaker}-{part} {directory}/wav/{speaker}-{part}.wav",
        "utt2spk": lambda speaker, part: f"{speaker}-{part} {speaker}",
        "text": lambda speaker, part: f"{speaker}-{part} {TRANSCRIPT}",
    }
    for speaker, speed in speeds.items():
        waveform = soxr.resample(read_samples(EXAMPLE), SAMPLE_RATE * speed, SAMPLE_RATE)
        for part in parts:
            start = 3000 * part
            soundfile.write(directory / "wav" / f"{speaker}-{part}.wav", waveform[start : start + 30000], SAMPLE_RATE)
    for name, format_line in (default_formatters | line_formatters).items():
        unique_lines = dict.fromkeys(format_line(speaker, part) for speaker in speeds for part in parts)
        (directory / name).write_text("".join(f"{line}\n" for line in unique_lines))
    return directory


def format_gender(speaker, part):
    """Returns the spk2gender line of `speaker`, which doesn't depend on `part`."""
    return f"{speaker} {SEXES[speaker]}"


def write_trials(directory, sexes, parts, **line_formatters):
    """Writes a trial set of the speakers with one of `sexes`, in which each utterance is tried against each of them."""
    speeds = {speaker: speed for speaker, speed in SPEEDS.items() if SEXES[speaker] in sexes}

    def format_trials(speaker, part):
        labels = {claimed: "target" if claimed == speaker else "nontarget" for claimed in speeds}
        return "\n".join(f"{claimed} {speaker}-{part} {label}" for claimed, label in labels.items())

    return write_set(directory, speeds, parts, trials=format_trials, **line_formatters)


def write_corpus(prefix):
    """Writes `<prefix>_enrolls` and the female and male trial sets, as the challenge has them for LibriSpeech."""
    write_set(prefix.with_name(f"{prefix.name}_enrolls"), SPEEDS, [0, 1], enrolls="{}-{}".format)
    for sex in "fm":
        write_trials(prefix.with_name(f"{prefix.name}_trials_{sex}"), sex, [2, 3, 4, 5])
    return prefix


def write_vctk(prefix):
    """Writes the sets of `prefix` as the 2022 challenge has them for VCTK."""
    write_trials(prefix.with_name(f"{prefix.name}_trials_all"), "f", [2, 3])
    write_set(prefix.with_name(f"{prefix.name}_enrolls"), SPEEDS, [0, 1])
    for sex in "fm":
        for suffix, parts in (("_all", [2, 3, 4, 5]), ("", [2, 3]), ("_common", [4, 5])):
            write_trials(prefix.with_name(f"{prefix.name}_trials_{sex}{suffix}"), sex, parts)
    return prefix


def write_data_directory(directory):
    """Writes `libri_dev`, a training set and two emotion sets to `directory`, and returns the `libri_dev` prefix."""
    write_set(directory / "train", TRAINING_SPEEDS, range(4))
    emotion_lists = {
        "utt2emo": lambda speaker, part: f"{speaker}-{part} {'ang' if part else 'SAD'}",
        "spk2fold": lambda speaker, _: f"{speaker} {speaker}",
    }
    write_set(directory / "IEMOCAP_dev", {"e1": 0.95}, [0, 9], **emotion_lists)
    write_set(directory / "IEMOCAP_test", {"e2": 0.96}, [0, 9], **emotion_lists)
    return write_corpus(directory / "libri_dev")
