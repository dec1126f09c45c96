"""Opening a file: what kind it is, gzipped or not, and its text."""

import gzip
import io
import logging
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, cast

from eigentrim.errors import InputError

MAX_HELD_BYTES = 4 << 30
_PIECE = 16 << 20
_KINDS = {
    "npy": rb"\x93NUMPY",
    "parquet": rb"PAR1[^\t\n\r -~]",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "zip": rb"PK\x03\x04",
    "compressed (not gzip)": rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd",
    "HDF5": rb"\x89HDF",
    "pickle": rb"\x80[\x02-\x05]",
    "SQLite": rb"SQLite format 3\0",
    "Arrow": rb"ARROW1\0|\xff{4}",
    # Four letters for the kind of index, then its dimension as an int32.
    "faiss": rb"I[\w*]{3}..\0\0",
}

note = logging.getLogger("eigentrim.readers").info
"""Says what was read as what, wherever there was a choice."""


def existing(path: str | Path) -> Path:
    found = Path(path).expanduser()
    if not found.exists():
        raise InputError(f"{path}: no such file")
    return found


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(3) == b"\x1f\x8b\x08"


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    if not path.is_file():
        raise InputError(f"{path}: {'expected a file' if path.exists() else 'no such file'}")
    try:
        with gzip.open(path) if is_gzipped(path) else path.open("rb") as file:
            yield cast(IO[bytes], file)
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or cut short ({error})") from error


def kind_of(path: Path) -> str:
    """A binary format, by the first bytes; otherwise "text"."""
    with opened(path) as file:
        start = file.read(16)
        kind = next((k for k, magic in _KINDS.items() if re.match(magic, start, re.S)), "text")
        if kind != "zip":
            return kind
        names = zipfile.ZipFile(file).namelist()
    if any(name.startswith("xl/") or name == "content.xml" for name in names):
        return "workbook"
    return "npz" if all(name.endswith(".npy") for name in names) else kind


def read_bytes(path: Path) -> bytes:
    with opened(path) as file:
        if path.stat().st_size <= MAX_HELD_BYTES:
            pieces = list(islice(iter(lambda: file.read(_PIECE), b""), MAX_HELD_BYTES // _PIECE))
            if not file.read(1):
                return b"".join(pieces)
    raise InputError(f"{path} is held in memory, so it may have at most {MAX_HELD_BYTES >> 30} GiB")


def read_text(path: Path) -> str:
    from bs4.dammit import UnicodeDammit

    # Latin-1 takes any bytes, so no detector that happens to be installed is ever asked.
    encodings = ["utf-8", "cp1252", "latin-1"]
    if not (data := read_bytes(path)).lstrip(b"\xef\xbb\xbf\xfe\xff"):
        return ""
    text = UnicodeDammit(data, user_encodings=encodings).unicode_markup or ""
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise InputError(f"{path}, line {line}: a NUL byte; save the file as text in UTF-8")
    return text


def lines_of(path: Path, streamed: bool = False) -> Iterator[str]:
    """A large file that is `streamed` is never held whole, and must be in UTF-8."""
    with opened(path) as file:
        if not streamed or len(file.read(_PIECE)) < _PIECE:
            yield from io.StringIO(read_text(path), newline=None)
            return
        file.seek(0)
        try:
            yield from io.TextIOWrapper(file, "utf-8-sig")
        except UnicodeDecodeError as error:
            raise InputError(f"{path}: a file this large must be saved in UTF-8") from error
