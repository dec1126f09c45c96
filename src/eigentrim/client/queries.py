"""Rewriting a query, and its prefetches, for a compressed collection."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
from pydantic import BaseModel
from qdrant_client import models

from eigentrim.arrays import lengths, unit
from eigentrim.client import surface
from eigentrim.client.vectors import INFERENCE, Embed, matrix_of
from eigentrim.errors import UntranslatableError
from eigentrim.scores import ScoreScale
from eigentrim.stores.qdrant.layout import Layout

Stage = dict[str, Any]
"""The fields that a request and a prefetch share, under `Prefetch`'s names."""
LookUp = Callable[[models.LookupLocation, str, Any], Any]

_IDS = (int, str, UUID)
_SCORE = re.compile(r"\$score(?:\[(\d+)\])?")


class Options(NamedTuple):
    native: bool
    oversampling: int


class Rewritten(NamedTuple):
    stage: Stage
    scale: ScoreScale | None
    """Maps the stage's scores back; None if they stay as they are."""
    compressed: bool
    """Its scores come from the compressed vector."""


@dataclass(frozen=True)
class QueryRewriter:
    layout: Layout | None
    options: Options
    embed: Embed
    layout_of: Callable[[str], Layout | None]
    look_up: LookUp
    collection: str

    def rewrite(self, stage: Stage, wanted: int, nested: bool = False) -> Rewritten:
        """`wanted` is how many points the stage must yield. Callers' objects are not changed."""
        stage, below = dict(stage), []
        if given := stage.get("prefetch"):
            prefetches = given if isinstance(given, list) else [given]
            below = [self.rewrite(dict(p), p.limit or 10, True) for p in prefetches]
            stage["prefetch"] = [models.Prefetch.model_construct(**one.stage) for one in below]
        query = stage.get("query")
        kind = type(query).__name__
        if query is None or kind in surface.OTHER_QUERIES:
            if not self.options.native:
                _require_no_compressed_scores(query, below)
            return Rewritten(stage, None, False)
        if kind not in surface.VECTOR_QUERIES and not isinstance(
            query, (list, np.ndarray, models.SparseVector, *_IDS, *INFERENCE)
        ):
            raise UntranslatableError(f"eigentrim does not know the query type {kind}")
        ours = self.layout is not None and (stage.get("using") or "") == self.layout.vector
        if stage.get("lookup_from"):
            self._resolve_lookup(stage, ours)
        if self.layout is None or not ours:
            return Rewritten(stage, None, False)
        return self._project(stage, wanted, nested, self.layout)

    def _project(self, stage: Stage, wanted: int, nested: bool, layout: Layout) -> Rewritten:
        transform, query = layout.transform, stage["query"]
        scale = transform.point_scale

        def project(given: Any, is_query: bool) -> Any:
            nonlocal scale
            if isinstance(given, _IDS):
                return given
            rows = matrix_of([given], self.embed, is_query)
            if not is_query:
                if not transform.normalise:
                    return transform.documents(rows)[0].tolist()
                # Qdrant averages examples as they are given, so their lengths count.
                return (transform.documents(unit(rows))[0] * lengths(rows)[0]).tolist()
            projected, scale = transform.project(rows[0])
            return projected.tolist()

        params = layout.search_params(stage.get("params"), wanted)
        projected = {"query": _map_inputs(query, project), "using": layout.stored, "params": params}
        plain_nearest = (
            not isinstance(query, BaseModel)
            or isinstance(query, INFERENCE)
            or (isinstance(query, models.NearestQuery) and query.mmr is None)
        )
        # The full copy has no graph, so strict mode may take a prefetch on it for an exact search.
        forbidden = nested and layout.strict and layout.strict.search_allow_exact is False
        rescorable = plain_nearest and not forbidden and not stage.get("lookup_from")
        if layout.full and self.options.oversampling and rescorable:
            first = models.Prefetch.model_construct(
                **projected,
                prefetch=stage.get("prefetch"),
                filter=stage.get("filter"),
                limit=layout.candidates(wanted, self.options.oversampling),
            )
            return Rewritten({**stage, "prefetch": [first], "using": layout.full}, None, False)
        stage |= projected
        threshold = stage.get("score_threshold")
        if self.options.native:
            return Rewritten(stage, None, True)
        if not _scores_are_similarities(query):
            if threshold is not None:
                raise UntranslatableError(
                    f"a score_threshold on this {type(query).__name__} cannot be mapped to the "
                    'compressed scale; drop it, or wrap the client with scores="native"'
                )
            return Rewritten(stage, None, True)
        if threshold is not None:
            stage["score_threshold"] = float(scale.to_native(threshold))
        return Rewritten(stage, scale, True)

    def _resolve_lookup(self, stage: Stage, ours: bool) -> None:
        """Where either side is compressed, ids from elsewhere are replaced by their vectors."""
        lookup: models.LookupLocation = stage["lookup_from"]
        name = lookup.vector if lookup.vector is not None else stage.get("using") or ""
        other = self.layout_of(lookup.collection)
        theirs = other is not None and other.vector == name
        if not (ours or theirs):
            return
        if lookup.collection != self.collection:
            stage["query"] = _map_inputs(
                stage["query"],
                lambda given, _: (
                    self.look_up(lookup, name, given) if isinstance(given, _IDS) else given
                ),
            )
            stage["lookup_from"] = None
        elif ours and theirs and other:
            stage["lookup_from"] = lookup.model_copy(update={"vector": other.stored})
        else:
            raise UntranslatableError(
                "lookup_from cannot cross between the compressed vector and another of the same "
                "collection; retrieve the vector and pass it"
            )


