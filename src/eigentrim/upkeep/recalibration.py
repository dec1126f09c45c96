"""A score map for a new query side, by which a threshold passes as many hits as it does now.

It is matched to the present map, on the collection's own index, and so needs no originals.
"""

import math
from dataclasses import replace
from statistics import fmean

import numpy as np

from eigentrim.arrays import Floats, unit
from eigentrim.evaluation.exact import all_scores
from eigentrim.evaluation.metrics import DEPTH
from eigentrim.fitting.calibration import knots, quantiles
from eigentrim.scores import Calibration
from eigentrim.transform import Transform
from eigentrim.upkeep.evidence import Evidence

_QUERIES = 1000
_DOCUMENTS = 1024


def recalibrated(tuned: Transform, evidence: Evidence) -> Transform:
    present, tuned = evidence.transform, replace(tuned, calibration=Calibration())
    before, after = _Scores(present, evidence), _Scores(tuned, evidence)
    native, original = present.calibration.knots
    wanted = np.interp(before.quantiles(), native, original)
    line = Calibration(**knots(tuned, after.quantiles(), wanted))
    old = before.scale.to_original(before.top)
    new = after.scale._replace(calibration=line).to_original(after.top)
    gaps = [
        abs(new[row, rank] - old[row, known.index(point_id)])
        for row, (known, ids) in enumerate(zip(before.ids, after.ids, strict=True))
        for rank, point_id in enumerate(ids[:DEPTH])
        if point_id in known
    ]
    error = math.hypot(present.calibration.error, fmean(gaps or [0]))
    return replace(tuned, calibration=line.model_copy(update={"error": error}))


class _Scores:
    """Each query's best hits, and a sample of stored vectors that stands for all the others."""

    def __init__(self, side: Transform, evidence: Evidence) -> None:
        queries, stored = evidence.examples.queries, evidence.examples.documents
        queries = queries[:: -(-len(queries) // _QUERIES)]
        found, (projected, self.scale) = evidence.found(side, queries), side.project(queries)
        width = min(len(hits.ids) for hits in found)
        self.ids = [hits.ids[:width] for hits in found]
        self.top: Floats = np.array([hits.scores[:width] for hits in found])
        some = stored[np.random.default_rng(0).permutation(len(stored))[:_DOCUMENTS]]
        rest = all_scores(projected, unit(some) if side.normalise else some, side.stored_metric)
        last = self.top[:, -1:]
        poorer = rest > last if side.stored_metric == "euclid" else rest < last
        each = max(evidence.target.count() - width, 0) / np.maximum(poorer.sum(axis=1), 1)
        self._side, self._all = side, np.hstack([self.top, rest])
        weights: tuple[Floats, Floats] = np.ones(self.top.shape), poorer * each[:, None]
        self._weights = np.hstack(weights)

    def quantiles(self) -> Floats:
        return quantiles(self._side, self.scale.plain_native(self._all), self._weights)
