"""Getting a write to every collection that must have it, before it is acknowledged."""

import time
from collections.abc import Callable

from eigentrim.stores.qdrant import claims, switch
from eigentrim.stores.qdrant.failures import NotFound, StaleLayout, kind_of
from eigentrim.stores.qdrant.layout import Layout
from eigentrim.translation import writes
from eigentrim.translation.filters import filters_on_vectors, with_vectors_renamed
from eigentrim.translation.mirroring import MirroredWrite
from eigentrim.translation.noting import Noting
from eigentrim.translation.operations import OPERATIONS
from eigentrim.translation.routes import Route, Routes, View
from eigentrim.translation.upstream import Reply, Request, Upstream


class Delivery:
    def __init__(
        self, upstream: Upstream, routes: Routes, mirror_failed: Callable[[], None]
    ) -> None:
        self._upstream, self._routes, self._mirror_failed = upstream, routes, mirror_failed
        self._claimed: set[tuple[str, bool, str, str | None]] = set()
        self.noting = Noting(upstream)

    def write(self, request: Request, view: View) -> Reply:
        """Operators wait for the writers' lag after they change an alias. So a write that ends
        later than that after its look at the aliases must look again, and go where it has not."""
        reply, route, reached = self._once(request, view)
        while time.monotonic() - view.seen > switch.WRITER_LAG:
            before, route = route, view.route(request.collection)
            needed = {route.collection, route.source, *self.targets(route, view)}
            if route == before or needed <= reached:
                break
            if not (route.mirrors or any(map(view.layout, needed | reached))):
                break  # the alias moved for reasons of the application's own
            reply, route, reached = self._once(request, view)
        return reply

    def targets(self, route: Route, view: View) -> dict[str, Layout]:
        """Those that mirror the route's source. One that has been deleted is passed over."""
        found = {}
        for name in route.mirrors:
            try:
                self._routes.layout(name)  # a key that may not see it must not write past it
            except Exception as error:
                if kind_of(error) is not NotFound:
                    raise
                continue
            if layout := view.layout(name):
                found[name] = layout
        return found

    def claim(self, route: Route, layout: Layout) -> None:
        name = route.collection
        if (claim := (name, route.aliased, layout.stored, layout.mirrored)) in self._claimed:
            return
        if (info := self._upstream.compressed(name)) is not None:
            claims.require_no_hidden_mirror(self._upstream, name, info)
            if not route.aliased:
                claims.claim(self._upstream, name, info)
            self._claimed.add(claim)

    def forget(self) -> None:
        self._claimed = set()

    def _once(self, request: Request, view: View) -> tuple[Reply, Route, set[str]]:
        dialect, name, body = request.dialect, request.collection, request.body
        operation, route = OPERATIONS[request.operation], view.route(name)
        if targets := self.targets(route, view):
            root = view.layout(route.source)
            write = MirroredWrite(request, route, root, targets, self._upstream)
            if root is not None:
                aliased = route.aliased and route.collection == route.source
                self.claim(route._replace(collection=route.source, aliased=aliased), root)
            reply = write.send(self._mirror_failed)
            for collection, written in write.written.items():
                self.noting.add(collection, written)
            return reply, route, set(write.reached)
        layout, filtered = view.layout(route.collection), filters_on_vectors(dialect, body)
        # An unawaited write under a stale name is dropped in silence. Where the server defers
        # points, awaiting one means waiting for an index, so there it is pinned instead.
        deferred = bool(layout and layout.defers and operation.carries and not request.awaited)
        if pinned := operation.pinned or filtered or deferred:
            route = view.pinned(name)
            if self.targets(route, view):
                return self._once(request, view)
            layout = view.layout(route.collection, fresh=filtered or route.hidden)
        written = []
        if layout is not None:
            body = with_vectors_renamed(dialect, body, layout.renamed) if filtered else body
            body = writes.compressed(dialect, operation.carries, body, layout, written)
            self.claim(route, layout)
        careful = bool(operation.carries and (not layout.defers if layout else route.hidden))
        reply = request.send(route.collection if pinned else name, body, request.awaited or careful)
        if pinned and route.hidden and view.is_outdated():  # it could not be pinned after all
            raise StaleLayout(f"the alias {name!r} moved during this write; send it again")
        self.noting.add(route.collection, written)
        return reply, route, {route.collection}
