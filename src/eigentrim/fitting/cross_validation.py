"""Trying a candidate on queries that it was not fitted on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigentrim.arrays import Floats, Ints
from eigentrim.evaluation import exact
from eigentrim.evaluation.metrics import DEPTH
from eigentrim.evaluation.self_matches import HEAD
from eigentrim.fitting.codec_training import with_codec
from eigentrim.fitting.folds import FOLDS, deal, set_aside
from eigentrim.fitting.recipes import Fitter, NoSupport, Recipe
from eigentrim.fitting.workload import Workload
from eigentrim.ids import PointId
from eigentrim.progress import Progress
from eigentrim.stores.codecs import Codec, Codecs
from eigentrim.transform import Transform

_ENOUGH_HELD_OUT = 900
_MOST_HELD_OUT = 1500


@dataclass(frozen=True)
class Candidate:
    recipe: Recipe
    k: int
    codec: Codec | None = None
    """None stands for exact float32."""


class CrossValidation:
    """Cross-fits candidates over the workload. `reserve` keeps a share out of all choosing."""

    def __init__(
        self,
        fitter: Fitter,
        workload: Workload,
        codecs: Codecs | None,
        reserve: bool,
        progress: Progress,
    ) -> None:
        self.fitter, self.workload, self._codecs, self._progress = (
            fitter,
            workload,
            codecs,
            progress,
        )
        aside = set_aside(fitter.twins, fitter.seed) if reserve else np.zeros(0, int)
        self.reserved = aside[:_MOST_HELD_OUT]
        self.choosing = np.setdiff1d(np.arange(len(workload.queries)), aside)
        self.results: dict[Candidate, Floats] = {}

    @cached_property
    def _folds(self) -> list[Ints]:
        """As many held-out shares as it takes to have enough queries."""
        hands = deal(self.fitter.twins, self.choosing, FOLDS, self.fitter.seed)
        enough = np.searchsorted(np.cumsum([len(hand) for hand in hands]), _ENOUGH_HELD_OUT)
        return hands[: int(enough) + 1]

    @cached_property
    def held_out(self) -> Ints:
        return np.concatenate([fold[:_MOST_HELD_OUT] for fold in self._folds])

    def scores(self, candidate: Candidate, whole: bool = False) -> Floats:
        """The score of each held-out query; `whole` searches the entire collection."""
        if candidate not in self.results or (whole and not self.workload.sample.complete):
            self._progress("Trying candidates", len(self.results), 0)
            if not candidate.recipe.needs_labels:
                scores = self.test(candidate, self.choosing, self.held_out, whole)
            elif len(self._folds[0]) == len(self.choosing):  # one group: nothing can be held out
                scores = np.zeros(len(self.held_out))
            else:
                folds = ((np.setdiff1d(self.choosing, f), f[:_MOST_HELD_OUT]) for f in self._folds)
                scores = np.concatenate([self.test(candidate, *fold, whole) for fold in folds])
            self.results[candidate] = scores
        return self.results[candidate]

    def test(self, candidate: Candidate, training: Ints, tested: Ints, whole: bool) -> Floats:
        workload, coder = self.workload, None
        try:
            transform = self.fitter.fit(candidate.recipe, candidate.k, training)
        except NoSupport:
            return np.zeros(len(tested))
        if candidate.codec is not None and self._codecs is not None:
            transform, coder = with_codec(
                transform,
                candidate.codec,
                self._codecs,
                workload.sample,
                workload.queries[training],
            )
        queries, depth = transform.queries(workload.queries[tested]), HEAD
        if coder is None:
            top = exact.TopK(queries, depth, transform.stored_metric)
        else:
            top = exact.TopK(
                coder.asked(queries), max(depth, DEPTH * coder.oversampling), coder.metric
            )
        for ids, vectors in workload.blocks(whole):
            documents = transform.documents(vectors, ids)
            if transform.normalise and not (usable := documents.any(axis=1)).all():
                documents, ids = documents[usable], [ids[row] for row in np.flatnonzero(usable)]
            top.add(documents if coder is None else coder.decoded(documents), ids)
        rankings = top.ids()
        if coder is not None and coder.oversampling:
            rankings = self._rescored(rankings, queries, transform)
        return workload.score(rankings, tested)

    def _rescored(
        self, rankings: list[list[PointId]], queries: Floats, transform: Transform
    ) -> list[list[PointId]]:
        stored: dict[PointId, Floats] = {}
        for ids, vectors in self.workload.fetch(list(set().union(*rankings))):
            stored.update(zip(ids, transform.documents(vectors), strict=True))

        def reranked(ranking: list[PointId], query: Floats) -> list[PointId]:
            ranking = [point_id for point_id in ranking if point_id in stored]
            documents = np.array([stored[point_id] for point_id in ranking])
            scores = exact.all_scores(query[None], documents, transform.stored_metric)[0]
            order = np.argsort(scores if transform.metric == "euclid" else -scores)
            return [ranking[at] for at in order]

        return list(map(reranked, rankings, queries))
