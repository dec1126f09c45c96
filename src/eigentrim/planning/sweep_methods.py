"""The methods that a sweep compares: those of `fit`, and the papers' oracle and ablations."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from eigentrim.arrays import Floats
from eigentrim.errors import InputError
from eigentrim.fitting.fit import recipe_at
from eigentrim.fitting.recipes import Fitter, NoSupport
from eigentrim.fitting.request import METHODS, OURS, Request
from eigentrim.labels import LabeledQueries
from eigentrim.progress import silent
from eigentrim.spectral.rrc import Residuals
from eigentrim.transform import Transform

ORACLE = "oracle"
_GAMMAS = np.linspace(0, 1, 11).round(1).tolist()
_ABLATIONS: dict[str, Callable[[Residuals, Floats], Floats]] = {
    "rrc-support": lambda residuals, prior: prior * (residuals.evidence > 0),
    "rrc-direct": lambda residuals, _: residuals.evidence,
    "rrc-shrunken": Residuals.shrunken_weights,
}
_NAMES = (*(name for name in METHODS if name != "none"), "gamma=G", ORACLE, *_ABLATIONS)


@dataclass(frozen=True)
class Method:
    name: str
    k: int
    requests: tuple[Request, ...]
    """The oracle has several, of which the best on the scored queries is reported."""

    @classmethod
    def named(cls, name: str, k: int, tail: float, queries: LabeledQueries) -> Self:
        kind, fixed, value = name.partition("=")
        if (f"{kind}=G" if fixed else name) not in _NAMES:
            raise InputError(f"no method {name!r}; choose from {', '.join(_NAMES)}")
        if name in _ABLATIONS and not queries.qrels:
            raise InputError(f"{name} learns from labels; give --qrels")
        gammas = [value] if fixed else _GAMMAS if name == ORACLE else [None]
        method = name if name in METHODS else "spectemp"
        asked = (Request.of(queries, k=k, method=method, gamma=g, tail=tail) for g in gammas)
        return cls(name, k, tuple(asked))

    @property
    def learns(self) -> bool:
        """From queries, so it must be scored on others."""
        return self.name in (*OURS, *_ABLATIONS) or self.name.endswith("+rrc")

    def fit(self, request: Request, fitter: Fitter) -> Transform:
        transform = fitter.fit(recipe_at(self.k, request, fitter, silent)[0], self.k)
        if (weigh := _ABLATIONS.get(self.name)) is None:
            return transform
        spectrum = fitter.sample.spectrum
        prior = spectrum.prior(transform.k, transform.gamma or 0)
        if not (weights := weigh(fitter.residuals(transform.k), prior)).any():
            raise NoSupport(f"{self.name} finds no direction that favours the positives")
        return replace(transform, matrix=spectrum.matrix(weights))


def usual_methods(unit: bool, metric: str, labelled: bool) -> list[str]:
    """The papers' columns, as far as they apply."""
    if not unit:
        return ["prefix", "random", "svd" if metric == "dot" else "pca"]
    return ["prefix", "random", "pca", "whitening", "spectemp", *["spectemp+rrc"] * labelled]
