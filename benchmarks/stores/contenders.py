"""The indexes that are compared. Each is searched through its own Python API, on one thread."""

import math
from collections.abc import Callable
from typing import NamedTuple

import faiss
import numpy as np

from eigentrim import CompressedCollection, plan

_PROBES = (4, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384)
_ROWS_PER_LIST = 64
_OPQ_ROWS = 20_000


class Contender(NamedTuple):
    family: str
    name: str
    bytes: int
    searcher: Callable
    """From the number of probes to two functions, which search a batch and one query."""
    rows: Callable
    """From what a batch's search returns to rows of the documents."""
    probes: tuple = (None,)


def ours(task, folder):
    """Collections that are in `folder` already are used again."""
    for queries in (task.labels, None) if task.labels else (None,):
        for size in (None, *task.sizes[bool(queries)]):
            given = "labels" if queries else "no queries"
            target = folder / f"{task.name} {given} {size}"
            if not target.exists():
                made = plan(task.documents, bytes=size, queries=queries)
                CompressedCollection.migrate(
                    task.documents, f"faiss:{target}", transform=made
                ).close()
                (folder / f"{target.name}.json").write_text(made.model_dump_json())
            docs = CompressedCollection.open(f"faiss:{target}")
            info = docs.info()
            probing = f", {info['nprobe']} of {info['nlist']} lists" if "nlist" in info else ""
            yield Contender(
                f"ours, {given}",
                (f"`--bytes {size}`" if size else "default `--keep`")
                + f": {info['codec']}{probing}",
                info["bytes_per_vector"],
                lambda _, docs=docs: (docs.search, docs.search),
                lambda found: [[hit.id for hit in hits] for hits in found],
            )


def peers(task, names):
    documents = task.documents
    shuffled = np.random.default_rng(0).permutation(len(documents))
    lists = round(2 * math.sqrt(len(documents)))
    sample = documents[shuffled[: _ROWS_PER_LIST * lists]]
    coarse = faiss.Kmeans(documents.shape[1], lists, niter=10, min_points_per_centroid=1)
    coarse.train(sample)
    for build in map(PEERS.get, names):
        try:
            yield from build(documents, sample, coarse.centroids)
        except ModuleNotFoundError as error:
            print(f"Skipped: {error.name} is not installed.\n")


def _fastscan(documents, sample, centroids):
    lists, dim = centroids.shape
    for size, fewer in ((dim // 8, False), (dim // 4, False), (dim // 4, True), (dim // 2, False)):
        recipe = f"IVF{lists // 2 if fewer else lists},PQ{2 * size}x4fs"
        index = inner = faiss.index_factory(dim, recipe)
        own = centroids
        if size < dim // 4:  # with two dimensions a piece or fewer, a rotation gains nothing
            opq, recipe = faiss.OPQMatrix(dim, size), f"OPQ{size},{recipe}"
            opq.niter = 10
            opq.train(sample[:_OPQ_ROWS])
            index, own = faiss.IndexPreTransform(opq, inner), opq.apply(centroids)
        if not fewer:
            inner.quantizer.add(own)
        index.train(sample)
        index.add(documents)

        def searcher(nprobe, index=index, inner=inner):
            inner.nprobe = nprobe
            return lambda rows: index.search(rows, 10), lambda row: index.search(row[None], 10)

        yield Contender("FastScan", f"`{recipe}`", size, searcher, lambda found: found[1], _PROBES)


def _turbovec(documents, sample, centroids):
    import turbovec

    for bits in (2, 4):
        index = turbovec.TurboQuantIndex(documents.shape[1], bits)
        index.calibrate(sample[:2048])
        index.add(documents)
        index.prepare()

        def searcher(_, index=index):
            return lambda rows: index.search(rows, 10), lambda row: index.search(row[None], 10)

        size = documents.shape[1] * bits // 8
        yield Contender("turbovec", f"{bits} bits", size, searcher, lambda found: found[1])


def _rabitqlib(documents, sample, centroids):
    import rabitqlib

    lists, dim = centroids.shape
    homes = faiss.knn(documents, centroids, 1)[1][:, 0]
    for bits in (1, 2):
        index = rabitqlib.IvfIndex(dim, lists, nbits=bits, seed=0)
        index.set_centroids(centroids)
        index.add(documents, cluster_ids=homes, fast_quantization=True)

        def searcher(nprobe, index=index):
            return (
                lambda rows: index.search(rows, 10, nprobe),
                lambda row: index.search(row[None], 10, nprobe),
            )

        name = f"IVF{lists}, {bits} bit" + "s" * (bits > 1)
        yield Contender("rabitqlib", name, dim * bits // 8, searcher, lambda f: f[0], _PROBES)


def _scann(documents, sample, centroids):
    import scann

    builder = scann.scann_ops_pybind.builder(documents, 10, "dot_product")
    builder.set_n_training_threads(1)
    builder.tree(len(centroids), 32, training_sample_size=len(sample))
    index = builder.score_ah(2, anisotropic_quantization_threshold=0.2).build()

    def searcher(leaves):
        return (
            lambda rows: index.search_batched(rows, leaves_to_search=leaves),
            lambda row: index.search(row, leaves_to_search=leaves),
        )

    name, size = f"{len(centroids)} leaves, AH2", documents.shape[1] // 4
    yield Contender("ScaNN", name, size, searcher, lambda found: found[0], _PROBES)


PEERS = {"fastscan": _fastscan, "turbovec": _turbovec, "rabitqlib": _rabitqlib, "scann": _scann}
