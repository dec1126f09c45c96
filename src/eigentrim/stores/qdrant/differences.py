"""Comparing a batch of the source with the points that the target holds for it."""

import numpy as np
from qdrant_client import models

from eigentrim.arrays import Floats, Mask, inverse, lengths, unit
from eigentrim.ids import PointId
from eigentrim.stores.batch import Batch, Difference, same_payload, unpacked
from eigentrim.stores.qdrant import turbo4
from eigentrim.stores.qdrant.layout import Layout, original_id
from eigentrim.stores.qdrant.point import Point, as_batch, same_vector

Configured = dict[str, models.VectorParams]

_FLOAT32_TOLERANCE = 1e-4
_FLOAT16_TOLERANCE = 1e-3
_FLOAT16_ERROR = 2**-11
_SMALLEST_FLOAT16 = 1e-7


def differences(
    batch: Batch,
    stored_ids: list[PointId],
    points: list[Point],
    layout: Layout,
    configured: Configured,
) -> list[Difference]:
    key, held = batch.shard_key, {point.id: point for point in points}
    paired = [held.pop(point_id, None) for point_id in stored_ids]
    found = [Difference("extra", point_id, key) for point_id in held]
    found += [
        Difference("missing", i, key) for i, p in zip(batch.ids, paired, strict=True) if not p
    ]
    there = [point for point in paired if point]
    if len(there) < len(batch):
        batch = batch.take([row for row, point in enumerate(paired) if point])
    carried, lifted = layout.lifted(batch)
    stale = np.any(
        [_stale(given, there, one, configured, batch.rounded) for one, given in lifted], axis=0
    ).tolist()
    for row, (point_id, point) in enumerate(zip(batch.ids, there, strict=True)):
        others, payload = carried[row], point.payload
        if point.id != point_id:
            original_id(point.id, payload := unpacked(payload))
        if (
            stale[row]
            or others.keys() != point.vectors.keys()
            or not all(
                same_vector(
                    vector, point.vectors[name], _tolerance(configured.get(name), batch.rounded)
                )
                for name, vector in others.items()
            )
        ):
            found.append(Difference("vector", point_id, key))
        elif not same_payload(batch.payload(row), payload):
            found.append(Difference("payload", point_id, key))
    return found


def _stale(
    batch: Batch, points: list[Point], layout: Layout, configured: Configured, rounded: bool
) -> Mask:
    """Compare, and take out of the points, the vectors that the layout derives.

    A change smaller than the stored type's rounding leaves the target right as it is.
    """
    stale = np.zeros(len(batch), bool)
    for name, expected in layout.stored_vectors(batch.vectors, batch.ids).items():
        held, params = as_batch(points, name, expected.shape[1], None), configured[name]
        there, wanted = (True if b.present is None else b.present for b in (held, batch))
        same = stands_for(held.vectors, expected, params)
        if rounded and not same.all():
            same |= compresses_to(layout, name, held.vectors, batch.vectors, rounded)
        stale |= np.not_equal(there, wanted) | (wanted & ~same)
    return stale


def compresses_to(
    layout: Layout, name: str, held: Floats, originals: Floats, rounded: bool
) -> Mask:
    """Whether each row that was read from under `name` was made from that row of `originals`.

    If those are `rounded` to float16, it may have been made from them as they were before. A
    transform can magnify that by any amount, so it is tried on errors of the same size.
    """

    def stored(rows: Floats) -> Floats:
        return layout.transform.documents(rows) if name == layout.stored else rows

    expected, blur = stored(originals), np.zeros(len(held))
    for phase in range(2, 4) if rounded else ():
        signs = np.sign(np.sin(np.arange(1, originals.shape[1] + 1) ** 2 * phase**0.5))
        shaken = originals * (1 + _FLOAT16_ERROR * signs).astype(np.float32)
        blur = blur + 2 * lengths(stored(shaken) - expected)
    return stands_for(held, expected, layout.configured[name], blur)


def stands_for(
    held: Floats, given: Floats, params: models.VectorParams, blur: Floats | float = 0
) -> Mask:
    """Whether each row that was read back is what storing that row of `given` leaves, or one that
    is up to `blur` away from it."""
    if params.distance == models.Distance.COSINE:
        given, blur = unit(given), blur * inverse(lengths(given))[:, 0]
    allowed = _tolerance(params) * np.abs(given).max(axis=1, initial=0) + blur
    if params.datatype == models.Datatype.FLOAT16:
        allowed += _SMALLEST_FLOAT16
    same: Mask = np.abs(given - held).max(axis=1, initial=0) <= allowed
    if params.datatype == "turbo4":  # which embedded mode accepts, and does not round to
        same |= turbo4.stands_for(held, given, blur)
    return same


def _tolerance(params: models.VectorParams | None, rounded: bool = False) -> float:
    if params is None:  # a sparse vector, which is stored as it is given
        return 0
    half = rounded or params.datatype == models.Datatype.FLOAT16
    return _FLOAT16_TOLERANCE if half else _FLOAT32_TOLERANCE
