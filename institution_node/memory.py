"""Setting up the allocator for work that takes and frees large buffers again and again."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def reuse_buffers() -> None:
    """glibc hands such buffers back to the kernel, and faulting them in again takes up to a third
    of the time of a training step or of reading a log."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 128 << 20)
