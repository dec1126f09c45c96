"""Fitting the map from compressed scores back to the original ones."""

from dataclasses import replace

import numpy as np

from eigentrim.arrays import Floats, lengths
from eigentrim.evaluation.duplicates import unrepeated
from eigentrim.evaluation.exact import all_scores
from eigentrim.fitting.sample import FEW_ROWS, Sample
from eigentrim.scores import Calibration
from eigentrim.transform import Transform

_QUERIES = 1000
_FEWEST_QUERIES = 48
_STAND_INS = 1024
_POINT_QUERIES = 192
_KNOTS = 64
_FEWEST_PAIRS = 5
_QUERY_SHARE = 0.88
"""The share of a typical document's centred length that makes documents the best stand-ins for
queries. It was chosen on the training queries of five data sets."""


def calibrated(transform: Transform, sample: Sample, queries: Floats | None) -> Transform:
    documents = sample.some(FEW_ROWS)
    documents = unrepeated(documents[lengths(documents) > 0])  # copies would crowd the top
    if len(documents) < 4:
        return transform
    stored, some = transform.documents(documents), min(_STAND_INS, len(documents) // 2)
    order = np.random.default_rng(0).permutation(len(documents))
    points, rest = documents[order[:some]], (documents[order[some:]], stored[order[some:]])
    as_points = replace(transform, query_centre=transform.document_centre)
    between_points = for_queries = _fit(as_points, *rest, points[:_POINT_QUERIES])
    if queries is not None and len(asked := queries[lengths(queries) > 0]) >= _FEWEST_QUERIES:
        for_queries = _fit(transform, documents, stored, asked[:: 1 + len(asked) // _QUERIES])
    elif transform.normalise and transform.document_centre.any():
        sloped = replace(transform, calibration=Calibration(span_gain=_gain(transform, points)))
        for_queries = _fit(sloped, *rest, points)
    return replace(transform, calibration=for_queries, point_calibration=between_points)


def _gain(transform: Transform, points: Floats) -> float | None:
    """With a slope that follows each query's length, documents can stand in for queries."""
    return _QUERY_SHARE * float(np.median(lengths(points - transform.document_centre))) or None


def _fit(transform: Transform, documents: Floats, stored: Floats, asked: Floats) -> Calibration:
    """Match the quantiles of both kinds of score, so that a threshold passes as many pairs.

    The knots crowd towards the best pairs, where thresholds are set.
    """
    projected, scale = transform.project(asked)
    native = all_scores(projected, stored, transform.stored_metric)
    original = all_scores(asked, documents, transform.metric)
    sign = 1 if transform.metric == "euclid" else -1
    fewest, ascending = min(_FEWEST_PAIRS, native.size), sign > 0 and not transform.unit_input
    ranks = np.unique(np.geomspace(fewest, native.size, _KNOTS).astype(int))
    places = ranks - 1 if ascending else -ranks[::-1]
    x, y = (
        np.sort(plain.ravel())[places].astype(np.float64)
        for plain in (scale.plain_native(native), scale.plain_original(original))
    )
    if transform.normalise:  # identical vectors score 1 either way
        x, y = np.append(x[x < 0.999], 1), np.append(y[x < 0.999], 1)
    elif transform.metric == "euclid":
        x, y = np.append(0, x), np.append(0, y)
    rising = [len(x) - 1]
    for at in reversed(range(len(x) - 1)):
        if x[at] < x[rising[-1]] and y[at] < y[rising[-1]]:
            rising.append(at)
    calibration = Calibration(
        native=tuple(x[rising[::-1]]),
        original=tuple(y[rising[::-1]]),
        anchor=float(np.mean(scale.anchor)),
        span_gain=transform.calibration.span_gain,
    )
    top = np.argpartition(sign * native, min(10, len(documents) - 1))[:, :10]
    mapped = scale._replace(calibration=calibration).to_original(np.take_along_axis(native, top, 1))
    error = float(np.abs(mapped - np.take_along_axis(original, top, 1)).mean())
    return calibration.model_copy(update={"error": error})
