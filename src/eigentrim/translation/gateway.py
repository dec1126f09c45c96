"""The path of every request: find the layout, rewrite, send, and start over if that was stale.

A request that names the compressed vector fails by itself under a stale layout, so it goes to
the name that the caller gave. Any other that depends on the layout is *pinned*: its alias is
resolved first, and it goes to the real collection.
"""

import time

from eigentrim.errors import UntranslatableError, some
from eigentrim.stores.qdrant.failures import NotFound, Refused, kind_of
from eigentrim.stores.qdrant.layout import HEADER
from eigentrim.translation import reads, schema
from eigentrim.translation.delivery import Delivery
from eigentrim.translation.filters import filters_on_vectors, with_vectors_renamed
from eigentrim.translation.operations import OPERATIONS
from eigentrim.translation.queries import Options, QueryRewriter
from eigentrim.translation.recording import record
from eigentrim.translation.routes import Newest, Routes, View
from eigentrim.translation.upstream import Events, Reply, Request, Upstream

_ATTEMPTS = 4
_SEARCHES = ("query", "queries", "groups")


class Gateway:
    """What it remembers was read with one credential, so it serves that one alone."""

    def __init__(
        self, upstream: Upstream, options: Options, events: Events, newest: Newest | None = None
    ) -> None:
        self._upstream, self._options = upstream, options
        self.routes = Routes(upstream, events.reloaded, {} if newest is None else newest)
        self.delivery = Delivery(upstream, self.routes, events.mirror_failed)

    def handle(self, request: Request) -> Reply:
        operation, attempts = OPERATIONS[request.operation], _ATTEMPTS
        while True:
            view = View(self.routes)
            try:
                return _ROLES[operation.role](self, request, view)
            except Exception as error:
                attempts -= 1
                # Other failures, such as time-outs, must not cost the server a reload.
                suspect = operation.carries and issubclass(kind_of(error), Refused | NotFound)
                if not (suspect and attempts and view.is_outdated()):
                    raise
                if operation.carries == "batch" and not isinstance(error, ValueError):
                    raise  # its first operations may have been applied

    def forget(self) -> None:
        """For a front that has passed on a change of collections or aliases."""
        self.routes.forget()
        self.delivery.forget()

    def is_translated(self, name: str) -> bool:
        """Whether what is sent to this name may need translating before an upload has ended."""
        view = View(self.routes)
        route = view.pinned(name)
        return bool(route.hidden or route.aliased or route.mirrors or view.layout(name, fresh=True))

    def require_uncompressed(self, name: str, operation: str) -> None:
        if View(self.routes).layout(name, fresh=True):
            raise UntranslatableError(
                f"{operation} would move the vectors of {name!r} apart from their transform; "
                "recover a snapshot under a new name, or use a plain client such as .wrapped"
            )

    def _read(self, request: Request, view: View) -> Reply:
        dialect, name, body = request.dialect, request.collection, request.body
        operation, filtered = OPERATIONS[request.operation], filters_on_vectors(dialect, body)
        hidden = False
        if filtered or operation.pinned or reads.selects_by_name(dialect, body):
            route = view.pinned(name)
            name, hidden = route.collection, route.hidden
        if operation.carries in _SEARCHES:
            self.routes.follow(name)
        layout = view.layout(name, filtered or hidden) if operation.carries or filtered else None
        if filtered and layout is not None:
            body = with_vectors_renamed(dialect, body, layout.renamed)
        rewriter = QueryRewriter(
            dialect, request.collection, layout, self._options, view, self._upstream
        )
        reply = reads.READERS[operation.carries](
            body, rewriter, lambda rewritten: request.send(name, rewritten, request.awaited)
        )
        if self._options.recorder and operation.carries in _SEARCHES:
            record(self._options.recorder, dialect, request.collection, request.body)
        return reply

    def _write(self, request: Request, view: View) -> Reply:
        return self.delivery.write(request, view)

    def _change_schema(self, request: Request, view: View) -> Reply:
        """Under a mirror, the source and its targets all get the change."""
        route = view.route(request.collection, time.monotonic())
        targets = self.delivery.targets(route, view)
        names = [route.source, *targets] if targets else [request.collection]
        bodies = [
            schema.changed_for(request.dialect, request.operation, request.body, layout)
            for layout in (view.layout(name, fresh=True) for name in names)
        ]
        try:
            replies = [request.send(*to, request.awaited) for to in zip(names, bodies, strict=True)]
        finally:
            self.routes.forget()
        return replies[0]

    def _lifecycle(self, request: Request, view: View) -> Reply:
        name = request.collection
        if request.operation == "get_collection":
            reply = request.send(name, request.body, True)
            schema.show_as_original(request.dialect, reply, name)
            return reply
        if HEADER in request.dialect.keys(request.body, "metadata"):
            raise UntranslatableError(
                "a compressed collection cannot be created through the proxy or the drop-in "
                "client, which would hide its transform; give Qdrant's own URL or a plain client"
            )
        if self._remade(request, view):
            return request.success()
        try:
            return request.send(name, request.body, True)
        finally:
            self.forget()

    def _remade(self, request: Request, view: View) -> bool:
        """Deleting a compressed collection empties it, and an empty one is as good as created."""
        name, upstream = request.collection, self._upstream
        if (layout := view.layout(name, fresh=True)) is None:
            return False
        route = view.route(name, time.monotonic())
        if route.collection != name or route.hidden:
            return False  # Qdrant deletes nothing by an alias
        upstream.set_metadata(name, {})  # which fails, as the call would, for a key that may not
        if request.operation != "delete_collection":
            schema.require_same_shape(request.dialect, request.body, layout, name)
        if request.operation == "create_collection":
            return upstream.is_empty(name)
        if route.mirrors:
            raise UntranslatableError(
                f"{name!r} mirrors {some({route.source, *route.mirrors} - {name})}, so emptying it "
                "would empty that too; to give the migration up, finalise it and delete it with a "
                "plain client"
            )
        self.delivery.claim(route, layout)
        for key in upstream.shard_keys(name) if layout.custom_shards else [None]:
            upstream.empty(name, key)
        return True


_ROLES = {
    "read": Gateway._read,
    "write": Gateway._write,
    "schema": Gateway._change_schema,
    "lifecycle": Gateway._lifecycle,
}
