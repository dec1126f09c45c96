"""python -m benchmarks.quality.clicks DATA...

Click logs simulated from the training queries, as labels: corrected, and at face value.
"""

import sys
import warnings

import numpy as np

from benchmarks.common import DataSet, data_folders, markdown
from eigentrim import LabeledQueries
from eigentrim.evaluation.exact import TopK
from eigentrim.evaluation.significance import p_value
from eigentrim.executors import Threads
from eigentrim.fitting.fit import prepare
from eigentrim.fitting.recipes import Recipe
from eigentrim.fitting.request import Request
from eigentrim.progress import silent
from eigentrim.stores.binding import bound
from eigentrim.stores.locations import open_source

K, SHOWN = 64, 20
GOOD, STRAY = 0.9, 0.1
LOGS = {
    "20 sessions": {},
    "steeper bias": {"slope": 1.5},
    "fixed ranking": {"jitter": 0},
    "3 sessions": {"sessions": 3},
    "clicked rows only": {"only_clicks": True},
}


def simulated(data, rows, scores, sessions=20, slope=1, jitter=0.02, only_clicks=False):
    """Result r is looked at with probability r^−slope; `jitter` is noise on the ranker's scores."""
    rng, shape = np.random.default_rng(0), (sessions, *rows.shape)
    queries = np.broadcast_to(np.array(data.train.ids)[:, None], shape)
    documents = np.array(data.ids)[rows]
    good = [
        [document in data.train.qrels[query] for document in shown]
        for query, shown in zip(data.train.ids, documents, strict=True)
    ]
    ranks = 1 + np.argsort(np.argsort(-scores + jitter * rng.normal(size=shape)))
    clicked = rng.random(shape) < np.where(good, GOOD, STRAY) / ranks**slope
    log = {"query": queries, "doc": np.broadcast_to(documents, shape), "position": ranks}
    kept = clicked if only_clicks else np.ones(shape, bool)
    return {name: cells[kept].tolist() for name, cells in (log | {"clicked": clicked}).items()}


def counted(log):
    counts = {}
    for query, document, click in zip(log["query"], log["doc"], log["clicked"], strict=True):
        if click:
            counts.setdefault(query, {})[document] = counts.get(query, {}).get(document, 0) + 1
    return counts


def run(data):
    source = open_source(data.documents, ids=data.ids)

    def learned(labels):
        queries = bound(LabeledQueries(data.train.vectors, labels, data.train.ids), source)
        fitter = prepare(source, Request(k=K), queries, False, Threads(), silent)
        recipe = Recipe(centred=True, caution=0 if labels else None)
        return data.ndcg_of(fitter.fit(recipe, K))

    top = TopK(data.train.vectors, SHOWN, "dot")
    top.add(data.documents)
    yield {"set": data.name, "log": "no labels", "corrected": learned(None).mean()}
    yield {"set": data.name, "log": "true labels", "corrected": learned(data.train.qrels).mean()}
    for name, how in LOGS.items():
        log = simulated(data, *top.result(), **how)
        counts, ours = counted(log), learned(log)
        rivals = {"any click": {q: list(c) for q, c in counts.items()}, "click counts": counts}
        row = {"set": data.name, "log": name, "corrected": ours.mean()}
        for rival, labels in rivals.items():
            theirs = learned(labels)
            mark = (
                "" if p_value(ours, theirs) >= 0.05 else "▼" if theirs.mean() < ours.mean() else "▲"
            )
            row[rival] = f"{theirs.mean():.2f} {mark}".strip()
        yield row


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for folder in data_folders(sys.argv[1:]):
        print(markdown(list(run(DataSet(folder)))), flush=True)
