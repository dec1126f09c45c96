"""Calls on whole collections. Deleting a compressed one empties it, and keeps its transform."""

from typing import TYPE_CHECKING, Any

from qdrant_client import models

from eigentrim.client import schema
from eigentrim.client.arguments import Arguments
from eigentrim.errors import UntranslatableError

if TYPE_CHECKING:
    from eigentrim.client.gateway import Gateway


def lifecycle(gateway: "Gateway", method: str, arguments: Arguments) -> Any:
    client, name = gateway.client, arguments.get("collection_name", "")
    if method == "get_collection":
        info, layout = gateway.routes.load(name)
        return info if layout is None else schema.as_original(info, layout)
    names = [name] if name else []
    if method == "migrate":
        names = arguments.get("collection_names") or [
            c.name for c in client.get_collections().collections
        ]
    for each in names:
        info, layout = gateway.routes.load(each) if client.collection_exists(each) else (None, None)  # type: ignore[assignment]
        if layout is None:
            continue
        if method not in ("create_collection", "delete_collection", "recreate_collection"):
            raise UntranslatableError(
                f"{method} would move the vectors of {each!r} apart from their transform; "
                "recover a snapshot under a new name, or use .wrapped"
            )
        if method != "delete_collection":
            schema.require_same_shape(arguments, schema.as_original(info, layout))
        if method != "create_collection":
            gateway.call("delete", {"collection_name": name, "points_selector": models.Filter()})
            return True
        if not client.scroll(name, limit=1)[0]:
            return True
    try:
        return getattr(client, method)(**arguments)
    finally:
        gateway.forget()
