"""Fitting the map from compressed scores back to the original ones."""

from dataclasses import replace

import numpy as np

from eigentrim.arrays import Floats, lengths
from eigentrim.evaluation.exact import all_scores
from eigentrim.planning.survey import FEW_ROWS, Survey
from eigentrim.scores import Calibration
from eigentrim.transform import Transform

_QUERIES = 256
_RANKS = 40
_KNOTS = 64


def calibrated(transform: Transform, survey: Survey, queries: Floats | None) -> Transform:
    """Without queries, documents stand in for them."""
    documents = survey.some(FEW_ROWS if queries is None else 16 * FEW_ROWS)
    documents = documents[lengths(documents) > 0]
    stored = transform.documents(documents)
    as_points = replace(transform, query_centre=transform.document_centre)
    between_points = for_queries = _fit(as_points, documents, stored, documents, skip=1)
    if queries is not None:
        for_queries = _fit(transform, documents, stored, queries[lengths(queries) > 0], skip=0)
    elif as_points.fingerprint != transform.fingerprint:
        for_queries = _fit(transform, documents, stored, documents, skip=1)
    return replace(transform, calibration=for_queries, point_calibration=between_points)


def _fit(
    transform: Transform, documents: Floats, stored: Floats, asked: Floats, skip: int
) -> Calibration:
    """Match the quantiles of both kinds of score, so that a threshold passes as many hits.

    Ranks are drawn on a log scale, which gives the top of a ranking most of the say. The first
    `skip` are left out, since a document that stands in for a query finds itself.
    """
    asked = asked[:: max(1, len(asked) // _QUERIES)]
    if len(documents) <= skip + 1 or not len(asked):
        return Calibration()
    projected, scale = transform.project(asked)
    native = all_scores(projected, stored, transform.stored_metric)
    original = all_scores(asked, documents, transform.metric)
    sign = 1 if transform.metric == "euclid" else -1
    ranks = np.unique(np.geomspace(1, len(documents) - skip, _RANKS).astype(int)) - 1 + skip
    levels = np.linspace(0, 1, _KNOTS + 1)[:-1] ** 0.7
    x, y = (
        np.quantile(plain(sign * np.sort(sign * scores)[:, ranks]), [*levels, 0.998])
        for plain, scores in ((scale.plain_native, native), (scale.plain_original, original))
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
