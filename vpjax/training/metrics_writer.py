"""Writes a run's metrics to `metrics.jsonl`, TensorBoard and a progress bar."""

import json
from pathlib import Path

import numpy as np
import tensorboardX
import tqdm
from absl import logging

from vpjax.training.samples import SynthesisSample, draw_spectrograms
from vpjax.utils import files, path_checks

METRICS_FILE = "metrics.jsonl"
TENSORBOARD_DIRECTORY = "tensorboard"
# About 8 MB of audio and images. In a bucket, an event file is uploaded whole each time it grows.
_MAX_AUDIO_SECONDS_PER_EVENT_FILE = 120
_FLUSH_SECONDS = 20


class MetricsWriter:
    """Records the training and validation metrics of one run.

    Attributes:
        last_row: The last row of `metrics.jsonl`, or `{}`.
    """

    def __init__(self, workdir: Path, resumed_step: int, last_step: int, progress: bool) -> None:
        """Opens the logs, and discards what a killed run logged after its last checkpoint.

        Args:
            workdir: The run's directory or, for a bucket, its local mirror.
            resumed_step: The step of the checkpoint that the run resumes from, or 0.
            last_step: The step at which the progress bar is complete.
            progress: Whether to show the progress bar.
        """
        self._path = workdir / METRICS_FILE
        lines = self._path.read_text().splitlines(keepends=True) if path_checks.exists(self._path) else []
        complete_lines = [line for line in lines if line.endswith("}\n")]
        kept_lines = [line for line in complete_lines if json.loads(line)["step"] <= resumed_step]
        files.write_atomically(self._path, "".join(kept_lines).encode())
        self.last_row: dict[str, float] = json.loads(kept_lines[-1]) if kept_lines else {}
        self._event_directory = workdir / TENSORBOARD_DIRECTORY
        self._summary_writer = self._open_event_file(resumed_step, purge_step=resumed_step + 1)
        self._audio_seconds_in_file = 0.0
        self._progress_bar = tqdm.tqdm(
            initial=resumed_step, total=last_step, unit=" steps", disable=not progress, mininterval=1
        )

    def advance_progress(self, loss: float) -> None:
        """Advances the progress bar by one step, and shows `loss` on it."""
        self._progress_bar.set_postfix(loss=f"{loss:.4g}", refresh=False)
        self._progress_bar.update()

    def write_metrics(self, step: int, training: dict[str, float], validation: dict[str, float]) -> None:
        """Appends one row with the `training` and `validation` metrics of `step`. `validation` may be empty."""
        prefixed_validation = {f"validation_{name}": value for name, value in validation.items()}
        self.last_row = {"step": step} | training | prefixed_validation
        with self._path.open("a") as file:
            file.write(json.dumps(self.last_row) + "\n")
        for group, metrics in (("training", training), ("validation", validation)):
            for name, value in metrics.items():
                self._summary_writer.add_scalar(f"{group}/{name}", value, step)
        if validation:
            summary = ", ".join(f"{name} {value:.4g}" for name, value in validation.items())
            logging.info("Step %d, validation: %s", step, summary)

    def write_samples(self, step: int, samples: list[SynthesisSample]) -> None:
        """Adds the audio of each of `samples` at `step` to TensorBoard, and its spectrogram above its target's."""
        for index, sample in enumerate(samples):
            if len(sample.waveform):
                waveform = np.nan_to_num(sample.waveform).clip(-1, 1)
                self._summary_writer.add_audio(f"audio/{index}", waveform, step, sample.sample_rate)
                self._audio_seconds_in_file += len(waveform) / sample.sample_rate
            if mels := [mel for mel in (sample.mel, sample.target_mel) if mel is not None and len(mel)]:
                self._summary_writer.add_image(f"spectrogram/{index}", draw_spectrograms(mels), step, dataformats="HWC")
        if self._audio_seconds_in_file > _MAX_AUDIO_SECONDS_PER_EVENT_FILE:
            self._summary_writer.close()
            self._summary_writer = self._open_event_file(step)
            self._audio_seconds_in_file = 0.0

    def close(self) -> None:
        """Closes the progress bar and flushes TensorBoard's events."""
        self._progress_bar.close()
        self._summary_writer.close()

    def _open_event_file(self, step: int, purge_step: int | None = None) -> tensorboardX.SummaryWriter:
        """Starts the file for the events after `step`. Without the suffix, files of one second would share a name."""
        return tensorboardX.SummaryWriter(
            str(self._event_directory), purge_step=purge_step, flush_secs=_FLUSH_SECONDS, filename_suffix=f".{step:09}"
        )
