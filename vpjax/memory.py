"""Tunes the C allocator, for programs that own their process."""

import ctypes
import platform

# Parameters of `mallopt`, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8


def reuse_freed_blocks() -> None:
    """Makes glibc keep freed memory for reuse. Call it before JAX starts its threads. Without glibc, it does nothing.

    On a CPU, XLA allocates its scratch memory anew for each call. glibc returns such large blocks to the kernel, and
    faulting their pages in again takes a third of a training step.

    `vpjax anonymize` doesn't call this: its blocks vary in size, so the heap grows over a long recording.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)  # never shrink the heap
    libc.mallopt(_M_MMAP_MAX, 0)  # allocate large blocks on the heap too
    libc.mallopt(_M_ARENA_MAX, 1)  # one heap for all threads
