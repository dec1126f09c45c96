"""What must hold before a user writes to a target directly."""

import threading
from collections.abc import Callable
from typing import Any, Protocol

from qdrant_client import models

from eigentrim.errors import InputError
from eigentrim.stores.qdrant.arrivals import Wait
from eigentrim.stores.qdrant.connection import is_embedded
from eigentrim.stores.qdrant.failures import Denied, kind_of
from eigentrim.stores.qdrant.layout import (
    HEADER,
    MIRROR_PREFIX,
    MIRRORED,
    WRITTEN,
    is_written,
    read_state,
)


class Asking(Protocol):
    def exists(self, name: str) -> bool: ...

    def collections(self) -> list[str]: ...

    def set_metadata(self, name: str, entries: dict[str, Any]) -> None: ...


class ClientAsking:
    def __init__(self, client: Any) -> None:
        self.client, self.embedded = client, is_embedded(client.init_options)

    def exists(self, name: str) -> bool:
        return bool(self.client.collection_exists(name))

    def collections(self) -> list[str]:
        return [collection.name for collection in self.client.get_collections().collections]

    def set_metadata(self, name: str, entries: dict[str, Any]) -> None:
        self.client.update_collection(name, metadata=entries)

    def compressed(self, name: str) -> models.CollectionInfo | None:
        info: models.CollectionInfo = self.client.get_collection(name)
        return info if HEADER in (info.config.metadata or {}) else None

    def shards(self, name: str) -> models.CollectionClusterInfo:
        shards: models.CollectionClusterInfo = self.client.collection_cluster_info(name)
        return shards

    def aside(self, work: Callable[[], None]) -> Wait:
        if self.embedded:  # which is not for threads, and never keeps anyone waiting
            work()
            return lambda _: None
        (thread := threading.Thread(target=work, name="eigentrim-notes")).start()
        return thread.join


def require_no_hidden_mirror(server: Asking, name: str, info: models.CollectionInfo) -> None:
    """For a key that sees no mirror. Qdrant lists an alias only to a key that names both it and
    its collection, so `name` may itself be an alias."""
    target = (info.config.metadata or {}).get(MIRRORED)
    if not target or (target != name and name in server.collections()):  # a restored snapshot
        return
    try:
        if not server.exists(MIRROR_PREFIX + target):
            return
    except Exception as error:
        if kind_of(error) is not Denied:
            raise
    raise InputError(
        f"{target!r} mirrors its source, which must get every write; give this key access to "
        f"both collections and to {MIRROR_PREFIX + target!r}, or finalise the migration"
    )


def claim(server: Asking, name: str, info: models.CollectionInfo) -> None:
    """Outside a cut-over, record that the target has writes that no pass may undo."""
    phase = read_state(info, name).phase
    if phase == "copying":
        raise InputError(f"the migration into {name!r} has not finished")
    if phase != "ready" or is_written(info):
        return
    try:
        server.set_metadata(name, {WRITTEN: True})
    except Exception as error:
        if kind_of(error) is not Denied:
            raise
        raise InputError(
            f"the first write to {name!r} must be recorded, which this key may not do; "
            "cut over to it first, or write once with a key that manages collections"
        ) from None
