"""Formats speaker turns as an RTTM file."""

from collections.abc import Iterable

from vpjax.data.rttm import Turn, normalize_recording_name


def format_rttm(recording_name: str, turns: Iterable[Turn]) -> bytes:
    """Returns a `SPEAKER` line for each of the `turns` of the recording `recording_name`."""
    name = normalize_recording_name(recording_name) or "_"
    lines = [
        f"SPEAKER {name} {turn.channel + 1} {turn.start:.3f} {turn.end - turn.start:.3f} <NA> <NA> "
        f"{normalize_recording_name(turn.speaker)} <NA> <NA>\n"
        for turn in turns
    ]
    return "".join(lines).encode(errors="replace")
