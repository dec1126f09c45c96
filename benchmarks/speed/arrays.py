"""Fitting, projecting and starting up."""

import faiss
import numpy as np
from sklearn.decomposition import PCA

from benchmarks.speed.tools import cli, fastest, process, row, synthetic, synthetic_file
from eigentrim import LabeledQueries, fit
from eigentrim.arrays import unit

SIZES = [
    (10_000, 384),
    (10_000, 1536),
    (10_000, 4096),
    (100_000, 1536),
    (1_000_000, 384),
    (1_000_000, 1536),
]


def startup(options):
    bare = min(process("-c", "pass").seconds for _ in range(5))
    for work, words in (
        ("`import eigentrim`", ("-c", "import eigentrim")),
        ("`--help`", ("-m", "eigentrim", "--help")),
    ):
        yield row(work, "", min(process(*words).seconds for _ in range(5)), "Python alone", bare)


def fitting(options):
    fit(synthetic(500, 32), 8)  # imports are timed through the CLI, below
    for count, dim in SIZES:
        yield from _fit_and_project(synthetic(count, dim))
    path = synthetic_file(options.scratch / "fit.npy", 100_000, 1536)
    script = f"import faiss, numpy; faiss.PCAMatrix(1536, 256).train(numpy.load({str(path)!r}))"
    ours = cli("fit", path, "--k", 256, "-o", options.scratch / "fit.json").seconds
    yield row(
        "`eigentrim fit`",
        "100,000 × 1536",
        ours,
        "a `PCAMatrix` script",
        process("-c", script).seconds,
    )


def _fit_and_project(vectors):
    count, dim = vectors.shape
    k, size = dim // 6, f"{count:,} × {dim}"
    peers = {"scikit-learn": lambda: PCA(k, svd_solver="covariance_eigh").fit(vectors)}
    if dim < 4096:  # beyond that FAISS's eigensolver is far slower than scikit-learn's
        peers["FAISS `PCAMatrix`"] = lambda: faiss.PCAMatrix(dim, k).train(vectors)
    rounds = 2 if count * dim * dim < 3e11 else 1
    ours, *theirs = fastest(lambda: fit(vectors, k), *peers.values(), rounds=rounds)
    yield from (row("fit", size, ours, *peer) for peer in zip(peers, theirs, strict=True))
    transform = fit(vectors[:5000], k)
    ours, bare = fastest(
        lambda: transform.documents(vectors), lambda: vectors @ transform.matrix, rounds=rounds + 1
    )
    yield row("bulk projection", size, ours, "bare product", bare)


def rrc(options):
    for count, dim in ((10_000, 384), (100_000, 1536)):
        vectors, k = synthetic(count, dim), dim // 6
        queries = unit(vectors[:5000] + synthetic(5000, dim, seed=1))
        labels = LabeledQueries(queries, {n: [n] for n in range(5000)})

        def plain(vectors=vectors, k=k, queries=queries):
            fit(vectors, k)
            faiss.knn(queries, vectors, 200, faiss.METRIC_INNER_PRODUCT)

        ours, theirs = fastest(
            lambda v=vectors, k=k, q=labels: fit(v, k, method="spectemp+rrc", queries=q),
            plain,
            rounds=2,
        )
        yield row(
            "RRC, 5,000 queries", f"{count:,} × {dim}", ours, "fit + FAISS exact search", theirs
        )


def memory(options):
    np.save(queries := options.scratch / "queries.npy", synthetic(100, 1536, seed=1))
    for count in options.memory_sizes:
        path, target = (
            synthetic_file(options.scratch / "large.npy", count, 1536),
            f"faiss:{options.scratch}/m{count}",
        )
        commands = {
            "migrate to FAISS, 32 B codes": (
                "migrate",
                path,
                target,
                "--k",
                256,
                "--codec",
                "opq",
                "--m",
                32,
            ),
            "verify": ("verify", path, target, "--keep", 0),
            "evaluate": ("evaluate", target, "--source", path, "--queries", queries),
            "search": ("search", target, "--queries", queries),
        }
        for work, words in commands.items():
            used = cli(*words)
            yield {
                "work": work,
                "size": f"{count:,} × 1536",
                "seconds": used.seconds,
                "peak MB": round(used.megabytes),
            }
        path.unlink()
