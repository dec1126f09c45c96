"""The papers' experiments: methods by k, SpecTemp against a searched γ, RRC's ablations, codecs."""

import tempfile
from dataclasses import replace

import numpy as np

from eigentrim import CompressedCollection
from eigentrim.executors import Threads
from eigentrim.fitting.fit import prepare
from eigentrim.fitting.recipes import Recipe
from eigentrim.fitting.request import Request
from eigentrim.progress import silent
from eigentrim.stores.locations import open_source

SEEDS = (1999, 5, 2026)
GAMMAS = np.linspace(0, 1, 11)


def methods(data, options):
    """A seed draws `random`'s coordinates, and the 80% of the labels that RRC learns from."""
    source = open_source(data.documents, ids=data.ids)
    fitter = prepare(source, Request(k=1), data.train, True, Threads(), silent)
    count, rows = len(fitter.workload.queries), []
    shares = [np.random.default_rng(seed).permutation(count)[: count * 4 // 5] for seed in SEEDS]

    def score(transform):
        return float(data.ndcg_of(transform).mean())

    def random(k, seed):
        fitter.seed = seed
        return score(fitter.fit(Recipe("random"), k))

    def ablated(spectemp, k, weights):
        found = (weights(fitter.residuals(k, share)) for share in shares)
        matrix = fitter.sample.spectrum.matrix
        return float(np.mean([score(replace(spectemp, matrix=matrix(w))) for w in found]))

    for k in (data.dim // 2, data.dim // 3, data.dim // 6):
        spectemp = fitter.fit(Recipe(), k)
        prior = fitter.sample.spectrum.prior(k, spectemp.gamma)
        grid = [score(fitter.fit(Recipe(gamma=gamma), k)) for gamma in GAMMAS]
        rows.append(
            {
                "k": k,
                "prefix": score(fitter.fit(Recipe("prefix"), k)),
                "random": float(np.mean([random(k, seed) for seed in SEEDS])),
                "PCA": grid[0],
                "whitening": grid[-1],
                "SpecTemp (γ)": f"{score(spectemp):.2f} ({spectemp.gamma:.4f})",
                "best γ on test": f"{max(grid):.2f} ({GAMMAS[np.argmax(grid)]:.1f})",
                "+ RRC": ablated(spectemp, k, lambda r, p=prior: r.weights(p)),
                "support only": ablated(spectemp, k, lambda r, p=prior: p * (r.evidence > 0)),
                "direct ê": ablated(spectemp, k, lambda r: r.evidence),
                "shrunken": ablated(spectemp, k, lambda r, p=prior: r.shrunken_weights(p)),
            }
        )
    return rows


def codecs(data, options):
    """SpecTemp at a third of the dimensions, in real FAISS indexes with default settings."""
    row = {}
    for codec in ("flat", "fp16", "sq8", "sq4", "binary", "ivfpq", "opq", "fastscan"):
        with (
            tempfile.TemporaryDirectory() as folder,
            CompressedCollection.migrate(
                data.documents,
                f"faiss:{folder}",
                ids=data.ids,
                k=data.dim // 3,
                method="spectemp",
                codec=codec,
            ) as docs,
        ):
            row[codec] = f"{data.ndcg_in(docs).mean():.2f} ({docs.info()['bytes_per_vector']})"
    return [row]
