"""Building and searching FAISS indexes, on a labelled data folder."""

import faiss
import numpy as np

from benchmarks.common import DataSet
from benchmarks.speed.tools import fastest, row, timed
from eigentrim import CompressedCollection

BYTES = 32


def _stock(data, recipe):
    index = faiss.index_factory(data.dim, recipe)
    index.train(data.documents)
    index.add(data.documents)
    return index


def _fewest_probes(index, score, wanted):
    """The cheapest nprobe that reaches `wanted`; failing that, the index's best."""
    ivf, tried = faiss.extract_index_ivf(index), {}
    for step in range(2 * ivf.nlist.bit_length() - 1):
        ivf.nprobe = round(2 ** (step / 2))
        tried[ivf.nprobe] = score()
        if tried[ivf.nprobe] >= wanted:
            break
    ivf.nprobe = max(tried, key=tried.get)
    return tried[ivf.nprobe]


def run(options):
    data, built = DataSet(options.data), {}
    queries, size = data.test.vectors, f"{data.name}, {BYTES} B"

    def ours(name, codec, **more):
        target = f"faiss:{options.scratch / name}"
        built[name] = CompressedCollection.migrate(
            data.documents, target, ids=data.ids, k=256, codec=codec, **more
        )

    def stock(name, recipe):
        built[name] = _stock(data, recipe)

    def quality(index):
        return float(data.ndcg_of_rows(index.search(queries, 10)[1]).mean())

    seconds = timed(lambda: ours("opq", "opq", m=BYTES))
    settings = built["opq"].info()
    lists = settings["nlist"]
    theirs = timed(lambda: stock("OPQ, IVF-PQ", f"OPQ{BYTES},IVF{lists},PQ{BYTES}np"))
    faiss.extract_index_ivf(built["OPQ, IVF-PQ"]).nprobe = settings["nprobe"]
    scores = f"{data.ndcg_in(built['opq']).mean():.1f} against {quality(built['OPQ, IVF-PQ']):.1f}"
    yield {
        **row("OPQ + IVF-PQ build, no queries", size, seconds, "stock FAISS", theirs),
        "nDCG@10": scores,
    }

    # The rotation that stock FAISS has just learned serves its FastScan too.
    fast = faiss.IndexPreTransform(faiss.index_factory(data.dim, f"IVF{lists},PQ{2 * BYTES}x4fs"))
    fast.prepend_transform(built["OPQ, IVF-PQ"].chain.at(0))
    fast.train(data.documents)
    fast.add(data.documents)
    peers = {"OPQ, IVF-PQ": built["OPQ, IVF-PQ"], "OPQ, IVF FastScan": fast}
    for labels, given in (("no queries", None), ("labels", data.train)):
        ours(labels, "fastscan", m=2 * BYTES, queries=given)
        file = faiss.read_index(built[labels].info()["index_file"])
        # Both sides are tuned to one score: 98% of the lower of their two ceilings.
        ceiling = max(_fewest_probes(p, lambda p=p: quality(p), np.inf) for p in peers.values())
        wanted = 0.98 * min(ceiling, _fewest_probes(file, lambda f=file: quality(f), np.inf))
        reached = _fewest_probes(file, lambda f=file: quality(f), wanted)
        able = {
            n: p
            for n, p in peers.items()
            if _fewest_probes(p, lambda p=p: quality(p), wanted) >= wanted
        }
        ours(
            tuned := f"{labels}, tuned",
            "fastscan",
            m=2 * BYTES,
            queries=given,
            nprobe=faiss.extract_index_ivf(file).nprobe,
        )
        ways = {
            "batched": lambda index: lambda: index.search(queries, 10),
            "single": lambda index: (
                lambda: [index.search(queries[n : n + 1], 10) for n in range(len(queries))]
            ),
        }
        for way, calls in ways.items():
            by_file, by_library, *times = fastest(
                calls(file), calls(built[tuned]), *map(calls, able.values()), rounds=5
            )
            peer, each = list(able)[np.argmin(times)], 1e6 / len(queries)
            for through, seconds in (("the index file", by_file), ("`search`", by_library)):
                work = f"{way} search through {through}, {labels}"
                yield {
                    **row(work, size, seconds * each, peer, min(times) * each, "µs"),
                    "nDCG@10": f"{reached:.1f} against {quality(able[peer]):.1f}",
                }
