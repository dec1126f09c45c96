"""`CompressedCollection`: the front door to everything that can be done with one."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack

import numpy as np

from eigentrim.arrays import as_floats
from eigentrim.errors import InputError, StoreError
from eigentrim.ids import PointId, as_ids, require_distinct
from eigentrim.labels import LabeledQueries
from eigentrim.migration import measuring, switching, verifying
from eigentrim.migration.options import MigrateOptions, SourceOptions, job_for
from eigentrim.migration.pair import Work, executor_for, require_fits, work_on
from eigentrim.migration.sync import sync
from eigentrim.progress import silent
from eigentrim.scores import is_native
from eigentrim.stores.batch import Batch, ShardKey
from eigentrim.stores.binding import bound
from eigentrim.stores.locations import Reading, open_destination, with_grpc_port
from eigentrim.stores.protocols.copying import Destination, Target
from eigentrim.stores.protocols.searching import InFolder, Neighbours
from eigentrim.stores.protocols.sources import Source
from eigentrim.stores.reopening import reopen_source
from eigentrim.stores.upserts import upsert
from eigentrim.transform import Transform

if TYPE_CHECKING:
    from eigentrim.evaluation.quality import Evaluation
    from eigentrim.migration.preview import Preview
    from eigentrim.upkeep.drift import Drift
    from eigentrim.upkeep.retuning import Retuning


class CompressedCollection:
    """A compressed collection in FAISS or Qdrant, which takes vectors at their original size.

    A source is a path, an array, a FAISS index, a Qdrant location or `(client, name)`. A target
    is `faiss:DIR`, a Qdrant location or `(client, name)`.
    """

    def __init__(self, destination: Destination, target: Target) -> None:
        self._destination, self._target = destination, target
        self._folder = target if isinstance(target, InFolder) else None
        self.pass_seconds = 0.0
        """After `migrate`: how long one pass over both sides took. A cut-over makes three."""

    @classmethod
    def migrate(
        cls, source: Any, target: Any, *, reconcile: bool = True, **options: Unpack[MigrateOptions]
    ) -> Self:
        """Compress `source` into `target`, or continue the same migration where it stopped.

        Give one of `k`, `bytes`, `keep` and `transform`. `reconcile=False` leaves catching up
        with concurrent writes to a later `migrate` or to `cutover`.
        """
        from eigentrim.migration.migrating import migrate

        with job_for(source, target, options) as job:
            made, seconds = migrate(job, reconcile)
        collection = cls(job.destination, made)
        collection.pass_seconds = seconds
        return collection

    @staticmethod
    def dry_run(source: Any, target: Any, **options: Unpack[MigrateOptions]) -> Preview:
        """Fit, and say what `migrate` would create, without writing anything."""
        from eigentrim.migration.preview import preview

        with job_for(source, target, options) as job, closing(job.destination):
            return preview(job)

    @classmethod
    def open(cls, target: Any, *, grpc_port: int | None = None) -> Self:
        destination = open_destination(with_grpc_port(target, grpc_port))
        try:
            return cls(destination, _opened(destination, follow=True))
        except BaseException:
            destination.close()
            raise

    @property
    def transform(self) -> Transform:
        return self._target.transform

    def search(
        self,
        vector: Any,
        limit: int = 10,
        *,
        filter: Any = None,
        scores: Literal["original", "native"] = "original",
    ) -> Any:
        """The nearest points as `[Hit(id, score, payload)]`; for a matrix, a list of those.

        Scores are on the source's scale, unless `scores="native"`. `filter` is a Qdrant filter.
        """
        found, one = self._ask("search", vector, limit, filter, scores)
        return found[0] if one else found

    def search_arrays(
        self,
        vector: Any,
        limit: int = 10,
        *,
        filter: Any = None,
        scores: Literal["original", "native"] = "original",
    ) -> Neighbours:
        """What `search` finds, as `(ids, scores)`; for a matrix, each has a row a query."""
        found, one = self._ask("nearest", vector, limit, filter, scores)
        return Neighbours(found.ids[0], found.scores[0]) if one else found

    def _ask(self, how: str, vector: Any, limit: int, where: Any, scores: str) -> tuple[Any, bool]:
        if not isinstance(limit, int | np.integer) or limit < 1:
            raise InputError(f"the limit must be a whole number, at least 1, not {limit!r}")
        queries, target = as_floats(vector, "queries"), self._finished()
        one = queries.ndim == 1
        arguments = (queries[None] if one else queries, int(limit), where, is_native(scores))
        try:
            return getattr(target, how)(*arguments), one
        except StoreError, ValueError:
            if not self._followed_alias():
                raise
            return getattr(self._target, how)(*arguments), one

    def ids(self, filter: Any = None) -> list[PointId]:
        """The ids of all points, or of those that pass a Qdrant filter."""
        return self._current().matching(filter)

    def labels(self) -> dict[int, PointId]:
        """The id behind each label that plain FAISS finds in `info()["index_file"]`."""
        return self._in_folder("labels").labels()

    def upsert(
        self,
        ids: Iterable[Any],
        vectors: Any,
        payloads: Sequence[dict[str, Any] | None] | None = None,
        *,
        shard_key: ShardKey = None,
    ) -> None:
        """Add or replace points. Without `payloads`, points that exist keep the ones they have."""
        upsert(self._current(), ids, vectors, payloads, shard_key)

    def set_payloads(
        self, ids: Iterable[Any], payloads: Sequence[dict[str, Any]], *, keep_vectors: bool = True
    ) -> None:
        """Replace payloads in a FAISS collection. A new id becomes a point with no vector."""
        listed = as_ids(ids)
        if len(listed) != len(payloads) or not all(isinstance(p, dict) for p in payloads):
            raise InputError(f"each of the {len(listed):,} ids needs one dict as its payload")
        require_distinct(listed, "set_payloads")
        if listed:
            self._in_folder("set_payloads").set_payloads(listed, payloads, keep_vectors)

    def delete(self, ids: Iterable[Any], *, shard_key: ShardKey = None) -> None:
        """Ids that are not there are ignored."""
        if listed := as_ids(ids):
            self._current().claim()
            self._target.erase(listed, shard_key)

    def retrieve(self, ids: Iterable[Any], *, vectors: bool = False) -> Batch:
        """The points that exist: `.ids`, `.payloads` and, if asked, stand-ins as `.vectors`."""
        return self._current().retrieve(as_ids(ids), None, vectors)

    def save(self) -> None:
        """Make a FAISS collection's changes durable. Qdrant's already are."""
        self._target.save()

    def acquire(self) -> None:
        """Become a FAISS folder's writer now, so that what is read next cannot go out of date."""
        if self._folder is not None:
            self._folder.acquire()

    def release(self) -> None:
        """Save, and let other writers at a FAISS folder until this one writes again."""
        if self._folder is not None:
            self._folder.release()

    def refresh(self) -> None:
        """See what others have saved in a FAISS folder. Qdrant's searches always do."""
        if self._folder is not None:
            self._folder.refresh()

    def close(self) -> None:
        """Save, and let go of files and connections. A client that was passed in stays open."""
        self._target.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return self._target.count()

    def info(self) -> dict[str, Any]:
        self._followed_alias()
        self._target.follow()
        target, transform = self._target, self.transform
        details, footprint = target.details(), target.footprint()
        return {
            **transform.describe(),
            "count": target.count(),
            "codec": target.codec.name,
            **target.codec.model_dump(exclude={"name"}, exclude_defaults=True),
            "bytes_per_vector": int(footprint.code),
            "footprint": footprint.model_dump(),
            "phase": target.state.phase,
            **details,
        }

    def evaluate(
        self, queries: Any, source: Any = None, **options: Unpack[SourceOptions]
    ) -> Evaluation:
        """Search quality, beside exact search over `source` if that is given."""
        given = queries if isinstance(queries, LabeledQueries) else LabeledQueries(queries)
        progress = options.get("progress", silent)
        self._current().follow()  # or it might judge a revision on the queries that taught it
        index, vector = self._finished(), options.get("vector")
        # A file's column may have any name, so one that is no further vector's means the first.
        part = index.server.searched_as(vector) if index.server and vector else None
        index, vector = (index, None) if part is None else (part, vector)
        if source is None:
            return measuring.evaluate(index, None, _bound(given, index, vector), progress)
        with self._work(source, options) as work:
            measuring.require_same_points(index, work.pair.source)
            asked = bound(given, work.pair.source) or given
            return measuring.evaluate(index, work.pair.source, asked, progress)

    def retune(
        self,
        queries: Any,
        source: Any = None,
        *,
        dry_run: bool = False,
        **options: Unpack[SourceOptions],
    ) -> Retuning:
        """Learn how to project queries from these, and apply it if it wins on held-out ones.

        No vector is rewritten. Queries without labels need the original vectors, as `source`.
        """
        from eigentrim.upkeep import retuning

        target, progress = self._part(options.get("vector")), options.get("progress", silent)
        asked = _bound(queries, target, options.get("vector"))
        retuning.require_retunable(target.transform, asked)
        with ExitStack() as stack:
            original = None
            if not asked.qrels:
                kept = target.server if source is None else None
                original = (
                    kept.originals() if kept else self._source(source, target, options, stack)
                )
            result = retuning.retune(target, asked, original, dry_run, progress)
        self._target.follow()
        return result

    def undo_retune(self, *, vector: str | None = None) -> int:
        """Take back the last `retune`; a second time, all of them. Gives the new revision."""
        from eigentrim.upkeep import retuning

        revision = retuning.undo(self._part(vector))
        self._target.follow()
        return revision

    def drift(self, queries: Any = None, *, vector: str | None = None) -> Drift:
        """Whether the latest documents, and these queries, still fit; if not, what the cure is."""
        from eigentrim.upkeep.drift import drift

        self._target.note_arrivals()
        target = self._part(vector)
        return drift(target, None if queries is None else _bound(queries, target, vector))

    def _part(self, vector: str | None) -> Target:
        """The target under its real name, for one of its compressed vectors."""
        if (target := self._current()).server is None:
            return target
        target = _opened(self._destination, follow=False)
        if target.server is None or vector is None:
            return target
        if (part := target.server.searched_as(vector)) is None:
            raise InputError(f"{self._destination.name} has no compressed vector {vector!r}")
        return part

    def verify(
        self,
        source: Any,
        *,
        queries: Any = None,
        keep: float | None = None,
        **options: Unpack[SourceOptions],
    ) -> verifying.Verification:
        """Compare every id, payload, vector and setting, and measure search quality."""
        with self._work(source, options) as work:
            return verifying.verify(work, bound(queries, work.pair.source), keep)

    def cutover(
        self,
        source: Any,
        alias: str,
        *,
        queries: Any = None,
        keep: float | None = None,
        replaces: str | None = None,
        carry_over: bool = False,
        **options: Unpack[SourceOptions],
    ) -> verifying.Verification | None:
        """Run the last pass, verify, and move `alias` here; or raise `CheckFailed` and leave it.

        After a cut-over that listed late writes, `carry_over` copies those points from the source.
        """
        with self._work(source, options) as work:
            return switching.cutover(
                work, alias, bound(queries, work.pair.source), keep, replaces, carry_over
            )

    def rollback(
        self, source: Any = None, *, force: bool = False, **options: Unpack[SourceOptions]
    ) -> str | None:
        """Move the alias back and say where to, or raise `CheckFailed` if writes would be lost."""
        with self._work(source, options) as work:
            return switching.rollback(work, force)

    def finalise(self, *, force: bool = False, **options: Unpack[SourceOptions]) -> None:
        """End mirroring, after which the source gets no more writes."""
        with self._work(None, options) as work:
            switching.finalise(work, force)

    def sync(self, source: Any, ids: Iterable[Any], *, shard_key: ShardKey = None) -> None:
        """Make these points what they are in the source now, deleting those that it lacks."""
        with self._work(source, {}) as work:
            if reason := work.pair.target.in_use():
                raise InputError(f"the target is live ({reason}); syncing would undo its writes")
            with work.pair.target.exclusive():
                sync(work.pair.source, work.pair.target, as_ids(ids), shard_key)
                work.pair.target.save()

    @contextmanager
    def _work(self, source: Any, options: SourceOptions) -> Iterator[Work]:
        target = self._target if self._target.switch is None else _opened(self._destination, False)
        if target is self._target:
            target.follow()
        with ExitStack() as stack:
            if (opened := self._source(source, target, options, stack)) is None:
                raise InputError(
                    "this needs a Qdrant target, and --source if that is on another server"
                )
            executor = executor_for(opened, options.get("ray"))
            yield work_on(opened, target, executor, options.get("progress", silent))
        self._target.state = target.state

    def _source(
        self, source: Any, target: Target, options: SourceOptions, stack: ExitStack
    ) -> Source | None:
        """The one that was given, or else the one on the target's server, if there is one."""
        opened: Source | None
        if source is not None:
            reading: dict[str, Any] = {
                **{name: options.get(name) for name in Reading.__optional_keys__},
                "vector": options.get("vector") or target.state.origin.vector or None,
                "metric": target.transform.metric,
                "into": self._destination.codecs.store,
            }
            located = with_grpc_port(source, options.get("grpc_port"))
            opened = reopen_source(located, lambda: target.state.origin, **reading)
            stack.callback(opened.close)
        else:
            opened = target.switch.source() if target.switch else None
        if opened is not None:
            require_fits(opened, target)
        return opened

    def _finished(self) -> Target:
        if self._target.state.phase == "copying":
            raise InputError("this collection's migration has not finished; run it again")
        return self._target

    def _in_folder(self, method: str) -> InFolder:
        if self._folder is None:
            raise InputError(f"{method} is for FAISS collections")
        self._finished()
        return self._folder

    def _current(self) -> Target:
        """Not every request fails by itself when an alias has moved, so these look first."""
        self._followed_alias()
        return self._finished()

    def _followed_alias(self) -> bool:
        if self._target.switch is None or not self._target.switch.moved():
            return False
        self._target = _opened(self._destination, follow=True)
        return True


def _bound(queries: Any, target: Target, vector: str | None) -> LabeledQueries:
    if isinstance(queries, LabeledQueries) and queries.recording and vector:
        return LabeledQueries.from_recording(queries.recording, vector)
    return bound(queries, target) or LabeledQueries(queries)


def _opened(destination: Destination, follow: bool) -> Target:
    if (target := destination.open(follow)) is None:
        raise InputError(f"there is no compressed collection at {destination.name}")
    return target
