"""The path of every call: find the layout, rewrite, send, and start over if the layout was stale.

A request that names the compressed vector fails by itself under a stale layout, so it goes to
the name that the caller gave. Any other that depends on the layout is *pinned*: the alias is
looked up first, and the request goes to the real collection.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from qdrant_client import models

from eigentrim.client import reads, schema, surface
from eigentrim.client.arguments import Arguments, as_models, filters_on_vectors, with_vector_renamed
from eigentrim.client.bridge import Awaited
from eigentrim.client.lifecycle import lifecycle
from eigentrim.client.mirroring import Mirror, Mirrors
from eigentrim.client.ordinary import Ordinary
from eigentrim.client.queries import Options, QueryRewriter
from eigentrim.client.routes import Route, Routes
from eigentrim.client.uploads import upload
from eigentrim.client.vectors import by_name, embedder
from eigentrim.client.writes import VectorRewriter, touched
from eigentrim.errors import EigentrimError, InputError, UntranslatableError
from eigentrim.stores.qdrant import claims
from eigentrim.stores.qdrant.connection import NotFound
from eigentrim.stores.qdrant.layout import MIRROR_PREFIX, Layout

T = TypeVar("T")

_WITH_VECTORS = ("upsert", "update_vectors", "delete_vectors", "batch_update_points")


class Gateway:
    def __init__(
        self,
        client: Any,
        options: Options,
        finish: Callable[[Any], Any] | None = None,
        blocking: Callable[[Callable[[], Any]], Any] = lambda work: work(),
    ) -> None:
        """`finish` gets the results of an async client's coroutines, and `blocking` runs work
        that waits on a connection of its own."""
        self._ordinary = Ordinary(client, finish, options.native)
        client = client if finish is None else Awaited(client, finish)
        self.client: Any = client
        self._options, self._blocking = options, blocking
        self.routes, self._mirrors, self._embed = Routes(client), Mirrors(client), embedder(client)
        self._claimed: set[tuple[str, str, bool]] = set()

    def call(self, method: str, arguments: Arguments) -> Any:
        if method == "query_points" and (
            layout := self.routes.layout(arguments["collection_name"])
        ):
            try:
                if reply := self._ordinary.query(layout, arguments):
                    return reply
            except Exception as error:
                self._forget_if_stale(error)
        if method in surface.READS:
            return self._retried(self._read, method, as_models(arguments))
        if method in surface.WRITES:
            return self._retried(self._write, method, as_models(arguments))
        if method in surface.UPLOADS:
            return self._upload(method, arguments)
        if method in surface.SCHEMA_CHANGES:
            return self._change_schema(method, arguments)
        if method in surface.LIFECYCLE:
            return lifecycle(self, method, arguments)
        if method in surface.UNTOUCHED:
            return getattr(self.client, method)(**arguments)
        raise UntranslatableError(f"eigentrim does not know {method}; upgrade it, or use .wrapped")

    def forget(self) -> None:
        self.routes.forget()
        self._mirrors.forget()
        self._claimed = set()

    def close(self) -> None:
        self._mirrors.close()

    def _retried(
        self, attempt: Callable[[str, Arguments], T], method: str, arguments: Arguments
    ) -> T:
        """Qdrant checks vectors before it applies a request, so a second try repeats nothing."""
        try:
            return attempt(method, arguments)
        except Exception as error:
            self._forget_if_stale(error)
            if method == "batch_update_points" and MIRROR_PREFIX not in str(error):
                raise  # its first operations may have been applied
        return attempt(method, arguments)

    def _forget_if_stale(self, error: Exception) -> None:
        """Other failures, such as time-outs, are raised: they must not cost a server a reload."""
        text, ours = str(error), isinstance(error, InputError | NotFound)
        if not (ours or "vector" in text.lower() or MIRROR_PREFIX in text):
            raise error
        self.forget()

    def _laid_out(self, arguments: Arguments, filtered: bool) -> tuple[Arguments, Layout | None]:
        """A filter on a vector's name is renamed, and is worth a fresh look at the collection."""
        if not filtered:
            return arguments, self.routes.layout(arguments["collection_name"])
        layout = self.routes.load(arguments["collection_name"])[1]
        if layout is not None:
            arguments = {k: with_vector_renamed(v, layout.renamed) for k, v in arguments.items()}
        return arguments, layout

    def _read(self, method: str, arguments: Arguments) -> Any:
        given, filtered = arguments["collection_name"], filters_on_vectors(arguments)
        if filtered or reads.selects_by_name(arguments):
            real = self.routes.route(given, fresh=True).collection
            arguments = {**arguments, "collection_name": real}
        arguments, layout = self._laid_out(arguments, filtered)
        rewriter = QueryRewriter(
            layout, self._options, self._embed, self.routes.layout, self._look_up, given
        )
        send = getattr(self.client, method)
        return reads.read(method, arguments, rewriter, lambda call: send(**call))

    def _look_up(self, location: models.LookupLocation, vector: str, point_id: Any) -> Any:
        request = {
            "ids": [point_id],
            "with_vectors": [vector],
            "shard_key_selector": location.shard_key,
        }
        found = self.call("retrieve", {"collection_name": location.collection, **request})
        if not found or vector not in by_name(found[0].vector):
            raise InputError(f"no point {point_id!r} with a vector in {location.collection!r}")
        return by_name(found[0].vector)[vector]

    def _write(self, method: str, arguments: Arguments) -> Any:
        filtered, given = filters_on_vectors(arguments), arguments["collection_name"]
        # The server drops a bad write that is not awaited, and keeps the start of a bad batch.
        unawaited = method in _WITH_VECTORS and not arguments.get("wait", True)
        pinned = filtered or unawaited or method in ("batch_update_points", "delete_vectors")
        route = self.routes.route(given, fresh=pinned)
        if route.mirrors and (mirrors := self._blocking(lambda: self._mirrors.of(route.mirrors))):
            return self._write_mirrored(method, arguments, mirrors)
        real = {**arguments, "collection_name": route.collection}
        arguments, layout = self._laid_out(real, filtered)
        if layout is not None:
            arguments = VectorRewriter.compressing(layout, self._embed).call(method, arguments)
            self._claim(route, layout)
            if unawaited:
                arguments["wait"] = True
        arguments["collection_name"] = route.collection if pinned else given
        return getattr(self.client, method)(**arguments)

    def _write_mirrored(self, method: str, arguments: Arguments, mirrors: list[Mirror]) -> Any:
        changes = list(touched(method, arguments))

        def prepared(call: Arguments = arguments) -> Arguments:
            for mirror in mirrors:
                mirror.require_followable(changes)
                name = mirror.target.layout.vector
                call = VectorRewriter(name, mirror.originals, self._embed, [name]).call(
                    method, call
                )
            return {**call, "collection_name": mirrors[0].source.name, "wait": True}

        def follow() -> None:
            for mirror in mirrors:
                try:
                    self._blocking(partial(mirror.follow, changes))
                except NotFound:
                    if self.client.collection_exists(mirror.target.name):
                        raise
                    self.forget()  # the migration was given up

        call = self._blocking(prepared)
        try:
            result = getattr(self.client, method)(**call)
        except Exception:
            with suppress(EigentrimError):  # Qdrant applies what it can before it reports a failure
                follow()
            raise
        follow()
        return result

    def _claim(self, route: Route, layout: Layout) -> None:
        name = route.collection
        if (name, layout.stored, route.aliased) not in self._claimed:
            info = self.client.get_collection(name)
            claims.require_no_hidden_mirror(self.client, name, info)
            if not route.aliased:
                claims.claim(self.client, name, info)
            self._claimed.add((name, layout.stored, route.aliased))

    def _upload(self, method: str, arguments: Arguments) -> None:
        """An upload may outlast a cut-over, so behind an alias each batch finds its own way."""
        route = self.routes.route(arguments["collection_name"], fresh=True)
        if route.aliased or route.mirrors or self.routes.load(route.collection)[1]:
            upload(method, arguments, lambda upsert: self.call("upsert", upsert))
        else:
            getattr(self.client, method)(**arguments)

    def _change_schema(self, method: str, arguments: Arguments) -> Any:
        """Under a mirror, the source and its targets all get the change."""
        route = self.routes.route(arguments["collection_name"], fresh=True)
        targets = [name for name in route.mirrors if self.client.collection_exists(name)]
        names = [route.source, *targets] if targets else [route.collection]
        calls = [
            {
                **schema.changed_for(method, arguments, self.routes.load(name)[1]),
                "collection_name": name,
            }
            for name in names
        ]
        results = [getattr(self.client, method)(**call) for call in calls]
        self._mirrors.forget()
        return results[0]
