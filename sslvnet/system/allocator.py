"""Tune the C allocator for processes that churn through large arrays."""

import ctypes
import platform


def keep_freed_memory(most: int = 2**31 - 1) -> None:
    """Stop glibc returning each large tensor to the kernel, which refaults it every step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, most)
        libc.mallopt(mmap_max, 0)
