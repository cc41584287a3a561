"""Room kept beside a SQLite file, so that on a full disk the server still starts, and a maintainer can still delete.

Even reading needs a little room, for the index of the write-ahead log. The file is absent until a server has made it,
and empty while its room is spent.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

MAX_BYTES = 32 * 2**20
DISK_SHARE = 8  # on a very small disk, it is an eighth


class Reserve:
    def __init__(self, database: Path) -> None:
        self._path = database.with_name(f"{database.name}-reserve")

    @property
    def is_spent(self) -> bool:
        try:
            return not self._path.stat().st_size
        except OSError:
            return False

    @property
    def free_bytes(self) -> int:
        return shutil.disk_usage(self._path.parent).free

    def keep(self) -> None:
        """Set the room aside, if the disk can spare it."""
        with suppress(OSError):
            size = self._size()
            if (self.is_spent or not self._path.exists()) and self.free_bytes >= size * 3 // 2:
                draft = Path(f"{self._path}-draft")
                try:
                    with draft.open("wb") as file:
                        block = os.urandom(2**16)  # zeros take no room on a disk that compresses
                        file.writelines(block for _ in range(size // len(block)))
                    os.replace(draft, self._path)
                finally:
                    draft.unlink(missing_ok=True)

    def spend_if_needed(self) -> None:
        with suppress(OSError):
            if self.free_bytes < self._size() // 2:
                os.truncate(self._path, 0)

    def _size(self) -> int:
        return min(MAX_BYTES, shutil.disk_usage(self._path.parent).total // DISK_SHARE)
