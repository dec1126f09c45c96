"""The methods, each as a recipe that can be fitted at any k on any share of the queries."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from eigentrim.arrays import Floats, Ints
from eigentrim.errors import InputError
from eigentrim.evaluation.duplicates import unrepeated_rows
from eigentrim.evaluation.significance import FRESH_QUERIES
from eigentrim.fitting.folds import set_aside, twin_groups
from eigentrim.fitting.request import PRIORS, TRUNCATIONS
from eigentrim.fitting.sample import Sample
from eigentrim.fitting.workload import Matched, Workload
from eigentrim.spectral.distillation import distil
from eigentrim.spectral.rrc import Margins, Residuals
from eigentrim.spectral.spectemp import Tempering
from eigentrim.transform import FitRecord, Transform
from eigentrim.transform.marks import marks_of

_COARSE_GAMMA = 0.4
_COARSE_NOISE = 0.6
_SHARED_MEAN = 0.5
_MOST_NULL = 0.1


@dataclass(frozen=True)
class Recipe:
    base: str = "spectemp"
    gamma: float | None = None
    centred: bool = False
    """Queries are centred on their own mean."""
    distilled: bool = False
    """The basis is learned from the queries and their best matches."""
    rrc: Literal["", "paper", "shrunken"] = ""
    caution: float | None = None
    """Set for `refined`."""
    tuned: bool = False
    """Where the queries' own mean is not known, a part of the documents' stands in for it."""
    coarse: bool = False
    """The codec will keep very few bits a dimension."""
    as_published: bool = False
    """It was asked for by its paper's name, so it learns from every label."""

    @property
    def method(self) -> str:
        if self.caution is not None:
            return "refined"
        if self.distilled:
            return "distilled"
        return ("gamma" if self.gamma is not None else self.base) + ("+rrc" if self.rrc else "")

    @property
    def label(self) -> str:
        if self.caution is not None:
            return "cautious refined" if self.caution else "refined"
        if self.distilled:
            return "distilled"
        name = "quantisation alone" if self.base == "none" else self.method
        shrunken = " (shrunken)" if self.rrc == "shrunken" else ""
        return name + shrunken + (" with the query centre" if self.centred else "")

    @property
    def needs_labels(self) -> bool:
        return bool(self.rrc) or self.caution is not None

    @property
    def learns(self) -> bool:
        """From single queries, which it then flatters."""
        return self.needs_labels or self.distilled


