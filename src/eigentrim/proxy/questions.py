"""The translator's questions, put to the server over REST with one caller's credential."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any
from urllib.parse import quote

import orjson
from multidict import CIMultiDict
from qdrant_client import grpc, models
from qdrant_client.conversions.conversion import GrpcToRest

from eigentrim import bridge
from eigentrim.errors import StoreError
from eigentrim.ids import PointId
from eigentrim.proxy import relay
from eigentrim.stores.batch import ShardKey
from eigentrim.stores.qdrant.arrivals import Wait
from eigentrim.stores.qdrant.failures import Answered, Transient
from eigentrim.stores.qdrant.layout import HEADER
from eigentrim.stores.qdrant.point import Point, point_of

_SECONDS = 60


def collection_path(name: str) -> str:
    return f"/collections/{quote(name, safe='')}"


class Questions:
    embedded = False

    def __init__(self, to: relay.Relay, credential: tuple[tuple[str, str], ...]) -> None:
        self._relay, self._turns = to, bridge.Turns()
        self._headers = CIMultiDict([*credential, ("content-type", "application/json")])

    def _ask(self, method: str, path: str, body: Any = None) -> Any:
        async def answered() -> relay.Answer:
            data = None if body is None else orjson.dumps(body)
            try:
                async with asyncio.timeout(_SECONDS):
                    return await relay.read(
                        await self._relay.open(method, path, self._headers, data)
                    )
            except TimeoutError:
                raise Transient("Qdrant did not answer the proxy in time") from None

        answer = bridge.wait_for(answered())
        if answer.status != 200:
            raise Answered(answer.status, answer)
        try:
            return orjson.loads(answer.body)["result"]
        except ValueError, KeyError, TypeError:
            raise StoreError("the server behind the proxy does not answer as Qdrant does") from None

    def aliases(self, of: str | None = None) -> dict[str, str]:
        listed = self._ask("GET", "/aliases" if of is None else f"{collection_path(of)}/aliases")
        return {alias["alias_name"]: alias["collection_name"] for alias in listed["aliases"]}

    def collections(self) -> list[str]:
        return [one["name"] for one in self._ask("GET", "/collections")["collections"]]

    def exists(self, name: str) -> bool:
        return bool(self._ask("GET", f"{collection_path(name)}/exists")["exists"])

    def compressed(self, name: str) -> models.CollectionInfo | None:
        info = self._ask("GET", collection_path(name))
        if HEADER not in (info["config"].get("metadata") or {}):
            return None
        return models.CollectionInfo.model_validate({**info, "payload_schema": {}})

    def set_metadata(self, name: str, entries: dict[str, Any]) -> None:
        self._ask("PATCH", collection_path(name), {"metadata": entries})

    def points(
        self, name: str, ids: Sequence[PointId], vector: str | None = None, shard_key: Any = None
    ) -> list[Point]:
        if isinstance(shard_key, grpc.ShardKeySelector):
            shard_key = list(map(GrpcToRest.convert_shard_key, shard_key.shard_keys))
        whole = vector is None
        body = {"ids": ids, "with_payload": whole, "with_vector": whole or [vector]}
        found = self._ask(
            "POST", f"{collection_path(name)}/points", body | {"shard_key": shard_key}
        )
        return [point_of(one["id"], one.get("vector"), one.get("payload")) for one in found]

    def is_empty(self, name: str) -> bool:
        first = {"limit": 1, "with_payload": False}
        return not self._ask("POST", f"{collection_path(name)}/points/scroll", first)["points"]

    def shards(self, name: str) -> models.CollectionClusterInfo:
        cluster = self._ask("GET", f"{collection_path(name)}/cluster")
        return models.CollectionClusterInfo.model_validate(cluster)

    def shard_keys(self, name: str) -> list[ShardKey]:
        cluster = self._ask("GET", f"{collection_path(name)}/cluster")
        shards = (*cluster["local_shards"], *cluster["remote_shards"])
        return list({shard.get("shard_key") for shard in shards})

    def empty(self, name: str, shard_key: ShardKey) -> None:
        everything: dict[str, Any] = {"filter": {}, "shard_key": shard_key}
        self._ask("POST", f"{collection_path(name)}/points/delete?wait=true", everything)

    def sleep(self, seconds: float) -> None:
        bridge.sleep(seconds)

    def aside(self, work: Callable[[], None]) -> Wait:
        return bridge.aside(work)

    def alone(self, key: str) -> AbstractContextManager[object]:
        return self._turns.taken(key)
