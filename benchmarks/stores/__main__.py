"""python -m benchmarks.stores DATA... --out FOLDER [--blends COUNT] [--peers NAME...]

Run it with OMP_NUM_THREADS=1 and RAYON_NUM_THREADS=1. Our collections and each set's results are
kept in FOLDER; delete the results to measure again.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

from benchmarks.common import DataSet, data_folders, markdown, write_chart
from benchmarks.stores import contenders, tasks
from eigentrim.report.charts import Axis, Series

_ROUNDS = 3
_SINGLES = 200
_SHORT = {"ours, labels": "ours+labels", "ours, no queries": "ours"}
_TUNED = 0.98
"""A peer probes the fewest lists that keep this share of its best score on training queries."""


def _settings(task, contender):
    """Each number of probes up to a little past the tuned one, and whether it is that one."""
    if len(contender.probes) == 1:
        return [(contender.probes[0], True)]
    scores = [_score(task.train, contender, probes) for probes in contender.probes]
    tuned = int(np.argmax(np.array(scores) >= _TUNED * max(scores)))
    return [(probes, at == tuned) for at, probes in enumerate(contender.probes[: tuned + 2])]


def _score(split, contender, probes):
    return float(split.score(contender.rows(contender.searcher(probes)[0](split.queries))))


def _microseconds(contender, probes, queries):
    batch, single = contender.searcher(probes)
    started = time.process_time()
    batch(queries)
    between = time.process_time()
    for query in queries[:_SINGLES]:
        single(query)
    ended = time.process_time()
    return 1e6 * (between - started) / len(queries), 1e6 * (ended - between) / _SINGLES


def measure(task, folder, peers):
    everyone = [*contenders.ours(task, folder), *contenders.peers(task, peers)]
    points = [(c, *setting) for c in everyone for setting in _settings(task, c)]
    # They take turns, so that a noisy moment hits them alike.
    rounds = [
        [_microseconds(c, probes, task.test.queries) for c, probes, _ in points]
        for _ in range(_ROUNDS)
    ]
    return [
        {
            "store": c.family,
            "index": c.name + (f", {probes} probes" if probes else ""),
            "bytes": c.bytes,
            task.measure: _score(task.test, c, probes),
            "batched µs": batched,
            "singly µs": single,
            "tuned": tuned,
        }
        for (c, probes, tuned), (batched, single) in zip(points, np.min(rounds, 0), strict=True)
    ]


def draw(rows, path):
    """Each store's frontier: the settings that no other of its own beats on both counts."""
    measure, ours, peers = list(rows[0])[3], {}, {}
    for row in sorted(rows, key=lambda row: row["batched µs"]):
        family = _SHORT.get(row["store"], row["store"])
        points = (ours if family.startswith("ours") else peers).setdefault(family, [])
        if not points or row[measure] > points[-1][1]:
            points.append((1e3 / row["batched µs"], row[measure]))
    series = [Series(name, *zip(*points, strict=True)) for name, points in (ours | peers).items()]
    write_chart(path, series, Axis("thousand queries a second, batched", log=True), Axis(measure))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="labelled data folders")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--blends", type=int, help="search this many blends of each set instead")
    parser.add_argument("--peers", nargs="*", choices=contenders.PEERS, default=contenders.PEERS)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for data in map(DataSet, data_folders(options.data)):
        task = tasks.blended(data, options.blends) if options.blends else tasks.labelled(data)
        kept = options.out / f"{task.name}.results.json"
        if not kept.exists():
            kept.write_text(json.dumps(measure(task, options.out, options.peers)))
        rows = json.loads(kept.read_text())
        draw(rows, options.out / f"speed-{task.name}.svg")
        print(f"## {task.name}\n\n{markdown([row for row in rows if row.pop('tuned')])}\n")


if __name__ == "__main__":
    main()
