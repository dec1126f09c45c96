"""One small collection whose ids are not its row numbers, to be saved in many shapes."""

import gzip
import json
from pathlib import Path

import faiss
import numpy as np
import pandas as pd
import pytest

from eigentrim import LabeledQueries
from eigentrim.stores.binding import bound
from eigentrim.stores.locations import open_source
from tests.support.data import embeddings, near


class Shop:
    """Small integer ids, which a row counter or a rank would match by chance."""

    vectors = embeddings(240, 16)
    ids = tuple(int(n) + 1 for n in np.random.default_rng(3).permutation(240))
    texts = tuple(f"All about product {n}" for n in ids)
    questions = {n: f"where is thing {n}" for n in range(1, 41)}  # noqa: RUF012
    query_vectors = near(vectors[:40])

    def __init__(self, folder):
        self.folder = folder
        self.good = {q: [self.ids[q - 1], self.ids[q + 39]] for q in self.questions}
        self.bad = {q: list(self.ids[q + 79 :: 40]) for q in self.questions}
        self.qrels = {str(q): dict.fromkeys(map(str, docs), 1) for q, docs in self.good.items()}
        self.points = pd.DataFrame({"text": self.texts, "embedding": list(self.vectors)})

    def pool(self, names, yes=(1,), no=(0,)):
        rows = [
            (q, d, words[d % len(words)])
            for q in self.questions
            for d in sorted(self.good[q] + self.bad[q])
            for words in [yes if d in self.good[q] else no]
        ]
        return pd.DataFrame(rows, columns=names.split())

    def index(self):
        index = faiss.IndexFlatIP(16)
        index.add(self.vectors)
        return index

    def save(self, name, content):
        path = Path(self.folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, pd.DataFrame):
            suffix = Path(name.removesuffix(".gz")).suffix
            if suffix == ".jsonl":
                content.to_json(path, orient="records", lines=True, double_precision=15)
            elif suffix == ".parquet":
                content.to_parquet(path)
            elif suffix == ".xlsx":
                content.to_excel(path, index=False)
            else:
                content.to_csv(path, sep="," if suffix == ".csv" else "\t", index=False)
        elif isinstance(content, np.ndarray):
            np.save(path, content)
        elif isinstance(content, faiss.Index):
            path.write_bytes(faiss.serialize_index(content))
        else:
            text = content if isinstance(content, str | bytes) else json.dumps(content)
            data = text.encode() if isinstance(text, str) else text
            path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return path

    def labels(self, name, content, source=None, ids=None, **labelling):
        queries = LabeledQueries(
            self.query_vectors, self.save(name, content), ids or self.questions, **labelling
        )
        return bound(queries, source or open_source(self.vectors, ids=self.ids)).qrels

    def read(self, location, **reading):
        """The ids and payloads of a source, which must hold our vectors in their order."""
        source = open_source(location, **reading)
        batches = [batch for part in source.slices(3) for batch, _ in source.scan(part, True)]
        np.testing.assert_allclose(np.vstack([b.vectors for b in batches]), self.vectors, atol=1e-6)
        ids = tuple(i for batch in batches for i in batch.ids)
        return ids, [batch.payload(row) for batch in batches for row in range(len(batch))]


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)
