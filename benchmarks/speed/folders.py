"""Filters, small saves and size on disk, for FAISS folders of a small and a large size.

python -m benchmarks.speed.folders --data FOLDER [--sizes 10000 1000000] [--bytes 32]

Each point is a blend of two of the data set's documents, so that any number can be made.
"""

import argparse
import tempfile
import time
import uuid
from pathlib import Path

import faiss
import numpy as np

from benchmarks.common import DataSet, markdown
from eigentrim import CompressedCollection, plan
from eigentrim.arrays import unit

SAVES, QUERIES, BATCH = 200, 200, 20_000
FILTERS = {
    "none": lambda n: None,
    "10%": lambda n: {"must": [{"key": "tenth", "match": {"value": n % 10}}]},
    "1%": lambda n: {"must": [{"key": "tenant", "range": {"gte": n, "lt": n + 10}}]},
    "0.1%": lambda n: {"must": [{"key": "tenant", "match": {"value": n}}]},
    "nothing": lambda n: {"must": [{"key": "tenant", "match": {"value": -1 - n}}]},
}


def blends(documents, count, rng):
    out = np.empty((count, documents.shape[1]), np.float32)
    for at in range(0, count, BATCH):
        first, second = rng.integers(len(documents), size=(2, len(out[at : at + BATCH])))
        out[at : at + BATCH] = unit(documents[first] + 0.5 * documents[second])
    return out


def new_ids(count, rng):
    return [str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(count)]


def on_disk(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


def cpu(call, *arguments, **options):
    started = time.process_time()
    call(*arguments, **options)
    return time.process_time() - started


def size_row(docs, folder, estimate):
    info, count = docs.info(), len(docs)
    beyond = (on_disk(folder) - count * info["bytes_per_vector"]) / count
    promised = count * estimate.disk + estimate.fixed
    return {
        "points": count,
        "codec": f"{info['codec']}, {info['bytes_per_vector']} B",
        "ids, B a point": info["footprint"]["ids"],
        "all but codes, B a point": beyond,
        "estimate ÷ folder": promised / on_disk(folder),
        "lists, probed": f"{info['nlist']}, {info['nprobe']}",
        "opening, CPU ms": 1e3 * cpu(CompressedCollection.open, f"faiss:{folder}"),
    }


def save_rows(docs, vectors, ids, rng):
    """Wall time, which the disk's flushes dominate. The mean includes rewriting the index."""
    works = {
        "add": lambda n: docs.upsert(new_ids(1, rng), vectors[n]),
        "replace": lambda n: docs.upsert([ids[n]], vectors[n + 1]),
        "delete": lambda n: docs.delete([ids[n]]),
    }
    for name, work in works.items():
        times, used = [], time.process_time()
        for n in range(SAVES):
            started = time.perf_counter()
            work(n)
            docs.save()
            times.append(1e3 * (time.perf_counter() - started))
        yield {
            "points": len(ids),
            "one point, then save": name,
            "median, ms": float(np.median(times)),
            "mean, ms": float(np.mean(times)),
            "mean CPU, ms": 1e3 * (time.process_time() - used) / SAVES,
        }


def filter_rows(docs, queries):
    """Recall is against plain FAISS, scanning every list of the same codes."""
    index, id_of, plain = faiss.read_index(docs.info()["index_file"]), docs.labels(), None
    label_of, lists = {i: label for label, i in id_of.items()}, docs.info()["nlist"]
    for name, make in FILTERS.items():
        first = cpu(docs.search, queries[0], filter=make(0))
        fresh = np.median([cpu(docs.search, queries[0], filter=make(n)) for n in range(1, 8)])
        where = make(0)
        warm = min(
            cpu(lambda w=where: [docs.search(q, filter=w) and 0 for q in queries]) for _ in range(5)
        )
        plain = plain or warm
        passing = faiss.IDSelectorBatch(np.array([label_of[i] for i in docs.ids(where)], np.int64))
        best = index.search(
            queries, 10, params=faiss.SearchParametersIVF(nprobe=lists, sel=passing)
        )
        found = zip(docs.search(queries, filter=where), best[1], strict=True)
        shared = [label_of[hit.id] in labels for hits, labels in found for hit in hits]
        yield {
            "points": len(docs),
            "passing": name,
            "warm, µs": round(1e6 * warm / len(queries)),
            "÷ unfiltered": warm / plain,
            "another value, ms": 1e3 * fresh,
            "first use, ms": round(1e3 * first),
            "recall@10": float(np.mean(shared)) if shared else None,
        }


def churn_row(folder, vectors, options, rng):
    """Every point is replaced by a new one, thirty times over."""
    count, step, payload = 1000, 50, {"text": "x" * 200}
    ids, largest = new_ids(count, rng), 0
    with CompressedCollection.migrate(vectors[:count], f"faiss:{folder}", ids=ids, **options) as d:
        d.set_payloads(ids, [payload] * count)
        d.save()
        live = on_disk(folder)
        for _ in range(30 * count // step):
            d.upsert(fresh := new_ids(step, rng), vectors[:step], [payload] * step)
            d.delete(ids[:step])
            d.save()
            ids, largest = ids[step:] + fresh, max(largest, on_disk(folder))
    return {"live points": count, "live, kB": live // 1000, "largest ÷ live": largest / live}


def run(data, sizes, budget, scratch):
    rng, tables = np.random.default_rng(0), {"Size": [], "Saves": [], "Filters": []}
    for count in sizes:
        vectors, ids, folder = (
            blends(data.documents, count, rng),
            new_ids(count, rng),
            scratch / str(count),
        )
        chosen = plan(vectors, ids=ids, bytes=budget)
        with CompressedCollection.migrate(
            vectors, f"faiss:{folder}", ids=ids, transform=chosen
        ) as docs:
            tables["Size"].append(size_row(docs, folder, chosen.after))
            for at in range(0, count, BATCH):
                tenants = rng.integers(1000, size=len(ids[at : at + BATCH])).tolist()
                payloads = [{"tenant": n, "tenth": n % 10} for n in tenants]
                docs.set_payloads(ids[at : at + BATCH], payloads)
            docs.save()
            tables["Filters"] += filter_rows(docs, data.test.vectors[:QUERIES])
            tables["Saves"] += save_rows(docs, vectors, ids, rng)
    tables["Churn"] = [churn_row(scratch / "churn", vectors, {"k": 32, "codec": "sq8"}, rng)]
    return tables


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a labelled data folder")
    parser.add_argument("--sizes", nargs="*", type=int, default=[10_000, 1_000_000])
    parser.add_argument("--bytes", type=int, default=32)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        tables = run(DataSet(options.data), options.sizes, options.bytes, Path(scratch))
    for name, rows in tables.items():
        print(f"## {name}\n\n{markdown(rows)}\n")


if __name__ == "__main__":
    main()
