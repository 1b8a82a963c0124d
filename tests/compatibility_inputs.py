"""The inputs and settings from which the fixtures in `compatibility/version_1` were made.

Jobs, prepared splits and evaluations store hashes of their inputs. So the audio is written with no resampler or codec,
and is the same to the byte in every environment. Nothing in this module may change while version 1 is supported.
"""

import wave
from pathlib import Path

import soundfile

FIXTURE_DIRECTORY = Path(__file__).parent / "compatibility" / "version_1"
ROOT_PLACEHOLDER = "/FIXTURE_ROOT"  # replaces the directory in which the fixtures were made, wherever they name it
TRAINING_OVERRIDES = [
    "network={channels: [8, 8], sizes: [3, 3], dilations: [1, 2], embedding_size: 4}",
    "features.bands=20",
    "data={validation_speakers: 0, validation_share: 0.34}",
    "augmentation={speeds: [1.0], reverberation: 0, noise: 0, channel: 0}",
    "backend.crops_a_class=4",
    "batch_size=6",
    "crop_seconds=0.2",
    "precision=float32",
    "log_every=1",
]
EVALUATION_OVERRIDES = ["protocol.attackers={pretrained: [xvector], trained: []}", "protocol.precision=float32"]
# Each speaker is the same synthetic clip, played at another sample rate.
SAMPLE_RATES = {"ann": 20000, "bob": 12500, "eve": 18000, "tom": 14000}


def write_utterance(path, sample_rate, index, sample_count=4800):
    """Writes `sample_count` samples of the synthetic clip, from an offset that grows with `index`, as a WAV file."""
    samples, _ = soundfile.read(FIXTURE_DIRECTORY / "speech.flac", dtype="int16")
    start = 6000 + 4000 * index
    path.parent.mkdir(parents=True, exist_ok=True)
    with wave.open(str(path), "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(sample_rate)
        file.writeframes(samples[start : start + sample_count].astype("<i2").tobytes())


def write_speaker_directories(directory):
    """Writes `<speaker>/<index>.wav`, for three speakers with three utterances each."""
    for speaker in ("ann", "bob", "eve"):
        for index in range(3):
            write_utterance(directory / speaker / f"{index}.wav", SAMPLE_RATES[speaker], index)


def write_kaldi_directory(directory, speakers=("ann", "bob"), indices=(0, 1), sample_count=4800):
    """Writes a Kaldi directory, and returns each utterance's speaker by its id."""
    speakers_by_id = {}
    for speaker in speakers:
        for index in indices:
            write_utterance(directory / "wav" / f"{speaker}-{index}.wav", SAMPLE_RATES[speaker], index, sample_count)
            speakers_by_id[f"{speaker}-{index}"] = speaker
    _write_lines(directory / "wav.scp", [f"{name} {directory}/wav/{name}.wav" for name in speakers_by_id])
    _write_lines(directory / "utt2spk", [f"{name} {speaker}" for name, speaker in speakers_by_id.items()])
    _write_lines(directory / "text", [f"{name} nobody recorded this" for name in speakers_by_id])
    return speakers_by_id


def write_evaluation_data(directory):
    """Writes the enrolment and trial sets of `libri_dev`, and a training set, in the challenge's layout."""
    sample_count = 24000
    write_kaldi_directory(directory / "libri_dev_enrolls", SAMPLE_RATES, [0], sample_count)
    write_kaldi_directory(directory / "train", ["ann", "bob", "eve"], [3, 4, 5], sample_count)
    for name in ("wav.scp", "utt2spk", "text"):  # the training speakers must differ from the evaluated ones
        path = directory / "train" / name
        lines = [f"train_{line}" for line in path.read_text().splitlines()]
        _write_lines(path, [line.replace(" ", " train_") if name == "utt2spk" else line for line in lines])
    for sex, speakers in (("f", ["ann", "eve"]), ("m", ["bob", "tom"])):
        trial_directory = directory / f"libri_dev_trials_{sex}"
        trials = []
        for name, speaker in write_kaldi_directory(trial_directory, speakers, [1, 2], sample_count).items():
            for enrolled_speaker in speakers:
                trials.append(f"{enrolled_speaker} {name} {'target' if enrolled_speaker == speaker else 'nontarget'}")
        _write_lines(trial_directory / "trials", trials)


def _write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
