"""Whether the documents and queries that arrive now still fit a collection's transform."""

from datetime import UTC, datetime
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, computed_field

from eigentrim.arrays import Floats
from eigentrim.fitting import profiles
from eigentrim.labels import LabeledQueries
from eigentrim.stores.arrivals import Arrived
from eigentrim.stores.protocols.searching import Index
from eigentrim.transform import Transform, record
from eigentrim.transform.fitness import Fitness
from eigentrim.upkeep import baseline
from eigentrim.upkeep.encoders import (
    FEWEST_VECTORS,
    OF_DOCUMENTS,
    OF_QUERIES,
    foreign_share,
    is_foreign,
)

FEWEST = 50
_LATEST = 250
"""The latest documents are judged alone too, so that older ones cannot hide a change."""
_NEWEST_QUERIES = 50
"""Those of a recording that are checked alone for another encoder."""
_MORE_LOST, _LEAST_LOST = 0.05, 0.002
"""A migration is due when the share of a document that the projection drops has grown by the
first, as a ratio, and by the second. Unlike the share that is kept, it moves alike at any k."""
_LESS_NEAR = 0.08
"""Topics that a collection had were at most 5% less near, and new ones at least 12%."""
_ERRORS = 3.5
_SHIFT = 0.03
"""The squared distance between two means of queries, as a share of their variance."""
_CHANCE_SHIFTS = 3

Status = Literal["fits", "drifted", "other encoder", "unknown"]


class Finding(BaseModel):
    model_config = ConfigDict(frozen=True)

    status: Status
    reason: str
    count: int = 0
    """How many vectors it was judged on."""
    foreign: float | None = None
    """The share of them that look like another encoder's."""
    kept: float | None = None
    """The mean share of a centred vector's square that the projection keeps."""
    expected: float | None = None
    """The same, for those that the transform was fitted on."""
    shift: float | None = None
    """Of queries: how far their mean has moved, squared, as a share of their variance."""


