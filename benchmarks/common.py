"""What the benchmarks share: data folders, servers and Markdown tables."""

import uuid
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np

from eigentrim import LabeledQueries
from eigentrim.arrays import unit
from eigentrim.evaluation import exact, metrics
from eigentrim.report.charts import chart


class DataSet:
    """A folder with docs.npy, doc_ids.txt, and train/ and test/ queries with their qrels."""

    def __init__(self, folder):
        self.folder, self.name = Path(folder), Path(folder).name
        self.documents = unit(np.load(self.folder / "docs.npy").astype(np.float32))
        self.ids = (self.folder / "doc_ids.txt").read_text().split()
        self.dim = self.documents.shape[1]
        self.train, self.test = self.split("train"), self.split("test")

    def split(self, name):
        files = [self.folder / name / f for f in ("queries.npy", "qrels.tsv", "query_ids.txt")]
        queries = LabeledQueries.from_files(*files)
        judged = [row for row, query in enumerate(queries.ids) if query in queries.qrels]
        return queries.take(judged, unit(queries.vectors))

    def some_training(self, count, seed):
        rows = np.random.default_rng(seed).permutation(len(self.train))[:count]
        ids = [self.train.ids[row] for row in rows]
        return LabeledQueries(self.train.vectors[rows], {q: self.train.qrels[q] for q in ids}, ids)

    def ndcg(self, rankings):
        """Test nDCG@10 x 100 for each query, from rankings of ids."""
        grades = [self.test.qrels[query] for query in self.test.ids]
        return 100 * metrics.ndcg([[str(i) for i in ranking] for ranking in rankings], grades)

    def ndcg_of_rows(self, rows):
        return self.ndcg([[self.ids[row] for row in ranking if row >= 0] for ranking in rows])

    def ndcg_of(self, transform):
        queries = transform.queries(self.test.vectors)
        top = exact.TopK(queries, 10, transform.stored_metric)
        top.add(transform.documents(self.documents))
        return self.ndcg_of_rows(top.result()[0])

    def ndcg_in(self, collection):
        return self.ndcg(
            [[hit.id for hit in hits] for hits in collection.search(self.test.vectors)]
        )

    @cached_property
    def uncompressed(self):
        top = exact.TopK(self.test.vectors, 10, "dot")
        top.add(self.documents)
        return self.ndcg_of_rows(top.result()[0])


def data_folders(roots):
    found = [f for root in map(Path, roots) for f in (root, *sorted(root.iterdir()))]
    return [folder for folder in found if (folder / "test/qrels.tsv").exists()]


@contextmanager
def scratch_names(client):
    """Collection names that are deleted afterwards."""
    prefix = f"bench_{uuid.uuid4().hex[:8]}_"
    try:
        yield lambda name: prefix + name
    finally:
        for collection in client.get_collections().collections:
            if collection.name.startswith(prefix):
                client.delete_collection(collection.name)


def markdown(rows):
    header = list(dict.fromkeys(name for row in rows for name in row))

    def cell(value):
        return f"{value:.2f}" if isinstance(value, float) else "" if value is None else str(value)

    lines = [header, ["---"] * len(header), *([cell(row.get(n)) for n in header] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def write_chart(path, series, x_axis, y_axis):
    svg = chart(series, x_axis, y_axis)
    path.write_text(svg.replace("<svg ", '<svg xmlns="http://www.w3.org/2000/svg" ', 1) + "\n")
