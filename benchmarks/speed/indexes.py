"""Building a FAISS index, on a labelled data folder. `benchmarks.stores` times searching."""

import faiss

from benchmarks.common import DataSet
from benchmarks.speed.tools import row, timed
from eigentrim import CompressedCollection

BYTES = 32


def run(options):
    data, target = DataSet(options.data), f"faiss:{options.scratch / 'opq'}"
    settings = {"ids": data.ids, "k": 256, "codec": "opq", "m": BYTES}
    ours = timed(lambda: CompressedCollection.migrate(data.documents, target, **settings).close())
    with CompressedCollection.open(target) as docs:
        info, score = docs.info(), data.ndcg_in(docs).mean()
    stock = faiss.index_factory(data.dim, f"OPQ{BYTES},IVF{info['nlist']},PQ{BYTES}np")
    theirs = timed(lambda: (stock.train(data.documents), stock.add(data.documents)))
    faiss.extract_index_ivf(stock).nprobe = info["nprobe"]
    found = data.ndcg_of_rows(stock.search(data.test.vectors, 10)[1]).mean()
    size = f"{data.name}, {BYTES} B"
    yield {
        **row("OPQ + IVF-PQ build, no queries", size, ours, "stock FAISS", theirs),
        "nDCG@10": f"{score:.1f} against {found:.1f}",
    }
