"""The model's changes as calls to a client, and a collection's points as the model's states."""

import numpy as np
from qdrant_client import models

from eigentrim import Transform
from tests.protocol.model import Held
from tests.support.data import unit

DIM = 6
VECTORS = unit(np.random.default_rng(0).normal(size=(400, DIM)))
TRANSFORM = Transform(np.eye(DIM)[:, :4], np.zeros(DIM), np.zeros(DIM))
EARLIER = Transform(np.eye(DIM)[:, :5], np.zeros(DIM), np.zeros(DIM))
"""That of a source which is compressed itself."""
_ROWS = {DIM: VECTORS} | {t.k: unit(t.documents(VECTORS)) for t in (TRANSFORM, EARLIER)}


def _arguments(changes, by_filter):
    """Those of the client's method, and the operation that does the same in a batch."""
    first, ids = changes[0], [change.id for change in changes]
    where = models.Filter(must=[models.HasIdCondition(has_id=ids)])
    named = {"filter": where} if by_filter else {"points": ids}
    selector = (models.FilterSelector if by_filter else models.PointIdsList)(**named)
    payload = {first.key: first.number}
    match first.kind:
        case "upsert":
            points = [point(c.id, c.number, {c.key: c.number}) for c in changes]
            return (points,), models.UpsertOperation(upsert=models.PointsList(points=points))
        case "delete":
            return (selector,), models.DeleteOperation(delete=selector)
        case "set_payload":
            edit = models.SetPayload(payload=payload, **named)
            return (payload, selector), models.SetPayloadOperation(set_payload=edit)
        case "overwrite_payload":
            edit = models.SetPayload(payload=payload, **named)
            return (payload, selector), models.OverwritePayloadOperation(overwrite_payload=edit)
        case "delete_payload":
            edit = models.DeletePayload(keys=[first.key], **named)
            return ([first.key], selector), models.DeletePayloadOperation(delete_payload=edit)
        case "clear_payload":
            return (selector,), models.ClearPayloadOperation(clear_payload=selector)
        case "update_vectors":
            points = [models.PointVectors(id=first.id, vector=VECTORS[first.number].tolist())]
            edit = models.UpdateVectors(points=points)
            return (points,), models.UpdateVectorsOperation(update_vectors=edit)
        case "delete_vectors":
            edit = models.DeleteVectors(vector=[""], **named)
            return ([""], selector), models.DeleteVectorsOperation(delete_vectors=edit)


def point(point_id, row, payload=None):
    return models.PointStruct(id=point_id, vector=VECTORS[row].tolist(), payload=payload)


def send(client, name, changes, batched, by_filter, wait):
    if batched:
        operations = [_arguments([change], by_filter)[1] for change in changes]
        client.batch_update_points(name, operations, wait=wait)
    else:
        getattr(client, changes[0].kind)(name, *_arguments(changes, by_filter)[0], wait=wait)


def states(client, name):
    found = {}
    for record in client.scroll(name, limit=100, with_vectors=True)[0]:
        held = record.vector
        vector = next(iter(held.values()), None) if isinstance(held, dict) else held
        row = int(np.argmax(_ROWS[len(vector)] @ vector)) if vector else None
        found[record.id] = Held(row, frozenset((record.payload or {}).items()))
    return found
