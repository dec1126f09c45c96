"""A file that only grows. Its first `size` bytes count, and a crash may leave others after them."""

import hashlib
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

from eigentrim.errors import InputError

_BLOCK = 1 << 18


class Log:
    def __init__(self, file: IO[bytes], path: Path | None) -> None:
        self.file, self.path, self.size = file, path, 0
        self.view: bytes | mmap.mmap = b""
        self._hash = hashlib.sha256()
        self._closer = weakref.finalize(self, _close, file)

    @classmethod
    def new(cls, path: Path | None) -> Self:
        """Without a path, a temporary file."""
        return cls(tempfile.TemporaryFile() if path is None else path.open("x+b"), path)

    def check(self, size: int | None, sha256: str) -> None:
        """Take up what the file holds, or refuse it."""
        wanted = os.fstat(self.file.fileno()).st_size if size is None else size
        while block := self.file.read(min(_BLOCK, wanted - self.size)):
            self._count(block)
        if self.sha256 != sha256:
            raise InputError(
                f"{self.path} is damaged: its checksum does not match; restore a backup"
            )
        self._map()

    @property
    def sha256(self) -> str:
        return self._hash.hexdigest()

    def append(self, pieces: Iterable[bytes | memoryview]) -> None:
        if self.path and not self.file.writable():
            self._closer()
            self.file = self.path.open("r+b")
            self._closer = weakref.finalize(self, _close, self.file)
        self.file.seek(self.size)
        for piece in pieces:
            self.write(piece)
        self.file.flush()
        self._map()

    def write(self, piece: bytes | memoryview) -> int:
        """For a writer that streams into a new file, and ends with `sync`."""
        self._count(piece)
        return self.file.write(piece)

    def sync(self) -> None:
        if self.file.writable():
            self.file.flush()
            os.fsync(self.file.fileno())

    def close(self) -> None:
        self.view = b""
        self._closer()

    def _count(self, piece: bytes | memoryview) -> None:
        self._hash.update(piece)
        self.size += len(piece)

    def _map(self) -> None:
        if self.size:
            self.view = mmap.mmap(self.file.fileno(), self.size, access=mmap.ACCESS_READ)


def own(path: Path | None) -> bool:
    """Whether a file may be changed in place: a link may lead to a backup's, or a cache's."""
    if path is None or path.is_symlink():
        return False
    return path.stat().st_nlink == 1 and os.access(path, os.W_OK)


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # what a full disk left in the buffer was never saved
        file.close()
