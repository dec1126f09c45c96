"""The translator's questions, put to the wrapped client."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from qdrant_client import models

from eigentrim import bridge
from eigentrim.ids import PointId
from eigentrim.stores.batch import ShardKey
from eigentrim.stores.qdrant.arrivals import Wait
from eigentrim.stores.qdrant.claims import ClientAsking
from eigentrim.stores.qdrant.point import Point, from_record


class ClientUpstream(ClientAsking):
    def __init__(self, client: Any) -> None:
        super().__init__(client)
        self._locks: dict[str, threading.Lock] = {}

    def aliases(self, of: str | None = None) -> dict[str, str]:
        listed = self.client.get_aliases() if of is None else self.client.get_collection_aliases(of)
        return {alias.alias_name: alias.collection_name for alias in listed.aliases}

    def points(
        self, name: str, ids: Sequence[PointId], vector: str | None = None, shard_key: Any = None
    ) -> list[Point]:
        vectors = vector is None or [vector]
        records = self.client.retrieve(
            name, ids, vector is None, vectors, shard_key_selector=shard_key
        )
        return list(map(from_record, records))

    def is_empty(self, name: str) -> bool:
        return not self.client.scroll(name, limit=1, with_payload=False)[0]

    def shard_keys(self, name: str) -> list[ShardKey]:
        cluster = self.shards(name)
        local = {shard.shard_key for shard in cluster.local_shards}
        return list(local | {shard.shard_key for shard in cluster.remote_shards})

    def empty(self, name: str, shard_key: ShardKey) -> None:
        self.client.delete(name, models.Filter(), shard_key_selector=shard_key)

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def alone(self, key: str) -> AbstractContextManager[object]:
        return nullcontext() if self.embedded else self._locks.setdefault(key, threading.Lock())


class AsyncClientUpstream(ClientUpstream):
    """For a server's async client, inside `bridge.run_plain`."""

    def __init__(self, client: Any) -> None:
        super().__init__(client)
        self._turns = bridge.Turns()

    def sleep(self, seconds: float) -> None:
        bridge.sleep(seconds)

    def aside(self, work: Callable[[], None]) -> Wait:
        return bridge.aside(work)

    def alone(self, key: str) -> AbstractContextManager[object]:
        return self._turns.taken(key)
