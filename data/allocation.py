"""Tune the C allocator for work that makes and frees large arrays over and over."""

import ctypes
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4  # from glibc's malloc.h
LARGE = 32 * 2**20
"""Left alone, glibc learns to reuse blocks up to this size. After any `mallopt` it must be told."""


def keep_freed_memory() -> None:
    """Stop glibc from handing large blocks back, after which it pays a page fault every 4 KiB."""
    if libc := _glibc():
        libc.mallopt(M_MMAP_MAX, 0)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def return_freed_memory() -> None:
    """Hand large blocks back again, so that a notebook does not hold on to a training's memory."""
    if libc := _glibc():
        libc.mallopt(M_MMAP_MAX, 65536)
        libc.mallopt(M_MMAP_THRESHOLD, LARGE)
        libc.mallopt(M_TRIM_THRESHOLD, 2 * LARGE)
        libc.malloc_trim(0)


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
