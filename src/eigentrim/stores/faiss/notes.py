"""Notes in a folder: files outside the manifest, so that they need not wait for its writer."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from eigentrim.disk import replace_text
from eigentrim.errors import CheckFailed, StoreError
from eigentrim.transform.record import MAX_BYTES

_ABANDONED_SECONDS = 600


class FolderNotes:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.json"

    def read(self, name: str) -> str | None:
        try:
            with self._path(name).open(encoding="utf-8", errors="replace") as file:
                return file.read(MAX_BYTES)
        except FileNotFoundError:
            return None

    def stamp(self, name: str) -> object:
        """It changes whenever the note does."""
        with suppress(OSError):
            found = os.stat(f"{self._folder}/{name}.json")  # noqa: PTH116 (a Path takes longer)
            return found.st_ino, found.st_mtime_ns, found.st_size
        return None

    def write(self, name: str, text: str) -> None:
        for draft in self._folder.glob(f"{name}.json.*.tmp"):
            with suppress(OSError):
                if draft.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    draft.unlink()
        try:
            replace_text(self._path(name), text)
        except OSError as error:
            raise StoreError(f"cannot write to {self._folder}: {error}") from error

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            with FileLock(self._folder / "revision.lock", timeout=10):
                yield
        except Timeout:
            raise CheckFailed(f"another run is retuning {self._folder}; wait for it") from None
