"""The arguments that commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from eigentrim.errors import InputError

if TYPE_CHECKING:
    from eigentrim.labels import LabeledQueries

_QDRANT = "http(s)://HOST:PORT/collections/NAME, qdrant:DIR#NAME"

Source = Annotated[str, Argument(help=f"{_QDRANT}, or a .npy, .parquet, .fvecs or .faiss file.")]
Target = Annotated[str, Argument(help=f"{_QDRANT} or faiss:DIR.")]
OtherSource = Annotated[str | None, Option("--source", help="The original vectors.")]
Ids = Annotated[Path | None, Option(help="A file source's ids, one a line; else row numbers.")]
Vector = Annotated[str | None, Option(help="The named vector, or Parquet column, to compress.")]
Metric = Annotated[
    str | None, Option(help="A file source's metric: cosine (default), dot, euclid.")
]
GrpcPort = Annotated[
    int | None, Option(help="6334 by default, if the REST port is 6333 or 443. 0 means REST alone.")
]
TargetGrpcPort = Annotated[int | None, Option(help="The target server's, if it differs.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster.")]

Queries = Annotated[Path | None, Option(help="Query vectors; with --embed, query texts.")]
NeededQueries = Annotated[Path, Option(help="Query vectors; with --embed, query texts.")]
QueryIds = Annotated[Path | None, Option(help="The queries' ids, one a line; else row numbers.")]
Qrels = Annotated[Path | None, Option(help="Relevance labels: TSV, TREC, CSV, JSON or Parquet.")]
Embed = Annotated[str | None, Option(metavar="MODEL", help="The model that embeds query texts.")]

Bytes = Annotated[int | None, Option("--bytes", help="The code size of one vector.")]
Keep = Annotated[
    float | None, Option(help="The share of nDCG@10 to keep; without labels, of neighbours.")
]
Floor = Annotated[
    float | None,
    Option("--keep", help="The floor: 0.95 of nDCG@10 or, without labels, 0.5 of the neighbours."),
]
Method = Annotated[
    str,
    Option(
        help="auto, spectemp, pca, whitening (these three also with +rrc), "
        "prefix, random, svd, refined, none."
    ),
]
Codec = Annotated[
    str | None,
    Option(
        help="flat, fp16, sq8, sq4, binary; in FAISS also ivfpq, opq, fastscan; "
        "in Qdrant also turbo4, turbo2, turbo1, product16, product32, product64."
    ),
]
Gamma = Annotated[float | None, Option(help="A fixed tempering: 0 is PCA, 1 is whitening.")]
Tail = Annotated[float, Option(help="The share of the spectrum that SpecTemp takes for noise.")]
Seed = Annotated[int, Option(help="For sampling, folds and training.")]
Force = Annotated[bool, Option("--force", help="Go on although source and target differ.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]


def read_queries(
    queries: Path | None, ids: Path | None, qrels: Path | None, embed: str | None
) -> "LabeledQueries | None":
    if queries is None:
        if ids or qrels or embed:
            raise InputError("--qrels, --query-ids and --embed go with --queries")
        return None
    from eigentrim.labels import LabeledQueries

    return LabeledQueries.from_files(queries, qrels, ids, embed=embed)


def both_sides(
    source: str | None, target: str, port: int | None, target_port: int | None
) -> tuple[Any, Any]:
    from eigentrim.stores.locations import paired, with_grpc_port

    return paired(source, with_grpc_port(target, target_port), port)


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
