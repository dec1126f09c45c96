"""Stock FAISS's product codes, with FAISS's own training on up to 20,000 vectors."""

import math

import faiss
import numpy as np

BUDGETS = (16, 32, 64)


def _searched(data, index, sample):
    index.train(sample)
    index.add(data.documents)
    return data.ndcg_of_rows(index.search(data.test.vectors, 10)[1])


def _rotated(data, size, front, sample):
    """Train a front end once, for plain PQ and for IVF-PQ with every list probed."""
    index = faiss.index_factory(data.dim, f"{front}PQ{size}np")
    yield f"{front}PQ{size}", _searched(data, index, sample)
    if front:
        lists = 2 ** round(math.log2(len(data.documents)) / 2)
        inner = faiss.index_factory(index.index.d, f"IVF{lists},PQ{size}np")
        inner.nprobe = lists
        with_lists = faiss.IndexPreTransform(inner)
        for at in reversed(range(index.chain.size())):
            with_lists.prepend_transform(index.chain.at(at))
        with_lists.is_trained = False
        yield f"{front}IVF{lists},PQ{size}", _searched(data, with_lists, sample)


def run(data, options):
    sample = data.documents[np.random.default_rng(0).permutation(len(data.documents))[:20_000]]
    rows = []
    for size in options.peer_bytes:
        wide, narrow = (
            min(12 * size, 256 if size < 64 else 320),
            min(8 * size, 192 if size < 64 else 256),
        )
        fronts = ["", f"OPQ{size}_{narrow},", f"PCA{wide},OPQ{size},"]
        # With more than 16 dimensions a byte, FAISS's full-size rotation is very slow to train.
        for front in [*fronts, f"OPQ{size},"] if data.dim <= max(384, 16 * size) else fronts:
            rows += [(name, size, scores) for name, scores in _rotated(data, size, front, sample)]
    return [{"index": name, "bytes": size, "scores": s.tolist()} for name, size, s in rows]