class Drift(BaseModel):
    model_config = ConfigDict(frozen=True)

    documents: Finding
    queries: Finding
    last_noted: datetime | None
    """When a writer last noted new documents."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def cure(self) -> Literal["encoder", "migrate", "retune"] | None:
        """`encoder` is to go back to the old one, or to embed everything anew and migrate."""
        if "other encoder" in (self.documents.status, self.queries.status):
            return "encoder"
        if self.documents.status == "drifted":
            return "migrate"
        return "retune" if self.queries.status == "drifted" else None

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return self.cure is None


def drift(index: Index, queries: LabeledQueries | None) -> Drift:
    index.follow()
    transform = index.transform
    if queries is None:
        asked = Finding(status="unknown", reason="none were given")
    else:
        recent, before = baseline.recent(queries), baseline.read(index)
        LabeledQueries(recent).require_dim(transform.input_dim)
        asked = judge_queries(transform, before, recent)
        if queries.recording:
            newest = judge_queries(transform, before, recent[:_NEWEST_QUERIES])
            asked = newest if newest.status == "other encoder" else asked
    arrived = Arrived.read(index.notes, transform)
    return Drift(
        documents=judge_documents(transform, Fitness(*arrived.rows.T), bool(index.codec.nlist)),
        queries=asked,
        last_noted=datetime.fromtimestamp(int(arrived.time), UTC) if arrived.time else None,
    )


def judge_documents(transform: Transform, found: Fitness, topical: bool) -> Finding:
    """`found` has the oldest first. `topical` codes have learned where the documents lie."""
    if not len(found.kept):
        return Finding(
            status="unknown",
            reason="no writer has noted any since the migration. Writers of an older release "
            "note nothing, nor do keys that may not change the collection's metadata",
        )
    windows = (Fitness(*(part[-size:] for part in found)) for size in (len(found.kept), _LATEST))
    findings = [_documents(transform, window, topical) for window in windows]
    worst = ("other encoder", "drifted")
    return next((f for status in worst for f in findings if f.status == status), findings[0])


def _documents(transform: Transform, found: Fitness, topical: bool) -> Finding:
    profile, count = transform.fit.documents, len(found.kept)
    expected = profile.kept if profile else None
    finding, encoder = _by_encoder(transform, found, expected, OF_DOCUMENTS)
    if finding.status != "fits":
        return finding
    if topical and profile and profile.topics:
        short = profile.near - float(found.near.mean())
        error = float(found.near.std()) * np.sqrt(1 / count + 4 / profile.count)
        if short > max(_LESS_NEAR * profile.near, _ERRORS * error):
            told = f"{short / profile.near:.0%} less like the topics that the codes were trained on"
            return _with(finding, "drifted", f"the last {count:,} are {told}")
    if profile is None or expected is None:
        lacking = (
            "the collection was fitted on too few to tell a new topic"
            if profile
            else "its transform is older than drift, so a new topic cannot be told until it is "
            "migrated again"
        )
        return _with(finding, "unknown", f"{encoder}; {lacking}")
    if transform.k == transform.input_dim:
        return _with(finding, "fits", f"{encoder}, and the transform drops no direction")
    kept = float(found.kept.mean())
    error = float(found.kept.std()) * np.sqrt(1 / count + 1 / profile.count)
    what = "the transform drops" if profile.basis is None else "the main directions miss"
    told = f"{what} {1 - kept:.1%} of the last {count:,}; {1 - expected:.1%} is usual"
    drifted = expected - kept > max(_MORE_LOST * (1 - expected), _LEAST_LOST, _ERRORS * error)
    return _with(finding, "drifted" if drifted else "fits", told)


def judge_queries(transform: Transform, before: record.Profile | None, queries: Floats) -> Finding:
    rows = profiles.telling(transform, queries)
    found = Fitness.of(transform, rows)
    finding, encoder = _by_encoder(transform, found, before.kept if before else None, OF_QUERIES)
    if finding.status != "fits":
        return finding
    if before is None or before.count < FEWEST or not before.variance:
        lacking = "there are no earlier ones to compare them with; retune keeps some figures"
        return _with(finding, "unknown", f"{encoder}; {lacking}")
    moved = rows.mean(axis=0) - record.decode(before.mean, "<f4", (transform.input_dim,))
    chance = 1 / before.count + rows.var(axis=0).sum() / before.variance / len(rows)
    shift = max(0.0, float(moved @ moved / before.variance - chance))
    status: Status = "drifted" if shift > _SHIFT + _CHANCE_SHIFTS * chance else "fits"
    told = f"the mean of these {len(rows):,} has moved by {shift:.1%} of their variance"
    return _with(finding.model_copy(update={"shift": shift}), status, told)


def _by_encoder(
    transform: Transform, found: Fitness, kept: float | None, most: float
) -> tuple[Finding, str]:
    """It `fits` if there is more to judge. The text says what is known of the encoder."""
    count = len(found.kept)
    share = foreign_share(transform, found) if count >= FEWEST_VECTORS else None
    mean = float(found.kept.mean()) if count else None
    finding = Finding(
        status="fits", reason="", count=count, foreign=share, kept=mean, expected=kept
    )
    if is_foreign(share, count, most):
        told = (
            f"{share:.0%} of {count:,} line up with the collection no better than chance, as "
            "another encoder's do, or those of a wholly different subject"
        )
        return _with(finding, "other encoder", told), ""
    if count < FEWEST:
        return _with(finding, "unknown", f"{count} are too few to judge; it takes {FEWEST}"), ""
    if share is None:
        return finding, "nothing in this transform tells one encoder from another"
    return finding, f"these {count:,} come from the collection's encoder"


def _with(finding: Finding, status: Status, reason: str) -> Finding:
    return finding.model_copy(update={"status": status, "reason": reason})