class Fitter:
    """Fits recipes, sharing the work that they have in common."""

    def __init__(
        self,
        sample: Sample,
        workload: Workload | None,
        queries: Floats | None,
        tail: float,
        seed: int,
        unjudged: Matched | None = None,
    ) -> None:
        self.sample, self.workload, self.queries, self.seed = sample, workload, queries, seed
        self._tail, self._unjudged = tail, unjudged
        self._margins: Margins | None = None

    @cached_property
    def tempering(self) -> Tempering:
        return Tempering.of(self.sample.spectrum, self._tail)

    @cached_property
    def twins(self) -> Ints:
        return np.zeros(0, int) if self.workload is None else twin_groups(self.workload)

    @cached_property
    def learners(self) -> Ints:
        """The queries that a final fit learns from. The rest are left for verifying it."""
        aside, groups = set_aside(self.twins, self.seed), self.twins
        names, sizes = np.unique(groups[aside], return_counts=True)
        order = np.random.default_rng(self.seed).permutation(len(names))
        order = order[sizes[order] <= FRESH_QUERIES]
        withheld = names[order[np.cumsum(sizes[order]) <= FRESH_QUERIES]]
        return np.flatnonzero(~np.isin(groups, withheld))

    @cached_property
    def matched_queries(self) -> int:
        """How many different ones there are to distil from."""
        if self.workload is None or self.workload.stand_ins:
            return 0
        return len(self._matched(self._training(None)).queries)

    def most_k(self, recipe: Recipe) -> int:
        if recipe.base in TRUNCATIONS:
            return self.sample.source.dim
        return (self.sample.uncentred if recipe.base == "svd" else self.sample.spectrum).rank

    def require_rank(self, recipe: Recipe, k: int) -> None:
        if not (most := self.most_k(recipe)):
            raise InputError("the vectors are all the same (rank 0), so there is nothing to fit")
        if k > most and most < (1 - _MOST_NULL) * self.sample.source.dim:
            raise InputError(
                f"k is {k}, but the vectors span only {most} of their {self.sample.source.dim} "
                f"dimensions (their numerical rank); choose k of at most {most}"
            )

    def fit(self, recipe: Recipe, k: int, training: Ints | None = None) -> Transform:
        """Fit on the workload's `training` queries, or for good."""
        sample, dim = self.sample, self.sample.source.dim
        if training is None and recipe.learns and not recipe.as_published:
            training = self.learners
        self.require_rank(recipe, k)
        k = min(k, self.most_k(recipe))  # null directions hold only rounding
        record = {"method": recipe.method, "sample_size": sample.moments.count}
        matrix: Floats
        centre: Floats = np.zeros(dim)
        normalise = sample.unit
        if recipe.base in TRUNCATIONS:
            order = np.random.default_rng(self.seed).permutation(dim)
            matrix = np.zeros((dim, k))
            matrix[
                np.sort(order[:k]) if recipe.base == "random" else np.arange(k), np.arange(k)
            ] = 1
        elif recipe.base == "svd":  # a full rotation keeps unit vectors unit
            matrix, normalise = (
                sample.uncentred.directions[:, :k],
                k == dim and sample.source.metric == "cosine",
            )
        else:
            centre, gamma = sample.spectrum.mean, self._gamma(recipe, k)
            weights = sample.spectrum.prior(k, gamma)
            record["gamma"] = gamma
            if recipe.base == "spectemp" and recipe.gamma is None:
                record["knee"] = self.tempering.knee_for(k)
            if recipe.rrc:
                residuals = self.residuals(k, training)
                paper = recipe.rrc == "paper"
                weights = (
                    residuals.weights(weights) if paper else residuals.shrunken_weights(weights)
                )
                record["rrc_r2"] = residuals.r2
                if not weights.any():
                    raise NoSupport(
                        f"{recipe.method} finds no direction that favours the positives"
                    )
            matrix = sample.spectrum.matrix(weights)
        query_centre = _SHARED_MEAN * centre if recipe.tuned else centre
        if recipe.centred:
            query_centre = self._query_centre(training)
        if recipe.distilled:
            learned, matches = self._matched(self._training(training))
            matrix = distil(
                sample.spectrum, self._gamma(recipe, k), k, learned - query_centre, matches
            )
        elif recipe.needs_labels:
            learned = self._labelled.queries[self._training(training)]
        if recipe.caution is not None:
            matrix = self._refined(matrix, query_centre, recipe, training)
        if recipe.learns:
            labelled = recipe.needs_labels * len(self._training(training))
            record |= {"labelled_queries": labelled, "query_marks": marks_of(learned)}
        fitted = FitRecord.model_validate(record)
        return Transform(matrix, centre, query_centre, sample.source.metric, normalise, fitted)

    def residuals(self, k: int, training: Ints | None = None) -> Residuals:
        from eigentrim.fitting.margins import margins_of

        if self._margins is None or self._margins.first.shape[1] < k:
            self._margins = margins_of(self._labelled, k)
        margins = self._margins[self._training(training), :k]
        return Residuals.of(margins, self.sample.spectrum.values[:k])

    def _gamma(self, recipe: Recipe, k: int) -> float:
        if (fixed := PRIORS[recipe.base] if recipe.gamma is None else recipe.gamma) is not None:
            return fixed
        # A coarse code spends its bits on the strongest directions unless they are tempered more.
        return max(self.tempering.gamma(k), _COARSE_GAMMA if recipe.coarse else 0)

    def _query_centre(self, training: Ints | None) -> Floats:
        """Of all the queries, judged or not, but for those that are held out."""
        if self.queries is None:
            return self.sample.spectrum.mean
        total, count = self.queries.sum(axis=0, dtype=np.float64), len(self.queries)
        if self.workload is not None and training is not None and not self.workload.stand_ins:
            held_out = np.delete(self.workload.queries, training, axis=0)
            total, count = total - held_out.sum(axis=0, dtype=np.float64), count - len(held_out)
        return total / count

    def _matched(self, training: Ints) -> Matched:
        """A popular query counts once."""
        parts = filter(None, (self.workload and self.workload.matched(training), self._unjudged))
        queries, documents = map(np.concatenate, zip(*parts, strict=True))
        rows = unrepeated_rows(queries)
        return Matched(queries[rows], documents[rows])

    def _refined(
        self, start: Floats, centre: Floats, recipe: Recipe, training: Ints | None
    ) -> Floats:
        from eigentrim.spectral.refinement import TrainingSet, refine

        workload, rows = self._labelled, self._training(training)
        examples = TrainingSet(
            (workload.queries[rows] - centre).astype(np.float32),
            workload.documents,
            self.sample.spectrum.mean.astype(np.float32),
            workload.positives[rows],
            workload.neighbours[rows],
        )
        noise = _COARSE_NOISE if recipe.coarse else 0
        return refine(start, examples, recipe.caution or 0, noise, self.seed)

    def _training(self, training: Ints | None) -> Ints:
        if training is not None:
            return training
        return np.arange(len(self.workload.queries) if self.workload else 0)

    @property
    def _labelled(self) -> Workload:
        if self.workload is None or not self.workload.labelled:
            raise InputError("this method learns from labels; give --queries and --qrels")
        return self.workload


class NoSupport(InputError):
    """RRC's support is empty."""
