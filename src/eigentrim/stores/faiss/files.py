"""Reading an index file, for sources and for our own folders.

Python opens the file: FAISS's own `fopen` fails on some names outside ASCII.
"""

import mmap
from pathlib import Path
from typing import IO, Any

import faiss
import numpy as np

from eigentrim.errors import InputError


def read_index(path: Path, mapped: bool) -> Any:
    with path.open("rb") as file:
        return index_in(file, mapped)


def index_in(file: IO[bytes], mapped: bool) -> Any:
    """A mapped index must not be changed."""
    try:
        if not mapped:
            file.seek(0)
            return faiss.read_index(faiss.PyCallbackIOReader(file.read))
        data = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
        reader = faiss.ZeroCopyIOReader(faiss.swig_ptr(data), data.size)
        index = faiss.read_index(reader, faiss.IO_FLAG_READ_ONLY)
    except (RuntimeError, MemoryError, ValueError) as error:
        raise InputError(
            f"{file.name} is not a readable FAISS index; it may be cut short, or lack its .ivfdata"
        ) from error
    index.referenced_objects = [data]
    return index
