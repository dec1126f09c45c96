"""What a migration would do. Nothing is written."""

import time
from itertools import islice

from pydantic import BaseModel, ConfigDict

from eigentrim.migration.job import Job
from eigentrim.stores.bills import Bill
from eigentrim.stores.codecs import Codec, Footprint
from eigentrim.stores.hosting import billing_for
from eigentrim.stores.protocols.sources import scan_all
from eigentrim.transform import Transform

_TIMED_BATCHES = 8


class Preview(BaseModel):
    model_config = ConfigDict(frozen=True)

    creates: tuple[str, ...]
    resumes: bool
    method: str
    reason: str
    input_dim: int
    k: int
    codec: Codec
    count: int
    before: Footprint
    after: Footprint
    bills: tuple[Bill, Bill] | None = None
    """On Qdrant, the whole collection before and after, with only this vector compressed."""
    seconds: float
    """Rough: writing is taken to cost as much as reading. Qdrant's indexing comes on top."""


def preview(job: Job) -> Preview:
    source, started = job.source, time.monotonic()
    target, creates = job.existing(), job.vet()
    if target is None:
        transform, coder = job.decide()
        codec = coder.codec
    else:
        transform, codec = target.transform, target.codec
        target.close()
    fitting = time.monotonic() - started
    passes = 2 if not source.changes else 3.5  # read and write; then read both again
    first = next(scan_all(source), None)
    sizes = (codec, source.dim, transform.k, source.count)
    billing = billing_for(job.destination.codecs, source)
    after = billing.after(codec, transform.k, transform.unit_input) if billing else None
    return Preview(
        creates=tuple(creates),
        resumes=target is not None,
        method=transform.method,
        reason=transform.fit.reason,
        input_dim=source.dim,
        k=transform.k,
        codec=codec,
        count=source.count,
        before=source.footprint(),
        after=job.destination.codecs.footprint(*sizes, ids=first.ids if first else ()),
        bills=(billing.now(), after) if billing and after else None,
        seconds=fitting + passes * source.count * _seconds_to_read_one(job, transform),
    )


def _seconds_to_read_one(job: Job, transform: Transform) -> float:
    parts, started, points = job.source.slices(), time.monotonic(), 0
    batches = (batch for part in parts for batch, _ in job.source.scan(part, full=True))
    for batch in islice(batches, _TIMED_BATCHES):
        points += len(transform.documents(batch.vectors, batch.ids))
    return (time.monotonic() - started) / max(points, 1)
