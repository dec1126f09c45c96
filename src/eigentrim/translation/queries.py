"""Rewriting a query, and its prefetches, for a compressed collection."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from eigentrim.arrays import Floats, finite_lengths, unit
from eigentrim.errors import InputError, UntranslatableError
from eigentrim.recording import Recorder
from eigentrim.scores import ScoreScale
from eigentrim.stores.qdrant import searching
from eigentrim.stores.qdrant.layout import Layout
from eigentrim.transform import Transform
from eigentrim.translation import inputs
from eigentrim.translation.dialect import Dialect, Node, listed
from eigentrim.translation.routes import View
from eigentrim.translation.upstream import Upstream

_SCORE = re.compile(r"\$score(?:\[(\d{1,9})\])?")
_NATIVE = 'scores="native" (for the proxy, --scores native)'
_MOST = 2**63
_USUAL_LIMITS = 1000


class Options(NamedTuple):
    native: bool
    """Scores and thresholds stay on the compressed scale."""
    oversampling: int
    """How many times the points wanted are reranked from a full-size copy; 0 is off."""
    recorder: Recorder | None = None


class Rewritten(NamedTuple):
    stage: Node
    """A request or a prefetch."""
    scale: ScoreScale | None = None
    """Maps the stage's scores back; None if they stay as they are."""
    compressed: bool = False
    """Its scores come from the compressed vector."""


def number(dialect: Dialect, node: Node, name: str) -> Any:
    value = dialect.get(node, name)
    if value is not None and not (isinstance(value, int | float | np.number) and value > -_MOST):
        raise InputError(f"{name} must be a number, not {value!r:.80}")
    return value


