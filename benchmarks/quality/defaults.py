"""What the default settings achieve, and whether the planner's promises hold."""

import tempfile
import time

import numpy as np

from eigentrim import CompressedCollection, fit, plan

SIZES = {"labels": (16, 32), "queries": (16, 32), "no queries": (16, 24, 32)}


def _built(data, made):
    with (
        tempfile.TemporaryDirectory() as folder,
        CompressedCollection.migrate(
            data.documents, f"faiss:{folder}", ids=data.ids, transform=made
        ) as docs,
    ):
        return data.ndcg_in(docs)


def _planned(data, given, queries, **asked):
    started = time.process_time()
    made = plan(data.documents, ids=data.ids, queries=queries, **asked)
    seconds, estimate = time.process_time() - started, made.estimate
    return {
        **asked,
        "given": given,
        "chose": f"{made.method}, k={made.k}, {made.codec.name}",
        "stored": int(made.bytes_per_vector),
        "fixed": made.after.fixed,
        "low": 100 * estimate.score.low,
        "estimate": 100 * estimate.score.value,
        "seconds": seconds,
        "scores": _built(data, made).tolist(),
    }


def budgets(data, options):
    queries = {"labels": data.train, "queries": data.train.vectors, "no queries": None}
    return [
        _planned(data, given, queries[given], bytes=size)
        for given, sizes in SIZES.items()
        for size in sizes
    ]


def promises(data, options):
    rows = [
        _planned(data, "labels", data.train, keep=keep, seed=seed)
        for keep, seed in ((0.95, 1), (0.99, 2))
    ]
    if (data.folder / "train_overlapping").exists():
        rows.append(_planned(data, "overlapping labels", data.split("train_overlapping"), bytes=16))
    return rows


def auto(data, options):
    """`auto` minus SpecTemp. With 20 and 80 queries, the worst of three draws."""
    rows = []
    for k in (data.dim // 2, data.dim // 3, data.dim // 6):
        spectemp = float(data.ndcg_of(fit(data.documents, k, method="spectemp")).mean())

        def gain(queries, k=k, spectemp=spectemp):
            transform = fit(data.documents, k, queries=queries, ids=data.ids)
            return float(data.ndcg_of(transform).mean()) - spectemp, transform.method

        few = {
            f"{n} labelled": min(gain(data.some_training(n, seed))[0] for seed in range(3))
            for n in (20, 80)
        }
        unlabelled, (lead, method) = gain(data.train.vectors)[0], gain(data.train)
        kept = (spectemp + lead) / data.uncompressed.mean()
        rows.append(
            {
                "k": k,
                "SpecTemp": spectemp,
                **few,
                "all, unlabelled": unlabelled,
                "all": lead,
                "chose": method,
                "of uncompressed": f"{kept:.1%}",
            }
        )
    return rows


def thresholds(data, options):
    """Hits that pass a threshold at d/3 dimensions, as a share of those that passed before."""
    queries, row = data.test.vectors[:500], {}
    original = queries @ data.documents.T
    bars = [
        np.partition(original.ravel(), -n * len(queries))[-n * len(queries)] for n in (1, 10, 100)
    ]
    for name, given in (
        ("labels", data.train),
        ("queries", data.train.vectors),
        ("no queries", None),
    ):
        transform = fit(data.documents, data.dim // 3, queries=given, ids=data.ids)
        projected, scale = transform.project(queries)
        native = projected @ transform.documents(data.documents).T
        shares = [(native >= scale.to_native(bar)).sum() / (original >= bar).sum() for bar in bars]
        row[name] = " / ".join(f"{share:.2f}" for share in shares)
    return [row]
