"""Choosing k and the codec together: for a number of bytes, or for a share of quality."""

from bisect import bisect_left
from functools import cached_property

from eigentrim.errors import InputError
from eigentrim.evaluation.significance import Interval, standard_errors_ahead
from eigentrim.fitting.cross_validation import Candidate, CrossValidation
from eigentrim.fitting.fit import suited
from eigentrim.fitting.method_selection import SLIGHT_LEAD, choose_recipe, clear_lead, plain_recipe
from eigentrim.fitting.recipes import Recipe
from eigentrim.fitting.request import Request
from eigentrim.stores.codecs import Codecs

_ALONE = Recipe("none")
_LARGE_DIM = 1024


class Budgets:
    def __init__(self, request: Request, validation: CrossValidation, codecs: Codecs) -> None:
        self._request, self._validation, self._codecs = request, validation, codecs
        self._source = validation.workload.sample.source
        self._open = request.method == "auto" and request.gamma is None

    @cached_property
    def method(self) -> tuple[Recipe, str]:
        """Methods are compared once, in float32, at about the k that will be used."""
        plain = plain_recipe(self._request, self._validation.fitter)[0]
        most = self._validation.fitter.most_k(plain)
        first = self._options(plain, self._request.bytes)[:1] if self._request.bytes else []
        return choose_recipe(
            self._request, first[0].k if first else max(1, most // 2), self._validation
        )

    def for_bytes(self, budget: int) -> Candidate:
        self._validation.fitter.require_rank(self.method[0], 1)
        ours = self._options(self.method[0], budget)
        if not ours:
            raise InputError(
                f"no {self._codecs.store} codec that was allowed fits in {budget} bytes"
            )
        if not self._validation.workload.labelled:  # agreement misjudges both k and the method
            return ours[0]
        best = self._best(ours[0], ours[1:], SLIGHT_LEAD)
        rivals = self.peers(budget) if self._open else []
        return self._best(best, rivals, clear_lead(len(self._validation.held_out)))

    def for_quality(self, keep: float) -> Candidate:
        """The smallest candidate that should still keep this share on fresh queries."""
        rungs = [budget for budget in self.ladder() if self._contenders(budget)]

        def passing(budget: int, whole: bool) -> Candidate | None:
            return next((c for c in self._contenders(budget) if self._keeps(c, keep, whole)), None)

        first = bisect_left(rungs, True, key=lambda budget: passing(budget, False) is not None)
        for budget in rungs[first:]:  # a sample has fewer distractors than the whole collection
            if found := passing(budget, True):
                return found
        if not self._open or self._request.codec:
            raise InputError(f"that method and codec cannot be shown to keep {keep:g} at any size")
        return Candidate(_ALONE, self._source.dim, self._request.codec_named("flat"))

    def ladder(self) -> list[int]:
        sizes = (step << doubling for doubling in range(14) for step in (8, 12))
        return [size for size in sizes if size <= 3 * self._source.dim]

    def peers(self, budget: int) -> list[Candidate]:
        """Quantisation alone, and prefix truncation, at their likeliest settings."""
        dim = self._source.dim
        hopeless = dim > _LARGE_DIM and dim > 16 * budget  # and slow to train
        alone = [] if hopeless else self._options(_ALONE, budget, dim)
        return alone[:1] + [c for c in self._options(Recipe("prefix"), budget)[:1] if c.k < dim]

    def likeliest(self, budget: int) -> list[Candidate]:
        return self._options(self.method[0], budget)[:1]

    def _contenders(self, budget: int) -> list[Candidate]:
        return self.likeliest(budget) + (self.peers(budget) if self._open else [])

    def _keeps(self, candidate: Candidate, keep: float, whole: bool) -> bool:
        baseline = self._validation.workload.baseline[self._validation.held_out]
        return Interval.of_ratio(self._validation.scores(candidate, whole), baseline).low >= keep

    def _options(self, recipe: Recipe, budget: int, least_k: int = 1) -> list[Candidate]:
        request, codecs, count = self._request, self._codecs, self._source.count
        only = request.codec and codecs.checked(request.codec_named(request.codec), count).name
        sizes = range(least_k, self._validation.fitter.most_k(recipe) + 1)
        found = []
        for k, offered in codecs.within(budget, sizes, count, only):
            codec = request.codec_named(offered.name, offered.m)
            found.append(Candidate(suited(recipe, request, codecs, codec, k), k, codec))
        return found

    def _best(self, incumbent: Candidate, challengers: list[Candidate], lead: float) -> Candidate:
        scores = self._validation.scores
        standing = scores(incumbent)
        ahead = [c for c in challengers if standard_errors_ahead(scores(c), standing) >= lead]
        return max(ahead, key=lambda candidate: scores(candidate).mean(), default=incumbent)
