"""Reading an index file, for sources and for our own folders."""

from pathlib import Path
from typing import Any

import faiss

from eigentrim.errors import InputError


def read_index(path: Path, mapped: bool) -> Any:
    flags = faiss.IO_FLAG_MMAP_IFC | faiss.IO_FLAG_READ_ONLY if mapped else 0
    try:
        return faiss.read_index(str(path), flags)
    except (RuntimeError, MemoryError) as error:
        raise InputError(
            f"{path} is not a readable FAISS index; it may be cut short, or lack its .ivfdata"
        ) from error
