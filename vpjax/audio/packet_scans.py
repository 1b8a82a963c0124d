"""Answers the questions about a container that take a pass over all of its packets, without decoding them."""

import collections
import itertools

import av
from av.container import InputContainer

from vpjax.audio import containers
from vpjax.audio.file_view import FileView, cache_per_file
from vpjax.audio.packets import demux_packets

# Formats whose header declares one duration for all tracks, which only the longest track reaches.
_SHARED_DURATION_DEMUXERS = frozenset({"asf", "flv", "mxf"})
# These headers may count buffering or padding, and the last packet of a track may have no duration.
_SHARED_DURATION_TOLERANCE_SECONDS = 0.5


def read_shared_duration(container: InputContainer) -> float:
    """Returns the end time in seconds that `container` declares for its longest track, or 0 if it declares none."""
    is_declared = container.duration_estimation_method == "stream"
    if not is_declared or containers.get_demuxer_name(container) not in _SHARED_DURATION_DEMUXERS:
        return 0.0
    # FFmpeg adds each track's start time to the container's duration, although an ASF duration includes it.
    durations = [
        float(stream.duration * stream.time_base)
        for stream in container.streams
        if stream.duration and stream.time_base
    ]
    duration = max(durations, default=containers.get_container_duration(container))
    return max(duration - containers.get_time_origin(container), 0)


def do_all_tracks_end_early(view: FileView, shared_duration: float, audio_duration: float) -> bool:
    """Returns whether no track of `view` reaches `shared_duration`. Both durations are in seconds.

    That tells a truncated file from audio that ends before the video. The packets are read only if the decoded
    `audio_duration` falls short.
    """
    min_duration = shared_duration - _SHARED_DURATION_TOLERANCE_SECONDS
    return audio_duration < min_duration and _measure_longest_track(view) < min_duration


@cache_per_file
def has_timestamp_reset(view: FileView, stream_index: int) -> bool:
    """Returns whether a stream's timestamps go backwards, as in concatenated MPEG files. A seek is then ambiguous."""
    with _open_copy(view) as container:
        timestamps = (
            packet.pts
            for packet in demux_packets(container)
            if packet is not None and packet.stream_index == stream_index and packet.pts is not None
        )
        return any(later < earlier for earlier, later in itertools.pairwise(timestamps))


@cache_per_file
def _measure_longest_track(view: FileView) -> float:
    """Returns the time in seconds at which the last packet of any track of `view` ends."""
    end_time = 0.0
    with _open_copy(view) as container:
        last_packets: dict[int, collections.deque[av.Packet]] = collections.defaultdict(
            lambda: collections.deque(maxlen=2)
        )
        for packet in demux_packets(container):
            if packet is not None and packet.pts is not None:
                last_packets[packet.stream_index].append(packet)
        for packets in last_packets.values():
            timestamps = [packet.pts or 0 for packet in packets]
            # A packet without a stored duration is assumed to last as long as the one before it.
            duration = max(packets[-1].duration or 0, max(timestamps) - min(timestamps))
            end_time = max(end_time, (max(timestamps) + duration) * float(packets[-1].time_base or 0))
        return end_time - containers.get_time_origin(container)


def _open_copy(view: FileView) -> InputContainer:
    """Opens `view` without moving its position, which another container may depend on."""
    return containers.open_container(view.select_parts(range(view.size)))
