"""Finds the empty chunks that mark an offset or a gap in an AVI audio track.

Each lasts one tick of the track's time base and counts in its declared length, but FFmpeg's timestamps omit them.
"""

import av

from vpjax.audio.file_view import FileView, cache_per_file


def find_empty_chunks(view: FileView, stream: av.AudioStream) -> tuple[int, ...]:
    """Returns the offsets in the AVI file `view` of the empty chunks that FFmpeg omits from the track `stream`."""
    entries = stream.index_entries
    omitted_count = stream.frames - len(entries)
    if not len(entries) or omitted_count <= 0:
        return ()
    last_entry = entries[len(entries) - 1]
    if last_entry.timestamp - entries[0].timestamp != len(entries) - 1:  # a tick is not one non-empty chunk
        return ()
    return _scan_empty_chunks(view, stream.index, last_entry.pos)[:omitted_count]


@cache_per_file
def _scan_empty_chunks(view: FileView, stream_index: int, stop: int) -> tuple[int, ...]:
    header = b"%02dwb" % stream_index + bytes(4)
    # An entry of the `idx1` index can start with the same bytes, but no chunk identifier follows them.
    return tuple(
        offset
        for offset in view.find_all(header, 0)
        if offset < stop and view.read_at(offset + len(header), 4).isalnum()
    )
