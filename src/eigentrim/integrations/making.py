"""A collection that a framework's store makes, from writes that may each be too small to fit on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from eigentrim.arrays import as_floats
from eigentrim.collection import CompressedCollection
from eigentrim.errors import EigentrimError, InputError
from eigentrim.ids import PointId
from eigentrim.migration.options import MigrateOptions, job_for
from eigentrim.stores.batch import Batch, unpacked

ENOUGH = 1000
"""A fit on so many searches about as well as one on several times as many."""


def plain(options: dict[str, Any]) -> dict[str, Any]:
    """Those that can be written down."""
    return {name: value for name, value in options.items() if isinstance(value, str | int | float)}


def make(target: Any, ids: Sequence[PointId], vectors: Any, options: dict[str, Any]) -> bool:
    """A FAISS folder begins empty. Any other target is fitted on these points, and holds them."""
    if (path := folder_of(target)) is None:
        CompressedCollection.migrate(vectors, target, ids=ids, **options).close()
        return True
    first = as_floats(vectors[:1], "vectors")
    with job_for(first, target, cast(MigrateOptions, options)) as job:  # refuse bad options now
        request, dim, metric = job.request, job.source.dim, job.source.metric
        codec = request.codec_named(request.codec or "flat")
        job.destination.codecs.checked(codec, max(ENOUGH, len(ids)))
    if (request.k or 0) > dim:
        raise InputError(f"k is {request.k}, but the vectors have only {dim} dimensions")
    from eigentrim.stores.faiss import interim

    interim.begin(path, dim, metric, {} if request.transform else plain(options))
    return False


def compress_if_due(collection: CompressedCollection, target: Any, options: dict[str, Any]) -> None:
    """With this store's options or, if it has none, those of the store that made the folder."""
    if (path := folder_of(target)) is None:
        return
    from eigentrim.stores.faiss import interim

    fitted = options.get("transform") is not None and not options.get("codec")
    enough = 1 if fitted else ENOUGH
    if collection.transform.method != interim.METHOD or len(collection) < enough:
        return

    def build(points: Batch, kept: dict[str, Any], draft: Path) -> None:
        if chosen := options or kept:
            held, chosen = points.with_vectors(), {**chosen, "metric": collection.transform.metric}
            with CompressedCollection.migrate(
                held.vectors, f"faiss:{draft}", ids=held.ids, **chosen
            ) as made:
                payloads = [unpacked(points.payload(row)) for row in range(len(points))]
                made.set_payloads(points.ids, payloads)

    collection.release()
    try:
        interim.compress(path, enough, build)
    except EigentrimError as error:
        error.add_note("The write is saved. Compressing failed, and the next write tries again.")
        raise
    collection.refresh()


def folder_of(target: Any) -> Path | None:
    is_folder = isinstance(target, str) and target.startswith("faiss:")
    return Path(target.removeprefix("faiss:")) if is_folder else None
