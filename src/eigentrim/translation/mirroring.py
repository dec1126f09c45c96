"""A write during a mirror, which goes to the source and to each target.

A writer only ever sends its own write, and never a state that it has read. So each collection
is right by itself, however late a request comes and wherever a writer dies. The one that the
application reads is written first.
"""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from eigentrim.errors import StoreError
from eigentrim.ids import PointId
from eigentrim.stores.qdrant.differences import differences
from eigentrim.stores.qdrant.failures import NotFound, Refused, Transient, kind_of
from eigentrim.stores.qdrant.layout import Layout
from eigentrim.stores.qdrant.point import Point, as_batch
from eigentrim.translation import writes
from eigentrim.translation.dialect import Node
from eigentrim.translation.filters import with_vectors_renamed
from eigentrim.translation.noting import Written
from eigentrim.translation.operations import OPERATIONS
from eigentrim.translation.originals import Kept, as_originals, original_vectors
from eigentrim.translation.routes import Route
from eigentrim.translation.upstream import Reply, Request, Upstream

_ROUNDS = 16
_FRUITLESS = 2
_FIRST_PAUSE = 0.005
_LONGEST_PAUSE = 1.0
_CHECKED_AT_ONCE = 256


class _Side(NamedTuple):
    collection: str
    via: str
    layout: Layout | None
    body: Node


class MirroredWrite:
    def __init__(
        self,
        request: Request,
        route: Route,
        root: Layout | None,
        targets: dict[str, Layout],
        upstream: Upstream,
    ) -> None:
        """Everything that could refuse the write does so here, before any side has it.

        `root` is the source's layout, if it is compressed itself.
        """
        self._request, self._upstream = request, upstream
        dialect, carries, body = (
            request.dialect,
            OPERATIONS[request.operation].carries,
            request.body,
        )
        layouts = {route.source: root, **targets} if root else targets
        for target, one in ((name, one) for name, layout in layouts.items() for one in layout.all):
            kept = Kept(route.source, root and root.of(one.vector))
            originals = partial(original_vectors, upstream, kept, target, one)
            rewriter = writes.VectorRewriter(dialect, one.vector, originals, [one.vector])
            body = rewriter.rewrite(carries, body)
        sides = [] if root else [_Side(route.source, route.source, None, body)]
        self.written: dict[str, Written] = {name: [] for name in layouts}
        for name, layout in layouts.items():
            renamed = with_vectors_renamed(dialect, body, layout.renamed)
            stored = writes.compressed(dialect, carries, renamed, layout, self.written[name])
            sides.append(_Side(name, route.mirrors.get(name, name), layout, stored))
        self._source = sides[0]
        self._sides = sorted(sides, key=lambda side: side.collection != route.collection)
        self._awaited = request.awaited or not any(one.defers for one in layouts.values())
        self.reached = [side.collection for side in sides]

    def send(self, failed: Callable[[], None]) -> Reply:
        """The first side's reply. `failed` is told when another side could not be written."""
        (first, *others), started = self._sides, time.monotonic()
        try:
            reply = self._to(first)
        except Exception as error:
            kind, batch = kind_of(error), self._request.operation == "batch_update_points"
            if kind in (NotFound, Transient) or (batch and kind is Refused):  # applied in part
                for side in others:
                    with suppress(Exception):
                        self._to(side)
            raise
        try:
            whole = [self._followed(side) for side in others]
        except Exception:
            failed()
            raise
        if all(whole) and self._awaited:
            with suppress(Exception):  # the write stands on every side, whatever happens here
                self._converge(time.monotonic() - started)
        return reply

    def _to(self, side: _Side) -> Reply:
        try:
            return self._request.send(side.via, side.body, self._awaited)
        except Exception as error:
            if kind_of(error) is NotFound and side.via != side.collection:
                self._require_not_fenced(side)
            raise

    def _followed(self, side: _Side) -> bool:
        """False if the side lacks a point, as it does until it is copied; or is gone."""
        try:
            self._to(side)
        except Exception as error:
            if kind_of(error) is not NotFound:
                raise
            return False
        return True

    def _require_not_fenced(self, side: _Side) -> None:
        """Sending it again could put it after writes that were acknowledged long after it began."""
        if self._upstream.exists(side.via):
            return
        name = self._request.collection
        if self._upstream.aliases().get(name, name) == side.collection:
            raise StoreError(
                f"the mirror of {side.collection!r} was finalised while this write was under way, "
                "so it was not applied; send it again if it is still wanted"
            )

    def _converge(self, took: float) -> None:
        """Two writes to one point may reach the sides in opposite orders. The later to finish
        sees that, and repeats itself. A difference that this does not change is not its own."""
        if not (ids := writes.named_ids(self._request.dialect, self._request.body)):
            return
        before, repeated_on = None, list[list[Point]]()
        for _ in range(_ROUNDS):
            if not (seen := self._differing(ids)) or repeated_on.count(seen) == _FRUITLESS:
                return
            if seen == before:
                before = None
                repeated_on.append(seen)
                for side in self._sides:
                    self._to(side)
            else:  # after a pause shorter than a write, two writers' repeats would cross again
                before, pause = seen, max(took, _FIRST_PAUSE) * 2 ** len(repeated_on)
                self._upstream.sleep(min(pause, _LONGEST_PAUSE) * (0.5 + random.random()))

    def _differing(self, ids: list[PointId]) -> list[Point]:
        """Every side's copies of the points on which they differ."""
        found: list[Point] = []
        for at in range(0, len(ids), _CHECKED_AT_ONCE):
            some = ids[at : at + _CHECKED_AT_ONCE]
            originals, root = (
                self._upstream.points(self._source.collection, some),
                self._source.layout,
            )
            if root is not None:
                originals = as_originals(originals, root)
            for side in self._sides:
                if (layout := side.layout) is not None and side is not self._source:
                    held = self._upstream.points(side.collection, some)
                    batch = as_batch(
                        _copied(originals), layout.vector, layout.transform.input_dim, None
                    )
                    batch = replace(batch, rounded=root is not None)
                    wrong = differences(batch, batch.ids, _copied(held), layout, layout.configured)
                    differing = {difference.id for difference in wrong}
                    found += [point for point in (*originals, *held) if point.id in differing]
        return found


def _copied(points: list[Point]) -> list[Point]:
    """Comparing takes the vectors out of the points."""
    return [point._replace(vectors=dict(point.vectors)) for point in points]
