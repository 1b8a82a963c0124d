"""A diarizer of your own. This toy suits a debate with turns of a fixed length. custom_components.yaml uses it."""

import math

import vpjax


class FixedTurnDiarizer(vpjax.Diarizer):
    """Alternates between two speakers every `turn_seconds`."""

    def __init__(self, turn_seconds: float) -> None:
        self.turn_seconds = turn_seconds

    def diarize_recording(self, recording: vpjax.Recording) -> list[vpjax.Turn]:
        """Returns the speaker turns of `recording`, in seconds."""
        with recording.open() as stream:  # Each block is float32 [samples, channels].
            seconds = sum(len(block) for block in stream.blocks) / stream.sample_rate
        return [
            vpjax.Turn(index * self.turn_seconds, (index + 1) * self.turn_seconds, speaker="AB"[index % 2])
            for index in range(math.ceil(seconds / self.turn_seconds))
        ]
