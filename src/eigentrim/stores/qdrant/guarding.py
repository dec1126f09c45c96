"""Keeping clients that do not translate from having writes acknowledged and dropped."""

import json
from contextlib import suppress

from qdrant_client import models

from eigentrim.errors import CheckFailed, warn
from eigentrim.stores.qdrant.connection import Connection
from eigentrim.stores.qdrant.failures import Denied, NotFound
from eigentrim.stores.qdrant.index import QdrantIndex
from eigentrim.stores.qdrant.layout import VECTOR_EDITS

_CHECKS_SIZES = (1, 18, 1)
_EDITS = ("/points/vectors", "/points/vectors/delete", "/UpdateVectors", "/DeleteVectors")


def require_decoy(index: QdrantIndex) -> None:
    """A target of format 1 may lack it. REST has no way to add the unnamed vector."""
    layout, connection = index.layout, index.connection
    if connection.version is None:  # embedded mode applies a write before it answers
        return
    missing, old = layout.vector not in layout.configured, connection.version < _CHECKS_SIZES
    if old or (missing and not layout.vector and not index.points.over_grpc):
        warn(
            f"Qdrant will acknowledge and drop a wait=false upsert to {index.name!r} from any "
            "client that is neither wrapped nor behind the proxy; to have it refused, "
            + ("upgrade the server to 1.19" if old else "cut over with --grpc-port")
        )
    elif missing:
        index.points.add_vector(layout.vector, layout.decoy)
        graph = models.VectorParamsDiff(hnsw_config=layout.decoy.hnsw_config)
        index.update(vectors_config={layout.vector: graph})
        index.refresh()


def note_vector_edits(index: QdrantIndex) -> None:
    if counts := _vector_edits(index.connection):
        index.update(metadata={VECTOR_EDITS: json.dumps(counts)})


def require_no_vector_edits(index: QdrantIndex, alias: str) -> None:
    """No setting makes Qdrant refuse these. Translating clients send them past any alias that
    they can see, and the server counts requests by the name that was used, so the others show."""
    seen = json.loads((index.info.config.metadata or {}).get(VECTOR_EDITS) or "{}")
    if (calls := _vector_edits(index.connection).get(alias, 0) - seen.get(alias, 0)) > 0:
        note_vector_edits(index)
        raise CheckFailed(
            f"the alias was not moved: {alias!r} has had {calls:,} update_vectors or "
            "delete_vectors requests. After a cut-over, Qdrant would acknowledge and drop those of "
            "a client that is neither wrapped nor behind the proxy. Wrap that client or, if its "
            "key names the alias alone, pause it; then run cutover again"
        )


def _vector_edits(connection: Connection) -> dict[str, int]:
    counts: dict[str, int] = {}
    if connection.embedded:
        return counts
    with suppress(Denied, NotFound):  # as where a proxy hides the telemetry
        requests = connection.json("GET", "telemetry", per_collection="true").get("requests") or {}
        for api in requests.values():
            for name, methods in api.get("per_collection_responses", {}).items():
                edits = [by for method, by in methods.items() if method.endswith(_EDITS)]
                if calls := sum(
                    by.get(ok, {}).get("count", 0) for by in edits for ok in ("200", "0")
                ):
                    counts[name] = counts.get(name, 0) + calls
    return counts
