"""What a client remembers of the server: each name's layout, and the aliases."""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from eigentrim.stores.qdrant import layout as names
from eigentrim.stores.qdrant import notes, switch
from eigentrim.stores.qdrant.failures import Denied, NotFound, kind_of
from eigentrim.stores.qdrant.layout import Layout
from eigentrim.translation.upstream import Upstream

_NEVER = float("-inf")

Newest = dict[str, tuple[float, list[int]]]
"""When each name's revisions were last looked at, and what they were. Every credential on one
server may share this, so that only one of them need look."""


class Route(NamedTuple):
    collection: str
    """The real name, as far as the key can see."""
    source: str
    """The collection that it mirrors, or that one's in turn, or else itself. After a resize, this
    may be a compressed one."""
    mirrors: dict[str, str]
    """The targets that mirror it, each after its own source, with the name to write it by."""
    aliased: bool
    hidden: bool = False
    """The name is no collection, and no alias that the key can see: for that, it must also name
    the collection behind it. Only the layout then shows that it has moved."""


class _Aliases:
    def __init__(self, table: dict[str, str], seen: float) -> None:
        self.table, self.seen = table, seen
        self.mirrors: dict[str, dict[str, str]] = defaultdict(dict)
        self.aliased: set[str] = set()
        self.collections: list[str] | None = None
        for alias, collection in table.items():
            if (target := alias.removeprefix(names.MIRROR_PREFIX)) != alias:
                gate = names.GATE_PREFIX + target
                self.mirrors[collection][target] = gate if gate in table else target
            elif not alias.startswith(names.GATE_PREFIX):
                self.aliased.add(collection)

    def route(self, name: str) -> Route:
        real = self.table.get(name, name)
        source, passed = real, {real}
        while (above := self.table.get(names.MIRROR_PREFIX + source, source)) not in passed:
            passed.add(source := above)
        mirrors: dict[str, str] = {}
        for each in (waiting := [source]):
            below = self.mirrors.get(each, {}).items()
            mirrors |= (new := {t: via for t, via in below if t not in waiting})
            waiting += new
        return Route(real, source, mirrors, real in self.aliased)


class Routes:
    """Entries are replaced whole, so readers need no lock. Callers that miss share one request."""

    def __init__(self, upstream: Upstream, reloaded: Callable[[], None], newest: Newest) -> None:
        self._upstream, self._reloaded, self._newest = upstream, reloaded, newest
        self.forget()

    def forget(self) -> None:
        self._layouts: dict[str, tuple[float, Layout | None]] = {}
        self._tried: dict[str, float] = {}
        self._aliases = _Aliases({}, _NEVER)
        self._collections: set[str] = set()

    def layout(self, name: str, since: float = _NEVER) -> Layout | None:
        """As it was at some time after `since`. None if the collection is not compressed."""
        if (known := self._layouts.get(name)) is None or known[0] < since:
            before = known
            with self._upstream.alone(name):
                known = self._layouts.get(name)
                changed = before and known and before[1] != known[1]  # while this caller waited
                if known is None or (known[0] < since and not changed):
                    asked = time.monotonic()
                    self._reloaded()
                    try:
                        info = self._upstream.compressed(name)
                    except Exception as error:
                        if kind_of(error) in (NotFound, Denied):
                            self._layouts.pop(name, None)
                        raise
                    layout = None if info is None else Layout.read(info, name)
                    self._layouts[name] = known = (asked, layout)
                    if layout is not None:
                        self._newest[name] = asked, layout.revisions
        return known[1]

    def follow(self, name: str) -> None:
        """Take up a new revision. One caller looks, and the others go on with the older one."""
        if (known := self._layouts.get(name)) is None or known[1] is None:
            return
        (seen, revisions), now = self._newest.get(name, (_NEVER, [])), time.monotonic()
        ours = revisions == known[1].revisions
        if now - (seen if ours else self._tried.get(name, _NEVER)) > notes.FOLLOW_SECONDS:
            self._newest[name], self._tried[name] = (now, revisions), now
            with suppress(Exception):  # the revision that it has is still right
                self.layout(name, now)

    def route(self, name: str, since: float | None = None) -> tuple[Route, float]:
        """And when it was seen: after `since`, or within half the writers' lag."""
        since = time.monotonic() - switch.WRITER_LAG / 2 if since is None else since
        if self._aliases.seen < since:
            with self._upstream.alone("/aliases"):
                if self._aliases.seen < since:
                    asked = time.monotonic()
                    self._aliases = _Aliases(self._upstream.aliases(), asked)
        aliases = self._aliases
        if name in aliases.table or name in self._collections:
            return aliases.route(name), aliases.seen
        if aliases.collections is None:
            aliases.collections = self._upstream.collections()
        if name not in aliases.collections:
            return aliases.route(name)._replace(hidden=True), aliases.seen
        self._collections.add(name)
        return aliases.route(name), aliases.seen

    def is_current(self, name: str, route: Route) -> bool:
        """Whether `name` is known to lead there now. This never lists every alias."""
        if route.collection == name:
            return not route.hidden
        return name in self._upstream.aliases(route.collection)


class View:
    """What one attempt at a request relies on, so that a failure can be checked against it."""

    def __init__(self, routes: Routes) -> None:
        self._routes = routes
        self._layouts: dict[str, Layout | None] = {}
        self._routed: dict[str, Route] = {}
        self.seen = _NEVER
        """When the aliases were."""

    def layout(self, name: str, fresh: bool = False) -> Layout | None:
        hidden = name in self._routed and self._routed[name].hidden
        since = time.monotonic() if fresh else self.seen if hidden else _NEVER
        layout = self._layouts[name] = self._loaded(name, since)
        return layout

    def _loaded(self, name: str, since: float) -> Layout | None:
        try:
            return self._routes.layout(name, since)
        except Exception as error:
            if kind_of(error) not in (NotFound, Denied):
                raise
        return None  # the request goes on as it is, and gets the server's own answer

    def route(self, name: str, since: float | None = None) -> Route:
        route, self.seen = self._routes.route(name, since)
        self._routed[name] = route
        return route

    def pinned(self, name: str) -> Route:
        """Where the name leads right now."""
        asked, route = time.monotonic(), self.route(name)
        return route if self._routes.is_current(name, route) else self.route(name, asked)

    def is_outdated(self) -> bool:
        """If another caller has already seen the change, this asks the server nothing."""
        return any(
            any(self._routes.route(n, since)[0] != route for n, route in self._routed.items())
            or any(self._loaded(n, since) != layout for n, layout in self._layouts.items())
            for since in (_NEVER, time.monotonic())
        )
