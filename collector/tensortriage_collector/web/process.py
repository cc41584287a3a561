"""Sets up the serving process itself."""

import gc
import sys


def prepare_process(open_files: int) -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < open_files:  # macOS allows 256 at first
            resource.setrlimit(resource.RLIMIT_NOFILE, (open_files if hard < 0 else min(open_files, hard), hard))
    # One event is a thousand short-lived containers. At the default of 700, collecting took a tenth of the CPU time.
    gc.set_threshold(20_000)
