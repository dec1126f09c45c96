"""How often `drift` raises an alarm, in 100 draws of new documents or queries."""

import faiss
import numpy as np

from eigentrim import CompressedCollection, fit
from eigentrim.arrays import unit
from eigentrim.evaluation import metrics
from eigentrim.spectral.rotation import random_rotation
from eigentrim.transform.fitness import Fitness
from eigentrim.upkeep.drift import judge_documents, judge_queries

DRAWS, DRAWN, FITS, TOPICS = 100, 200, 4, 4
MOST_DOCUMENTS, MOST_QUERIES = 30_000, 1500


def row(data, scratch, size, folders):
    rng = np.random.default_rng(0)
    options = {"k": data.dim // 3, "codec": "fastscan", "m": 2 * size}
    pool = data.documents[rng.permutation(len(data.documents))[:MOST_DOCUMENTS]]
    foreign, counts = _foreign(data, folders), np.zeros(4, int)
    for _ in range(FITS):
        documents, later = np.split(rng.permutation(pool), [3 * len(pool) // 4])
        queries, asked = np.array_split(rng.permutation(data.train.vectors), 2)
        transform, draws = fit(documents, options["k"], queries=queries), DRAWS // FITS
        counts += [
            _documents(transform, later, draws).count("fits"),
            _queries(transform, asked, draws).count("fits"),
            _documents(transform, foreign[0], draws).count("other encoder"),
            _queries(transform, foreign[1], draws).count("other encoder"),
        ]
    topics = sorted(_topics(data, scratch, options, pool), reverse=True)
    return {
        "set": data.name,
        "false alarms": f"{DRAWS - counts[0]} / {DRAWS - counts[1]}",
        "other encoder": f"{counts[2]} / {counts[3]}",
        "new topic: cost → alarms": ", ".join(f"{cost:.0%} → {alarms}" for cost, alarms in topics),
    }


def _drawn(vectors, draws):
    rng = np.random.default_rng(1)
    return (vectors[rng.permutation(len(vectors))[:DRAWN]] for _ in range(draws))


def _documents(transform, vectors, draws):
    found = (Fitness.of(transform, rows) for rows in _drawn(vectors, draws))
    return [judge_documents(transform, fitness, True).status for fitness in found]


def _queries(transform, vectors, draws):
    before = transform.fit.queries
    return [judge_queries(transform, before, rows).status for rows in _drawn(vectors, draws)]


def _foreign(data, folders):
    """Another model's documents and queries of this size; failing that, these ones rotated."""
    corpus, _, encoder = data.name.partition("-")
    for folder in sorted(folders, key=lambda folder: not folder.name.startswith(corpus)):
        files = (np.load(folder / name, "r")[:4000] for name in ("docs.npy", "train/queries.npy"))
        vectors = [unit(rows.astype(np.float32)) for rows in files]
        if vectors[0].shape[1] == data.dim and not folder.name.endswith(encoder):
            return vectors
    return [
        rows[:4000] @ random_rotation(data.dim) for rows in (data.documents, data.train.vectors)
    ]


def _topics(data, scratch, options, pool):
    """Each cluster in turn arrives after the migration. Its cost is the share of nDCG@10 that its
    queries lose, against a migration that saw it. Nothing here is fitted on queries."""
    clusters = faiss.Kmeans(data.dim, TOPICS, seed=0)
    clusters.train(pool)
    topic_of, ids = clusters.assign(data.documents)[1], np.array(data.ids)
    whole = CompressedCollection.migrate(
        data.documents, f"faiss:{scratch / 'whole'}", ids=data.ids, **options
    )
    vectors = np.vstack([data.test.vectors, data.train.vectors])
    grades = [split.qrels[query] for split in (data.test, data.train) for query in split.ids]
    for topic in range(TOPICS):
        new = topic_of == topic
        docs = CompressedCollection.migrate(
            data.documents[~new], f"faiss:{scratch / str(topic)}", ids=ids[~new].tolist(), **options
        )
        docs.upsert(ids[new].tolist(), data.documents[new])
        members = set(ids[new].tolist())
        rows = [r for r, g in enumerate(grades) if 2 * len(members & g.keys()) > len(g)]
        rows = rows[:MOST_QUERIES]

        def score(collection, rows=rows):
            found = collection.search_arrays(vectors[rows]).ids.astype(str).tolist()
            return metrics.ndcg(found, [grades[r] for r in rows]).mean()

        statuses = _documents(docs.transform, data.documents[new], DRAWS)
        yield 1 - score(docs) / score(whole), DRAWS - statuses.count("fits")
