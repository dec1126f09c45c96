"""Fitting the map from compressed scores back to the original ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from eigentrim.arrays import Floats, lengths
from eigentrim.evaluation.duplicates import unrepeated
from eigentrim.evaluation.exact import all_scores
from eigentrim.fitting.profiles import profiled
from eigentrim.fitting.sample import FEW_ROWS, Sample
from eigentrim.scores import Calibration, ScoreScale
from eigentrim.transform import Transform

_QUERIES = 1000
_FEWEST_QUERIES = 48
_STAND_INS = 1024
_POINT_QUERIES = 192
_KNOTS = 64
_FEWEST_PAIRS = 5
_RANKS = 160
_CHECKED = 192
# These four were chosen on the training queries of seven data sets.
_QUERY_SHARE = 0.9
"""The share of a typical document's centred length that makes documents the best stand-ins for
queries."""
_BEND_BY_LOSS = ((0.08, 0.24), (0.9, 0.66))
"""Very close vectors are alike in the dropped directions too. The larger the share of the variance
that those hold, the sooner that adds to a score."""
_TILT_DEPTH = 30
_TILT_RIDGE = 10


def calibrated(transform: Transform, sample: Sample, queries: Floats | None) -> Transform:
    """With its score maps, and the profiles by which `drift` knows that they still apply."""
    transform, documents = profiled(transform, sample, queries), sample.some(FEW_ROWS)
    documents = unrepeated(documents[lengths(documents) > 0])  # copies would crowd the top
    if len(documents) < 4:
        return transform
    stored, some = transform.documents(documents), min(_STAND_INS, len(documents) // 2)
    order = np.random.default_rng(0).permutation(len(documents))
    points, rest = documents[order[:some]], (documents[order[some:]], stored[order[some:]])
    as_points = transform.for_points
    between_points = for_queries = _Pairs(as_points, *rest, points[:_POINT_QUERIES]).matched()
    if queries is not None and len(asked := queries[lengths(queries) > 0]) >= _FEWEST_QUERIES:
        pairs = _Pairs(transform, documents, stored, asked[:: 1 + len(asked) // _QUERIES])
        for_queries = pairs.matched()
    elif transform.normalise and transform.document_centre.any():
        pairs = _Pairs(transform, *rest, points)
        for_queries = pairs.matched(pairs.tilted(_line(transform, points)))
    return replace(transform, calibration=for_queries, point_calibration=between_points)


def quantiles(transform: Transform, plain: Floats, weights: Any) -> Floats:
    """In rising order, of scores that each stand for so many pairs."""
    step = 1 if transform.metric == "euclid" and not transform.unit_input else -1
    order = plain.argsort(axis=None)[::step]
    passed = np.cumsum(np.broadcast_to(weights, plain.shape).ravel()[order])
    ranks = np.geomspace(min(_FEWEST_PAIRS, passed[-1]), passed[-1], _KNOTS).astype(int)
    return plain.ravel()[order[np.searchsorted(passed, ranks)]][::step].astype(np.float64)


def knots(transform: Transform, x: Floats, y: Floats) -> dict[str, Any]:
    """Those of the pairs that rise strictly, and the one for identical vectors."""
    if transform.normalise:
        x, y = np.append(x[x < 0.999], 1), np.append(y[x < 0.999], 1)
    elif transform.metric == "euclid":
        x, y = np.append(0, x), np.append(0, y)
    rising = [len(x) - 1]
    for at in reversed(range(len(x) - 1)):
        if x[at] < x[rising[-1]] and y[at] < y[rising[-1]]:
            rising.append(at)
    return {"native": tuple(x[rising[::-1]]), "original": tuple(y[rising[::-1]])}


def _line(transform: Transform, points: Floats) -> Calibration:
    """With a slope that follows each query's length, documents can stand in for queries."""
    centred = points - transform.document_centre
    if not (whole := float(np.median(lengths(centred)))):
        return Calibration()
    kept = np.median(transform.for_points.untempered_length(centred @ transform.matrix))
    bend = float(np.interp(1 - (kept / whole) ** 2, *_BEND_BY_LOSS))
    return Calibration(span_gain=_QUERY_SHARE * whole, bend=bend)


class _Pairs:
    """Both kinds of score for each query, best first: all the first few, then ever fewer."""

    def __init__(
        self, transform: Transform, documents: Floats, stored: Floats, asked: Floats
    ) -> None:
        self._transform, self._asked = transform, asked
        self._projected = transform.queries(asked)
        native = all_scores(self._projected, stored, transform.stored_metric)
        original = all_scores(asked, documents, transform.metric)
        sign = 1 if transform.metric == "euclid" else -1
        top = np.argpartition(sign * native[:_CHECKED], min(10, len(documents) - 1))[:, :10]
        self._tops = [np.take_along_axis(s[:_CHECKED], top, 1) for s in (native, original)]
        edges = np.unique(np.geomspace(1, len(documents) + 1, _RANKS).round().astype(int)) - 1
        self._weights, ranks = np.diff(edges), (edges[:-1] + edges[1:] - 1) // 2
        native.sort()
        original.sort()
        self._native, self._original = (s[:, ::sign][:, ranks] for s in (native, original))

    def tilted(self, line: Calibration) -> Calibration:
        """Give more slope where queries would pass too few hits, as in one part of a mixture."""
        scale, best = self._scale(line), np.cumsum(self._weights) <= _TILT_DEPTH
        plain = scale.plain_native(self._native[:, best])
        order = scale.plain_original(self._original[:, best]).argsort(axis=None)
        wanted = np.sort(plain, axis=None)[order.argsort()].reshape(plain.shape)
        rise = np.abs(plain - scale.anchor).mean(axis=1) + 0.01
        short, rows = (wanted - plain).mean(axis=1) / rise, self._projected
        ridged = rows.T @ rows + _TILT_RIDGE * np.eye(rows.shape[1])
        tilt = np.linalg.solve(ridged, rows.T @ (short - short.mean()))
        return line.model_copy(update={"tilt": tuple(tilt.round(4).tolist())})

    def matched(self, line: Calibration | None = None) -> Calibration:
        """Match the quantiles of both kinds of score, so that a threshold passes as many pairs.

        The knots crowd towards the best pairs, where thresholds are set.
        """
        transform, scale = self._transform, self._scale(line := line or Calibration())
        plain = scale.plain_native(self._native), scale.plain_original(self._original)
        x, y = (quantiles(transform, scores, self._weights) for scores in plain)
        calibration = Calibration(
            **knots(transform, x, y),
            anchor=float(np.mean(scale.anchor)),
            **line.model_dump(include={"span_gain", "tilt", "bend"}),
        )
        native, original = self._tops
        error = np.abs(self._scale(calibration, _CHECKED).to_original(native) - original).mean()
        return calibration.model_copy(update={"error": float(error)})

    def _scale(self, calibration: Calibration, most: int | None = None) -> ScoreScale:
        return replace(self._transform, calibration=calibration).project(self._asked[:most])[1]
