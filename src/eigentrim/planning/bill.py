"""Choosing for a server: the candidate with the smallest whole bill that keeps enough quality."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from eigentrim.errors import InputError
from eigentrim.evaluation.significance import standard_errors_ahead
from eigentrim.fitting.cross_validation import Candidate, CrossValidation
from eigentrim.fitting.fit import suited
from eigentrim.fitting.method_selection import SLIGHT_LEAD
from eigentrim.fitting.recipes import Recipe
from eigentrim.fitting.request import Request
from eigentrim.planning.budgets import Budgets
from eigentrim.stores.bills import Bill, Billing
from eigentrim.stores.codecs import Codec, Codecs

_SIZES = sorted(
    {step << doubling for step in (16, 24) for doubling in range(9)} | {8, 160, 320, 640}
)
_WORTH_REDUCING = 0.8
"""Above this share of the dimensions, a transform saves too little to pay for itself."""


class Bills:
    def __init__(
        self,
        request: Request,
        validation: CrossValidation,
        budgets: Budgets,
        codecs: Codecs,
        billing: Billing,
    ) -> None:
        self._request, self._validation, self._budgets = request, validation, budgets
        self._codecs, self.billing = codecs, billing
        self._sample = validation.workload.sample
        self._open = request.method == "auto" and request.gamma is None

    def of(self, candidate: Candidate) -> Bill:
        return self.billing.after(candidate.codec or Codec(), candidate.k, self._sample.unit)

    def for_quality(self, keep: float) -> Candidate:
        """Candidates are tried in order of price, so the first that passes is the cheapest."""
        recipe, dim = self._budgets.method[0], self._sample.source.dim
        self._validation.fitter.require_rank(recipe, 1)
        best = self._cheapest(recipe, keep, None)
        for rival in (Recipe("prefix"), Recipe("none")) if self._open else ():
            best = self._cheapest(rival, keep, best) or best
        if best is not None:
            return self._unbeaten(best)
        if not self._open or self._request.codec:
            raise InputError(f"that method and codec cannot be shown to keep {keep:g} at any size")
        return Candidate(Recipe("none"), dim, self._request.codec_named("flat"))

    def for_bytes(self, budget: int) -> Candidate:
        """The best that the budget buys, with no more behind its codes than its quality needs."""
        budgets, scores = self._budgets, self._validation.scores
        best = budgets.for_bytes(budget)
        if not self._validation.workload.labelled:
            return self._unbeaten(best)
        for smaller in (*budgets.likeliest(budget // 2), *budgets.peers(budget // 2) * self._open):
            scores(smaller)
        lighter = None if self._request.codec else self.billing.lighter(best.codec or Codec())
        if lighter is not None:
            twin = replace(best, codec=lighter)
            if standard_errors_ahead(scores(best), scores(twin)) < SLIGHT_LEAD:
                best = twin
        return self._unbeaten(best)

    def around(self, chosen: Candidate) -> list[Candidate]:
        """Larger ones, for a chart. A smaller one might win, and drawing must not change a plan."""
        if self._request.bytes:
            return self._budgets.around(chosen, (2, 4))
        recipes = (self._budgets.method[0], Recipe("prefix"), Recipe("none"))
        alike = ([c for c in self._candidates(r) if c.codec == chosen.codec] for r in recipes)
        return [c for some in alike for c in [c for c in some if c.k > chosen.k][:4:2]]

    def _cheapest(self, recipe: Recipe, keep: float, best: Candidate | None) -> Candidate | None:
        """The recipe's cheapest candidate that passes, if any is cheaper than `best`."""
        prices = {c: self.of(c).price for c in self._candidates(recipe)}
        limit = self.of(best).price if best else float("inf")
        ordered = sorted((c for c in prices if prices[c] < limit), key=prices.__getitem__)
        floats = sorted({replace(c, codec=None) for c in ordered}, key=lambda c: c.k)
        if not floats or (best and not self._keeps(floats[-1], keep)):
            return None
        # Codes do no better than the floats that they are made from, which bisection can search.
        least = floats[
            bisect_left(floats, True, hi=len(floats) - 1, key=lambda c: self._keeps(c, keep))
        ]
        passing = (self._passing(c, keep) for c in ordered if c.k >= least.k)
        return next(filter(None, passing), None)

    def _passing(self, candidate: Candidate, keep: float) -> Candidate | None:
        codec = candidate.codec or Codec()
        if not self._keeps(replace(candidate, codec=None), keep):
            return None
        if not self._keeps(candidate, keep):
            ceiling = replace(candidate, codec=self.billing.ceiling(codec))
            deeper = self.billing.deeper(codec, candidate.k)
            if deeper is None or not self._keeps(ceiling, keep):
                return None
            candidate = replace(candidate, codec=deeper)
        # A sample has fewer distractors than the whole collection.
        passes = self._keeps(candidate, keep) and self._keeps(candidate, keep, whole=True)
        return candidate if passes else None

    def _candidates(self, recipe: Recipe) -> Iterator[Candidate]:
        request, codecs, source = self._request, self._codecs, self._sample.source
        most = self._validation.fitter.most_k(recipe)
        sizes = [k for k in _SIZES if k <= min(most, _WORTH_REDUCING * source.dim)]
        if recipe.base == "none":
            sizes = [most]
        elif not self._open or not sizes:  # nothing else may take over at the full size
            sizes = sorted({*sizes, most})
        only = (
            codecs.checked(request.codec_named(request.codec), source.count)
            if request.codec
            else None
        )
        for offered in self.billing.offers(only):
            codec = offered.model_copy(update={"rescore": request.rescore})
            for k in sizes:
                yield Candidate(suited(recipe, request, codecs, codec, k), k, codec)

    def _keeps(self, candidate: Candidate, keep: float, whole: bool = False) -> bool:
        validation = self._validation
        scores = validation.scores(candidate, whole)
        return validation.workload.assured(scores, validation.held_out) >= keep

    def _unbeaten(self, chosen: Candidate) -> Candidate:
        """Give way to any that was tried and is no worse in quality, in RAM and on disk."""
        results, scores, size = (
            self._validation.results,
            self._validation.scores,
            self._budgets.size,
        )

        def beats(rival: Candidate) -> bool:
            ours, theirs = self.of(chosen).held, self.of(rival).held
            smaller = theirs.ram <= ours.ram and theirs.disk <= ours.disk
            if not smaller or size(rival) > (self._request.bytes or size(rival)):
                return False
            return all(
                scores(rival, whole).mean() >= scores(chosen, whole).mean()
                for whole in (False, True)
            )

        only = self._request.codec and (chosen.codec or Codec()).name
        rivals = [
            c for c in list(results) if c.codec and c != chosen and only in (None, c.codec.name)
        ]
        better = (c for c in rivals if beats(c))
        return max(better, key=lambda c: (results[c].mean(), -self.of(c).price), default=chosen)
