"""Sets up the serving process itself."""

import ctypes
import gc
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def prepare_process(open_files: int) -> None:
    """Call this before any thread starts."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        # glibc keeps what a thread frees for that thread, so each would come to hold the largest body that it met.
        mallopt(_M_ARENA_MAX, 1)
        # Keep the memory that one page needs for the next, and give back what a large body took.
        mallopt(_M_MMAP_THRESHOLD, 8 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < open_files:  # macOS allows 256 at first
            resource.setrlimit(resource.RLIMIT_NOFILE, (open_files if hard < 0 else min(open_files, hard), hard))
    # One event is a thousand short-lived containers. At the default of 700, collecting took a tenth of the CPU time.
    gc.set_threshold(20_000)