@dataclass(slots=True)
class QueryRewriter:
    dialect: Dialect
    collection: str
    layout: Layout | None
    options: Options
    view: View
    upstream: Upstream

    def rewrite(self, stage: Node, nested: bool = False, per_hit: int = 1) -> Rewritten:
        """The same node comes back if nothing in it concerns a compressed vector."""
        dialect, below = self.dialect, []
        if prefetches := listed(dialect.get(stage, "prefetch")):
            below = [self.rewrite(prefetch, True) for prefetch in prefetches]
            if any(one.stage is not old for one, old in zip(below, prefetches, strict=True)):
                stage = dialect.put(stage, prefetch=[one.stage for one in below])
        if (query := dialect.get(stage, "query")) is None:
            return Rewritten(stage)
        kind = inputs.query_kind(dialect, query)
        if kind in inputs.OTHER_QUERIES:
            if kind == "formula" and not self.options.native:
                self._require_no_compressed_scores(query, below)
            return Rewritten(stage)
        using = dialect.get(stage, "using") or ""
        ours = self.layout and self.layout.of(using)
        if self.layout and kind != inputs.BARE and kind not in inputs.VECTOR_QUERIES:
            raise UntranslatableError(f"eigentrim does not know the query type {kind!r:.80}")
        if lookup := dialect.get(stage, "lookup_from"):
            stage = self._looked_up(stage, kind, lookup, using, ours is not None)
            kind = inputs.query_kind(dialect, dialect.get(stage, "query"))
        if ours is None:
            return Rewritten(stage)
        limit, offset = number(dialect, stage, "limit"), number(dialect, stage, "offset")
        wanted = max(1, int(min(((limit or 10) + (offset or 0)) * per_hit, _MOST // 1024)))
        return self._projected(stage, kind, ours, wanted, nested)

    def _projected(
        self, stage: Node, kind: str, layout: Layout, wanted: int, nested: bool
    ) -> Rewritten:
        dialect, transform = self.dialect, layout.transform
        query, scale = dialect.get(stage, "query"), transform.point_scale

        def project(given: Any, is_query: bool) -> Any:
            nonlocal scale
            if dialect.point_id(given) is not None:
                return given
            rows = dialect.matrix([given], is_query)
            if is_query:
                projected, scale = transform.project(rows[0])
                rows = projected[None]
            else:
                rows = _example(transform, rows)
            return dialect.vectors(rows, given)[0]

        projected = inputs.with_inputs_changed(dialect, query, kind, project)
        if layout.full and self._is_rescorable(stage, kind, layout, nested):
            wanted = searching.candidates(layout.strict, wanted, self.options.oversampling)
            first = dialect.new(
                "Prefetch",
                query=projected,
                using=layout.stored,
                params=self._params(stage, layout, wanted),
                prefetch=dialect.get(stage, "prefetch"),
                filter=dialect.get(stage, "filter"),
                limit=wanted,
            )
            return Rewritten(dialect.put(stage, prefetch=[first], using=layout.full))
        changes = {"query": projected, "using": layout.stored}
        changes["params"] = self._params(stage, layout, wanted)
        mapped = not self.options.native and self._gives_similarities(query, kind)
        threshold = number(dialect, stage, "score_threshold")
        if threshold is not None and mapped:
            changes["score_threshold"] = float(scale.to_native(threshold))
        elif threshold is not None and not self.options.native:
            raise UntranslatableError(
                f"a score_threshold on this {kind} query cannot be mapped to the compressed "
                f"scale; drop it, or use {_NATIVE}"
            )
        return Rewritten(dialect.put(stage, **changes), scale if mapped else None, True)

    def _params(self, stage: Node, layout: Layout, wanted: int) -> Node:
        dialect, given = self.dialect, self.dialect.get(stage, "params")
        if self.upstream.embedded:  # it searches exactly, and warns about any setting
            return given
        if given is None:
            return _default_params(dialect, layout, wanted)
        codes = dialect.get(given, "quantization")
        asked = number(dialect, given, "hnsw_ef"), number(dialect, codes, "oversampling")
        return _with_params(dialect, given, layout, wanted, *asked)

    def _is_rescorable(self, stage: Node, kind: str, layout: Layout, nested: bool) -> bool:
        get = self.dialect.get
        plain = kind in (inputs.BARE, "nearest") and get(get(stage, "query"), "mmr") is None
        # The full copy has no graph, so strict mode may take a prefetch on it for an exact search.
        forbidden = nested and layout.strict and layout.strict.search_allow_exact is False
        return (
            plain and self.options.oversampling > 0 and not (forbidden or get(stage, "lookup_from"))
        )

    def _gives_similarities(self, query: Node, kind: str) -> bool:
        if kind == "recommend":
            strategy = self.dialect.word(self.dialect.get(query, kind), "strategy")
            return strategy in (None, "averagevector")
        return kind in (inputs.BARE, "nearest", "nearest_with_mmr")

    def _looked_up(self, stage: Node, kind: str, lookup: Node, using: str, ours: bool) -> Node:
        """Where either side is compressed, ids from elsewhere are replaced by their vectors."""
        dialect = self.dialect
        there, name = dialect.get(lookup, "collection"), dialect.get(lookup, "vector")
        if not (there and isinstance(there, str)):
            return stage
        name = using if name is None else name
        theirs = (other := self.view.layout(there)) and other.of(name)
        if not (ours or theirs):
            return stage
        if there == self.collection:
            if ours and theirs:
                return dialect.put(stage, lookup_from=dialect.put(lookup, vector=theirs.stored))
            raise UntranslatableError(
                "lookup_from cannot cross between the compressed vector and another of the same "
                "collection; retrieve the vector and pass it"
            )

        def fetched(given: Any, _: bool) -> Any:
            if (point_id := dialect.point_id(given)) is None:
                return given
            stored, key = theirs.names[-1] if theirs else name, dialect.get(lookup, "shard_key")
            found = self.upstream.points(there, [point_id], stored, key)
            if not (found and isinstance(held := found[0].vectors.get(stored), bytes)):
                raise InputError(f"no point {point_id!r} with a dense vector in {there!r}")
            rows: Floats = np.frombuffer(held, "<f4")[None]
            return dialect.vectors(theirs.read_back(rows) if theirs else rows, given)[0]

        query = inputs.with_inputs_changed(dialect, dialect.get(stage, "query"), kind, fetched)
        return dialect.put(stage, query=query, lookup_from=None)

    def _require_no_compressed_scores(self, query: Node, below: list[Rewritten]) -> None:
        for variable in inputs.strings(self.dialect, self.dialect.get(query, "formula")):
            if (score := _SCORE.fullmatch(variable)) and any(
                one.compressed for one in below[int(score[1] or 0) :][:1]
            ):
                raise UntranslatableError(
                    f"a FormulaQuery over {variable} would compute with compressed scores; use "
                    f"{_NATIVE} and tune the formula, or migrate with --rescore"
                )


def _example(transform: Transform, rows: Floats) -> Floats:
    """Qdrant averages examples as they are given, so their lengths count."""
    if not transform.normalise:
        return transform.documents(rows)
    size = float(finite_lengths(rows, "example")[0])
    return transform.documents(unit(rows)) * size


def _with_params(dialect: Dialect, given: Node, layout: Layout, wanted: int, *asked: Any) -> Node:
    changes = searching.search_params(layout.codec, layout.strict, wanted, *asked)
    if "quantization" in changes:
        codes = dialect.get(given, "quantization") or dialect.new("QuantizationSearchParams")
        changes["quantization"] = dialect.put(codes, **changes["quantization"])
    return dialect.put(given, **changes)


def _default_params(dialect: Dialect, layout: Layout, wanted: int) -> Node:
    """Nodes are never changed in place, so those of the usual limits are made once."""
    if (made := layout.cache.get((type(dialect), wanted))) is None:
        made = _with_params(dialect, dialect.new("SearchParams"), layout, wanted)
        if wanted <= _USUAL_LIMITS:
            layout.cache[type(dialect), wanted] = made
    return made
