"""Measures the EER of speaker models on original speech, with cosine and PLDA scoring.

python evaluate/experiments/speaker_models.py --data=data/dev --models=xvector,ecapa,pooled_wav2vec2
"""

import time
from pathlib import Path

import numpy as np
from absl import app, flags

import vpjax
from vpjax.data import kaldi
from vpjax.metrics.privacy import compute_equal_error_rate

_DATA = flags.DEFINE_string("data", None, "The prefix of DATA_enrolls and DATA_trials_*.", required=True)
_MODELS = flags.DEFINE_list("models", ["xvector", "ecapa", "pooled_wav2vec2"], "Names or paths.")


def measure_eers(model_name: str, prefix: Path) -> dict[str, list[float]]:
    """Returns, for each back end of the model `model_name`, its EER in percent on each trial list of `prefix`."""
    model = vpjax.SpeakerModel(model_name)
    enrolment_utterances = kaldi.read_directory(Path(f"{prefix}_enrolls")).utterances
    enrolment_embeddings = model.embed(utterance.audio for utterance in enrolment_utterances)
    enrolment_labels = np.array([utterance.speaker for utterance in enrolment_utterances])
    speakers, utterance_counts = np.unique(enrolment_labels, return_counts=True)
    speaker_means = np.stack([enrolment_embeddings[enrolment_labels == speaker].mean(0) for speaker in speakers])
    speaker_indices = {speaker: index for index, speaker in enumerate(speakers)}

    eers: dict[str, list[float]] = {"cosine": [], "plda": []}
    for directory in sorted(prefix.parent.glob(f"{prefix.name}_trials_*")):
        corpus = kaldi.read_directory(directory)
        trial_embeddings = model.embed(utterance.audio for utterance in corpus.utterances)
        utterance_indices = {utterance.id: index for index, utterance in enumerate(corpus.utterances)}
        claimed_speakers, utterance_ids, labels = np.array([trial.split() for trial in corpus.lists["trials"]]).T
        rows = [speaker_indices[speaker] for speaker in claimed_speakers]
        columns = [utterance_indices[utterance_id] for utterance_id in utterance_ids]
        is_target = labels == "target"
        score_matrices = {
            "cosine": model.cosine(speaker_means, trial_embeddings),
            "plda": model.plda.score(speaker_means, trial_embeddings, utterance_counts),
        }
        for backend, score_matrix in score_matrices.items():
            scores = score_matrix[rows, columns]
            eers[backend].append(compute_equal_error_rate(scores[is_target], scores[~is_target]))
    return eers


def main(_: list[str]) -> None:
    """Prints the EERs and the run time of each of `--models`."""
    for model_name in _MODELS.value:
        start_time = time.perf_counter()
        for backend, eers in measure_eers(model_name, Path(_DATA.value)).items():
            list_eers = ", ".join(f"{eer:.1f}" for eer in eers)
            print(f"{model_name}, {backend}: EER {np.mean(eers):.1f}% (lists: {list_eers})")
        print(f"{model_name}: {time.perf_counter() - start_time:.0f} s")


if __name__ == "__main__":
    app.run(main)
