"""Files that cannot be read in place are unpacked once, into temporary files with no name."""

import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from eigentrim.errors import StoreError


@contextmanager
def scratch_file(owner: object) -> Iterator[IO[bytes]]:
    """To be filled inside the block. It lasts as long as its `owner`."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    weakref.finalize(owner, file.close)
    try:
        yield file
        file.flush()
    except OSError as error:
        if not shutil.disk_usage(folder := tempfile.gettempdir()).free >> 20:
            raise StoreError(f"{folder} is full; set TMPDIR to a folder with room") from error
        raise


def copied(source: IO[bytes], owner: object) -> IO[bytes]:
    with scratch_file(owner) as file:
        shutil.copyfileobj(source, file, 1 << 20)
    return file


def stamp_of(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


@lru_cache(4)
def reopened(kind: Any, stamp: object, *arguments: Any) -> Any:
    """For `__reduce__`: a worker unpacks a file once, not once for each of its tasks."""
    return kind(*arguments)