def _map_inputs(query: Any, change: Callable[[Any, bool], Any]) -> Any:
    """Apply `change(input, is_query)` to every vector input. Examples count as documents."""

    def example(given: Any) -> Any:
        return change(given, False)

    def pairs(context: Any) -> Any:
        if isinstance(context, list):
            return [pairs(pair) for pair in context]
        return context and _with(
            context, positive=example(context.positive), negative=example(context.negative)
        )

    if type(query).__name__ not in surface.VECTOR_QUERIES:  # built here, it is not validated again
        return models.NearestQuery.model_construct(nearest=change(query, True), mmr=None)
    if isinstance(query, models.NearestQuery):
        return _with(query, nearest=change(query.nearest, True))
    if isinstance(query, models.RecommendQuery):
        sides = {side: getattr(query.recommend, side) for side in ("positive", "negative")}
        examples = {side: given and list(map(example, given)) for side, given in sides.items()}
        return _with(query, recommend=_with(query.recommend, **examples))
    if isinstance(query, models.DiscoverQuery):
        asked = query.discover
        return _with(
            query,
            discover=_with(asked, target=change(asked.target, True), context=pairs(asked.context)),
        )
    if isinstance(query, models.ContextQuery):
        return _with(query, context=pairs(query.context))
    given = query.relevance_feedback
    feedback = [_with(item, example=example(item.example)) for item in given.feedback]
    changed = _with(given, target=change(given.target, True), feedback=feedback)
    return _with(query, relevance_feedback=changed)


def _with(model: BaseModel, **changes: Any) -> Any:
    return model.model_copy(update=changes)


def _scores_are_similarities(query: Any) -> bool:
    if isinstance(query, models.RecommendQuery):
        return query.recommend.strategy in (None, models.RecommendStrategy.AVERAGE_VECTOR)
    return (
        isinstance(query, models.NearestQuery) or type(query).__name__ not in surface.VECTOR_QUERIES
    )


def _require_no_compressed_scores(query: Any, below: list[Rewritten]) -> None:
    if not isinstance(query, models.FormulaQuery):
        return
    for variable in _strings(query.formula):
        if (score := _SCORE.fullmatch(variable)) and any(
            one.compressed for one in below[int(score[1] or 0) :][:1]
        ):
            raise UntranslatableError(
                f"a FormulaQuery over {variable} would compute with compressed scores; wrap the "
                'client with scores="native" and tune the formula, or migrate with --rescore'
            )


def _strings(expression: Any) -> Iterator[str]:
    if isinstance(expression, str):
        yield expression
    elif isinstance(expression, list | BaseModel):
        for part in expression if isinstance(expression, list) else vars(expression).values():
            yield from _strings(part)
