"""Peers that round each dimension to a few bits, behind PCA where a size calls for fewer."""

import faiss
import numpy as np

from eigentrim.arrays import unit

_FEWEST = 64


def _faiss(recipe):
    def search(documents, queries, bits):
        index = faiss.index_factory(documents.shape[1], f"RR,{recipe}{bits if bits > 1 else ''}")
        index.train(documents[:: 1 + len(documents) // 20_000])
        index.add(documents)
        return index.search(queries, 10)[1]

    return search


def _turbovec(documents, queries, bits):
    import turbovec

    index = turbovec.TurboQuantIndex(documents.shape[1], bits)
    index.calibrate(np.random.default_rng(0).permutation(documents)[:2048])
    index.add(documents)
    return index.search(queries, 10)[1]


def _rabitqlib(documents, queries, bits):
    import rabitqlib

    lists = 2 ** round(np.log2(len(documents)) / 2)
    index = rabitqlib.IvfIndex(documents.shape[1], lists, nbits=bits, seed=0)
    index.add(documents)
    return index.search(queries, 10, lists)[0]


PEERS = (
    # name, search, the step of its dimensions, and by bits the bytes of floats beside each code
    ("RaBitQ", _faiss("RaBitQ"), 8, {1: 8, 2: 20}),
    ("EDEN", _faiss("EDEN"), 8, {1: 8, 2: 8}),
    ("turbovec", _turbovec, 8, {2: 4, 4: 4}),
    ("rabitqlib", _rabitqlib, 64, {1: 12, 2: 20}),
)


def run(data, options):
    mean = data.documents.mean(axis=0)
    directions = np.linalg.eigh(np.cov(data.documents.T))[1][:, ::-1].astype(np.float32)
    rotated = [(rows - mean) @ directions for rows in (data.documents, data.test.vectors)]
    rows = []
    for name, search, step, floats in PEERS:
        for size in options.peer_bytes:
            for bits, extra in floats.items():
                dim = min(data.dim, 8 * (size - extra) // bits // step * step)
                if dim < _FEWEST:
                    continue
                whole = dim == data.dim
                sides = [unit(side[:, :dim]) for side in rotated]
                found = search(*((data.documents, data.test.vectors) if whole else sides), bits)
                rows.append(
                    {
                        "index": f"{'' if whole else f'PCA{dim} + '}{name}, {bits}-bit",
                        "bytes": dim * bits // 8 + extra,
                        "scores": data.ndcg_of_rows(found).tolist(),
                    }
                )
    return rows
