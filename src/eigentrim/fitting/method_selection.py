"""Choosing a method. A challenger must beat the plain choice clearly, on held-out queries."""

from dataclasses import replace

from eigentrim.errors import InputError
from eigentrim.evaluation.significance import FEWEST_QUERIES, standard_errors_ahead
from eigentrim.fitting.cross_validation import Candidate, CrossValidation
from eigentrim.fitting.recipes import Fitter, Recipe
from eigentrim.fitting.request import OURS, TRUNCATIONS, Request

ENOUGH_FOR_CENTRE = 200
SLIGHT_LEAD = 1.0
_ENOUGH_TO_DISTIL = 1000
_FEWEST_LABELS = 50
_CAUTIONS = (0.0, 0.6)


def clear_lead(held_out: int) -> float:
    """Standard errors by which a challenger must lead. Few queries give lumpy scores."""
    return 2.0 if held_out >= ENOUGH_FOR_CENTRE else 3.0


def compares(request: Request) -> bool:
    """Whether our own additions apply, and not just a paper's method."""
    return request.method in OURS and request.gamma is None


def distils(request: Request, labelled: bool, queries: int) -> bool:
    """Distilling gives up agreement for relevance, so not where agreement is what was asked for."""
    if request.method == "distilled":
        return True
    return compares(request) and queries >= _ENOUGH_TO_DISTIL and (labelled or not request.keep)


def plain_recipe(request: Request, fitter: Fitter) -> tuple[Recipe, str]:
    """The method that was named, or what `auto` is before any labels are looked at."""
    base, rrc = request.method.removesuffix("+rrc"), request.method.endswith("+rrc")
    metric = fitter.sample.source.metric
    if not fitter.sample.unit:
        keeping = "svd" if metric == "dot" else "pca"
        if rrc or request.gamma is not None or base not in ("auto", "svd", keeping, *TRUNCATIONS):
            raise InputError(
                f"{request.method} normalises vectors, but these have different lengths, which "
                f"{metric} scores depend on; use auto or {keeping} (or --metric cosine for a file)"
            )
        if base == "auto":
            return Recipe(keeping), f"{keeping}, because these vectors' lengths carry meaning."
    if not compares(request):
        base = base.replace("auto", "spectemp")
        recipe = Recipe(base, request.gamma, rrc="paper" if rrc else "", as_published=rrc)
        return recipe, f"{recipe.method}, as asked."
    matched = fitter.matched_queries
    if distils(request, bool(fitter.workload and fitter.workload.labelled), matched):
        if matched < FEWEST_QUERIES:
            raise InputError(f"distilled needs {FEWEST_QUERIES} different queries, not {matched}")
        reason = f"Distilled from what {matched:,} queries find at full size."
        return Recipe(centred=True, distilled=True), reason
    count = 0 if fitter.queries is None else len(fitter.queries)
    recipe = Recipe(centred=count >= ENOUGH_FOR_CENTRE)
    if recipe.centred:
        return recipe, f"SpecTemp, with queries centred on the mean of the {count:,} given."
    return recipe, f"SpecTemp; centring queries takes {ENOUGH_FOR_CENTRE} of them, not {count}."


def choose_recipe(request: Request, k: int, validation: CrossValidation) -> tuple[Recipe, str]:
    plain, reason = plain_recipe(request, validation.fitter)
    workload, held_out = validation.workload, len(validation.held_out)
    open_choice = compares(request) and request.method != "distilled"
    if not (open_choice and workload.labelled and workload.sample.unit):
        return plain, reason
    refined = [replace(plain, caution=caution) for caution in _CAUTIONS]

    def mean(recipe: Recipe) -> float:
        return float(validation.scores(Candidate(recipe, k)).mean())

    def lead(challenger: Recipe, incumbent: Recipe) -> float:
        return standard_errors_ahead(
            *(validation.scores(Candidate(r, k)) for r in (challenger, incumbent))
        )

    if request.method == "refined":
        return max(refined, key=mean), "refined, as asked."
    if held_out < _FEWEST_LABELS:
        return plain, f"{reason} {held_out} labelled queries are too few to compare methods on."

    # What the same queries would give without labels stands, unless the labels overrule it.
    challengers = [
        Recipe(),
        Recipe(centred=True),
        Recipe(centred=plain.centred, rrc="paper"),
        Recipe(centred=plain.centred, rrc="shrunken"),
        *(replace(recipe, centred=True) for recipe in refined),
    ]
    winners = [r for r in challengers if r != plain and lead(r, plain) >= clear_lead(held_out)]
    best = max(winners, key=mean, default=plain)
    others = dict.fromkeys(r for r in (plain, *challengers) if r != best)
    table = "; ".join(f"{recipe.label} {mean(recipe):.3f}" for recipe in others)
    verdict = "a clear lead" if winners else "and nothing beat it clearly"
    return best, (
        f"{best.label}: nDCG@10 {mean(best):.3f} on {held_out:,} held-out queries at k = {k}, "
        f"{verdict} ({table})."
    )
