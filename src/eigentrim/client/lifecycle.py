"""Calls on whole collections. Deleting a compressed one empties it, and keeps its transform."""

from typing import TYPE_CHECKING, Any

from qdrant_client import models

from eigentrim.client import schema
from eigentrim.client.arguments import Arguments
from eigentrim.errors import UntranslatableError
from eigentrim.stores.qdrant.connection import Connection
from eigentrim.stores.qdrant.settings import shard_keys

if TYPE_CHECKING:
    from eigentrim.client.gateway import Gateway

_REMAKING = ("create_collection", "delete_collection", "recreate_collection")


def lifecycle(gateway: "Gateway", method: str, arguments: Arguments) -> Any:
    if method == "get_collection":
        info, layout = gateway.routes.load(arguments["collection_name"])
        return info if layout is None else schema.as_original(info, layout)
    if method not in _REMAKING:
        _require_uncompressed(gateway, method, arguments)
    elif _remade(gateway, method, arguments):
        return True
    try:
        return getattr(gateway.client, method)(**arguments)
    finally:
        gateway.forget()


def _require_uncompressed(gateway: "Gateway", method: str, arguments: Arguments) -> None:
    client = gateway.client
    names = [arguments["collection_name"]] if "collection_name" in arguments else []
    if method == "migrate":
        names = arguments.get("collection_names") or [
            each.name for each in client.get_collections().collections
        ]
    for name in names:
        if client.collection_exists(name) and gateway.routes.load(name)[1]:
            raise UntranslatableError(
                f"{method} would move the vectors of {name!r} apart from their transform; "
                "recover a snapshot under a new name, or use .wrapped"
            )


def _remade(gateway: "Gateway", method: str, arguments: Arguments) -> bool:
    """Whether the call was met by an empty compressed collection. Qdrant answers any other."""
    client, name = gateway.client, arguments["collection_name"]
    route = gateway.routes.route(name, fresh=True)
    if route.collection != name or not client.collection_exists(name):  # no delete follows an alias
        return False
    info, layout = gateway.routes.load(name)
    if layout is None:
        return False
    if method != "delete_collection":
        schema.require_same_shape(arguments, schema.as_original(info, layout))
    if method == "create_collection":
        return not client.scroll(name, limit=1)[0]
    if route.mirrors:
        raise UntranslatableError(
            f"{name!r} mirrors {route.source!r}, so emptying it would empty that too; "
            "to give the migration up, finalise it and use .wrapped.delete_collection"
        )
    everything = {"collection_name": name, "points_selector": models.Filter()}
    for key in shard_keys(Connection(client), name, info):
        gateway.call("delete", {**everything, "shard_key_selector": key})
    return True
