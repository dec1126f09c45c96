"""Choosing k, the codec, its lists and its probes: for a size, or for a share of quality."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice

from eigentrim.arrays import Floats
from eigentrim.errors import InputError
from eigentrim.evaluation.significance import standard_errors_ahead
from eigentrim.fitting.cross_validation import Candidate, CrossValidation
from eigentrim.fitting.fit import suited
from eigentrim.fitting.method_selection import SLIGHT_LEAD, choose_recipe, clear_lead, plain_recipe
from eigentrim.fitting.recipes import Recipe
from eigentrim.fitting.request import Request
from eigentrim.planning.probes import with_best_probes
from eigentrim.stores.codecs import Codec, Codecs

_ALONE = Recipe("none")
_AMONG_SEVERAL = 1.0
"""One of several codecs often leads by luck, so each needs this many more standard errors."""
_LARGE_DIM = 1024
_USUAL_K = 256
_AGREEMENT_BIAS = 0.05
"""Agreement may favour one setting over another by this share, with no gain in relevance."""
_SLOW = 0.1
"""A candidate marked down by this share is first checked against what floats score."""
_TIME_WEIGHT = 0.5
_FIRST_SIZES, _NEXT_SIZES = 7, 3
_WIDER = 3
_FEWEST_LISTS, _ROWS_PER_LIST = 256, 32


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
        k = first[0].k if first else max(1, min(most // 2, _USUAL_K))
        return choose_recipe(self._request, k, self._validation)

    def for_bytes(self, budget: int) -> Candidate:
        validation, workload = self._validation, self._validation.workload
        validation.fitter.require_rank(self.method[0], 1)
        ours = self._options(self.method[0], budget)
        if not ours:
            raise InputError(
                f"no {self._codecs.store} codec that was allowed fits in {budget} bytes"
            )
        clear = clear_lead(len(validation.held_out))
        peers = self.peers(budget) if self._open else []
        others = list(_first_of_each_codec(ours).values())[1:3]
        if not workload.sample.unit:  # no setting is safe to assume
            best = self._best(self._best(ours[0], ours[1:], SLIGHT_LEAD), peers, clear)
        elif workload.labelled:  # the choice without labels stands, unless they overrule it
            best = self._best(ours[0], others + peers, clear + _AMONG_SEVERAL)
        else:  # agreement cannot judge the method, but it shows a codec that fails
            best = self._best(ours[0], others, clear, _AGREEMENT_BIAS)
        return self._probing(self._best(best, self._other_lists(best), clear), None)

    def for_quality(self, keep: float) -> Candidate:
        """The smallest candidate that should still keep this share on fresh queries.

        A slower one must be smaller in proportion to the square root of its time.
        """
        best = None
        for family in self._families():
            if best is not None:
                bar = self._expense(best.probing(self._request.nprobe), False)
                family = [c for c in family if self._expense(c, False) < bar]
                if not (family and self._passing(family[-1], keep, False)):
                    continue
            found = filter(None, (best, self._smallest(family, keep)))
            best = min(found, key=lambda c: self._expense(c, True), default=None)
        if best is not None:
            tuned = self._probing(best, keep)
            return tuned if self._keeps(tuned, keep, True) else best
        if not self._open or self._request.codec:
            raise InputError(f"that method and codec cannot be shown to keep {keep:g} at any size")
        return Candidate(_ALONE, self._source.dim, self._request.codec_named("flat"))

    def around(
        self, chosen: Candidate, factors: Sequence[float] = (0.5, 1, 2, 4)
    ) -> list[Candidate]:
        """Other sizes and the peers, for a chart."""
        budgets = (round(self.size(chosen) * factor) for factor in factors)
        return [c for budget in budgets for c in (*self.likeliest(budget), *self.peers(budget))]

    def size(self, candidate: Candidate) -> float:
        source, codec = self._source, candidate.codec or Codec()
        return self._codecs.footprint(codec, source.dim, candidate.k, source.count).code

    def ladder(self) -> list[int]:
        sizes = (step << doubling for doubling in range(14) for step in (8, 12))
        most = 4 * self._source.dim
        return [*(size for size in sizes if size < most), most]

    def peers(self, budget: int) -> list[Candidate]:
        """Quantisation alone, and prefix truncation, at their likeliest settings."""
        dim = self._source.dim
        hopeless = dim > _LARGE_DIM and dim > 16 * budget  # and slow to train
        alone = [] if hopeless else self._options(_ALONE, budget, dim)
        return alone[:1] + [c for c in self._options(Recipe("prefix"), budget)[:1] if c.k < dim]

    def likeliest(self, budget: int) -> list[Candidate]:
        return self._options(self.method[0], budget)[:1]

    def _families(self) -> list[list[Candidate]]:
        """Candidates of one kind, in order of size. Where lengths vary, any codec may be best."""
        families: dict[str, dict[Candidate, None]] = {"": {}}
        for budget in self.ladder():
            ours = self._options(self.method[0], budget)
            kinds = {"": ours[0]} if ours else {}
            if not self._validation.workload.sample.unit:
                kinds |= _first_of_each_codec(ours)
            if self._open:
                kinds |= {peer.recipe.base: peer for peer in self.peers(budget)}
            for kind, candidate in kinds.items():
                families.setdefault(kind, {})[candidate] = None
        return list(map(list, families.values()))

    def _smallest(self, family: list[Candidate], keep: float) -> Candidate | None:
        """Bisects a few sizes at a time, from the bottom: large codes are slow to train."""
        first = 0
        for end in range(_FIRST_SIZES, len(family) + _FIRST_SIZES, _NEXT_SIZES):
            end = min(end, len(family))
            first = bisect_left(
                family, True, first, end, key=lambda c: bool(self._passing(c, keep, False))
            )
            if first < end:
                break
        # A sample has fewer distractors than the whole collection.
        passing = filter(None, (self._passing(c, keep, True) for c in family[first:]))
        found = list(islice(passing, 1))
        if found and found[0] not in family:  # with more probes, the next size may be cheaper
            found += islice(passing, 1)
        return min(found, key=lambda c: self._expense(c, True), default=None)

    def _passing(self, candidate: Candidate, keep: float, whole: bool) -> Candidate | None:
        """The candidate if it keeps enough, with more probes if real queries lack only that."""
        if self._keeps(candidate, keep, whole):
            return candidate
        codec = self._validation.settled(candidate)
        fixed = self._request.nprobe or self._validation.workload.stand_ins
        if fixed or not (codec.nlist and codec.nprobe):
            return None
        wider = candidate.probing(min(codec.nlist, _WIDER * codec.nprobe))
        return wider if self._keeps(wider, keep, whole) else None

    def _probing(self, candidate: Candidate, keep: float | None) -> Candidate:
        if self._codecs.local is None or self._request.nprobe:
            return candidate
        return with_best_probes(candidate, self._validation, self._codecs.local, keep)

    def _other_lists(self, candidate: Candidate) -> list[Candidate]:
        """Lists that must mostly be probed only cost time, and where few are, more may save it."""
        codec = self._validation.settled(candidate)
        fixed = self._request.nlist or self._request.nprobe or self._validation.workload.stand_ins
        if fixed or not (codec.nlist and codec.nprobe) or codec.nlist < _FEWEST_LISTS:
            return []
        nlist = codec.nlist // 4 if 4 * codec.nprobe > codec.nlist else 2 * codec.nlist
        if _ROWS_PER_LIST * nlist > len(self._validation.workload.sample.documents):
            return []
        return [replace(candidate, codec=codec.model_copy(update={"nlist": nlist, "nprobe": None}))]

    def _cost(self, candidate: Candidate, settled: bool) -> float:
        """With the probes that training `settled` on, or else the usual ones."""
        if (local := self._codecs.local) is None:
            return 1
        codec = self._validation.settled(candidate) if settled else candidate.codec or Codec()
        return local.cost(codec, candidate.k, self._source.count)

    def _expense(self, candidate: Candidate, settled: bool) -> float:
        return self.size(candidate) * math.pow(self._cost(candidate, settled), _TIME_WEIGHT)

    def _keeps(self, candidate: Candidate, keep: float, whole: bool) -> bool:
        scores = self._validation.scores(candidate, whole)
        return self._validation.workload.assured(scores, self._validation.held_out) >= keep

    def _options(self, recipe: Recipe, budget: int, least_k: int = 1) -> list[Candidate]:
        request, codecs, count = self._request, self._codecs, self._source.count
        only = request.codec and codecs.checked(request.codec_named(request.codec), count).name
        sizes = range(least_k, self._validation.fitter.most_k(recipe) + 1)
        found = []
        for k, offered in codecs.within(budget, sizes, count, only):
            codec = request.codec_named(offered.name, offered.m)
            found.append(Candidate(suited(recipe, request, codecs, codec, k), k, codec))
        return found

    def _best(
        self, incumbent: Candidate, challengers: list[Candidate], lead: float, handicap: float = 0
    ) -> Candidate:
        """Each challenger's scores are marked down for the time that it adds, or up if it saves."""
        local = self._codecs.local
        count = self._source.count
        price = local.price(incumbent.codec or Codec(), incumbent.k, count) if local else 0

        def worth(candidate: Candidate, settled: bool) -> float:
            doublings = math.log2(self._cost(candidate, settled) / self._cost(incumbent, True))
            return 1 - handicap - price * doublings

        def scores(candidate: Candidate) -> Floats:
            return self._validation.scores(candidate) * worth(candidate, True)

        def hopeless(candidate: Candidate) -> bool:
            """Even codes that lost nothing would not be worth its time."""
            alike = candidate.recipe.method == incumbent.recipe.method
            if not (alike and (share := worth(candidate, False)) < 1 - _SLOW):
                return False
            floats = Candidate(self.method[0], max(candidate.k, incumbent.k))
            return bool(share * self._validation.scores(floats).mean() < standing.mean())

        standing = self._validation.scores(incumbent)
        hopeful = (c for c in challengers if not hopeless(c))
        ahead = [c for c in hopeful if standard_errors_ahead(scores(c), standing) >= lead]
        return max(ahead, key=lambda candidate: scores(candidate).mean(), default=incumbent)


def _first_of_each_codec(candidates: list[Candidate]) -> dict[str, Candidate]:
    firsts: dict[str, Candidate] = {}
    for candidate in candidates:
        firsts.setdefault((candidate.codec or Codec()).name, candidate)
    return firsts
