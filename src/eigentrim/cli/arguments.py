"""The single arguments that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from eigentrim.errors import InputError

_QDRANT = "http(s)://HOST:PORT/collections/NAME, qdrant:DIR#NAME"

Source = Annotated[
    str,
    Argument(
        help=f"{_QDRANT}, a file or folder of vectors, a saved FAISS store, or a "
        "compressed collection to resize."
    ),
]
Target = Annotated[str, Argument(help=f"{_QDRANT} or faiss:DIR.")]
OtherSource = Annotated[str | None, Option("--source", help="The original vectors.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster.")]

Bytes = Annotated[int | None, Option("--bytes", help="The code size of one vector.")]
Keep = Annotated[
    float | None, Option(help="The share of nDCG@10 to keep; without labels, of neighbours.")
]
Floor = Annotated[
    float | None,
    Option(
        "--keep",
        help="The floor: by default 0.95 of nDCG@10 or, without labels, the agreement that the "
        "plan promised (else at least 0.5).",
    ),
]
Codec = Annotated[
    str | None,
    Option(
        help="flat, fp16, sq8, sq4, binary; in FAISS also ivfpq, opq, fastscan; "
        "in Qdrant also turbo4, turbo2, turbo1, product16, product32, product64."
    ),
]
Force = Annotated[bool, Option("--force", help="Go on although source and target differ.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def is_qdrant(location: str) -> bool:
    return location.lower().startswith(("http://", "https://", "qdrant:"))


def require_writable(path: Path, start: bytes) -> None:
    """Before long work: the folder exists, and any file in the way is an earlier output."""
    if not path.parent.is_dir():
        raise InputError(f"{path.parent}: no such folder")
    if path.is_file():
        with path.open("rb") as file:
            if start.startswith(file.read(len(start))):
                return
    if path.exists():
        raise InputError(f"{path} exists and is something else; choose another name")
