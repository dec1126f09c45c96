"""Fitting the map from compressed scores back to the original ones."""

from dataclasses import replace

import numpy as np

from eigentrim.arrays import Floats, lengths, unit
from eigentrim.evaluation.exact import all_scores
from eigentrim.planning.survey import FEW_ROWS, Survey
from eigentrim.scores import Calibration
from eigentrim.transform import Transform

_DOCUMENTS = 8192
_QUERIES = 1000
_STAND_INS = 192
_KNOTS = 64
_FEWEST_PAIRS = 5
_STAND_IN_NOISE = 0.3


def calibrated(transform: Transform, survey: Survey, queries: Floats | None) -> Transform:
    documents = survey.some(FEW_ROWS if queries is None else _DOCUMENTS)
    documents = documents[lengths(documents) > 0]
    if len(documents) < 4:
        return transform
    stored, some = transform.documents(documents), min(_STAND_INS, len(documents) // 2)
    order = np.random.default_rng(0).permutation(len(documents))
    points, rest = documents[order[:some]], order[some:]
    as_points = replace(transform, query_centre=transform.document_centre)
    between_points = for_queries = _fit(as_points, documents[rest], stored[rest], points)
    if queries is not None and len(asked := queries[lengths(queries) > 0]) >= _STAND_INS // 4:
        for_queries = _fit(transform, documents, stored, asked[:: 1 + len(asked) // _QUERIES])
    elif transform.normalise:
        for_queries = _fit(transform, documents[rest], stored[rest], _like_queries(points))
    return replace(transform, calibration=for_queries, point_calibration=between_points)


def _like_queries(documents: Floats) -> Floats:
    """Real queries are further from every document than its near-duplicates are."""
    centred = documents - documents.mean(axis=0)
    noise = np.random.default_rng(0).standard_normal(documents.shape, np.float32)
    return unit(documents + np.roll(centred, 1, axis=0) + _STAND_IN_NOISE * centred.std() * noise)


def _fit(transform: Transform, documents: Floats, stored: Floats, asked: Floats) -> Calibration:
    """Match the quantiles of both kinds of score, so that a threshold passes as many pairs.

    The knots crowd towards the best pairs, where thresholds are set.
    """
    projected, scale = transform.project(asked)
    native = all_scores(projected, stored, transform.stored_metric)
    original = all_scores(asked, documents, transform.metric)
    sign = 1 if transform.metric == "euclid" else -1
    ranks = np.unique(
        np.geomspace(min(_FEWEST_PAIRS, native.size), native.size, _KNOTS).astype(int)
    )
    places = (
        ranks - 1 if transform.metric == "euclid" and not transform.unit_input else -ranks[::-1]
    )
    x, y = (
        np.sort(plain.ravel())[places]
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
    )
    top = np.argpartition(sign * native, min(10, len(documents) - 1))[:, :10]
    mapped = replace(scale, calibration=calibration).to_original(np.take_along_axis(native, top, 1))
    error = float(np.abs(mapped - np.take_along_axis(original, top, 1)).mean())
    return calibration.model_copy(update={"error": error})
