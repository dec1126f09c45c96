"""What a client remembers of the server: each name's layout, and the aliases."""

import time
from typing import Any, NamedTuple

from qdrant_client import models

from eigentrim.stores.qdrant.layout import MIRROR_PREFIX, Layout
from eigentrim.stores.qdrant.switch import WRITER_LAG


class Route(NamedTuple):
    collection: str
    """The real name."""
    source: str
    mirrors: dict[str, str]
    """The targets that mirror its source, each with the marker alias that leads to that source."""
    aliased: bool


class Routes:
    """Threads share it without a lock: entries are replaced whole, and a stale one is caught."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._layouts: dict[str, Layout | None] = {}
        self._aliases: tuple[float, dict[str, str]] = (-WRITER_LAG, {})

    def forget(self) -> None:
        self._layouts, self._aliases = {}, (-WRITER_LAG, {})

    def layout(self, name: str) -> Layout | None:
        try:
            return self._layouts[name]
        except KeyError:
            return self.load(name)[1]

    def load(self, name: str) -> tuple[models.CollectionInfo, Layout | None]:
        info = self._client.get_collection(name)
        self._layouts[name] = layout = Layout.read(info, name)
        return info, layout

    def route(self, name: str, fresh: bool) -> Route:
        seen, aliases = self._aliases
        if fresh or time.monotonic() - seen > WRITER_LAG / 2:
            seen = time.monotonic()
            aliases = {a.alias_name: a.collection_name for a in self._client.get_aliases().aliases}
            self._aliases = (seen, aliases)
        real = aliases.get(name, name)
        source = aliases.get(MIRROR_PREFIX + real, real)
        mirrors = {
            alias.removeprefix(MIRROR_PREFIX): alias
            for alias, collection in aliases.items()
            if collection == source and alias.startswith(MIRROR_PREFIX)
        }
        return Route(real, source, mirrors, real in aliases.values())
