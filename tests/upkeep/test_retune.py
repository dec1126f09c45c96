import json
import shutil
import subprocess
from functools import cache
from pathlib import Path

import faiss
import numpy as np
import pytest
from qdrant_client import QdrantClient, models

from eigentrim import (
    CheckFailed,
    CompressedCollection,
    CompressedQdrantClient,
    EigentrimWarning,
    InputError,
    LabeledQueries,
    fit,
)
from eigentrim.stores.qdrant import notes
from eigentrim.upkeep import retuning
from tests.proxy.running import Proxy, eventually
from tests.support.data import embeddings, fill, near, point_alias, unit
from tests.support.fixtures import FIXTURES, SAVED

DOCS = embeddings(400, 32)
TWIST = np.eye(32) + 0.22 * np.random.default_rng(3).normal(size=(32, 32))


def asked(rows, documents=DOCS):
    """Queries that are worded otherwise than their answers, in a way that can be learned."""
    lengths = np.linalg.norm(documents[rows], axis=1, keepdims=True)
    vectors = near(unit(documents[rows] @ TWIST), 0.02, rows[0]) * lengths
    qrels = {f"q{row}": [row] for row in rows}
    return LabeledQueries(vectors, qrels, list(qrels))


TRAIN, TEST = asked(range(140)), asked(range(300, 360))


@cache
def transform():
    return fit(DOCS, 12)


def migrated(place, **options):
    return CompressedCollection.migrate(DOCS, place, transform=transform(), **options)


def ndcg(docs, queries=TEST):
    return docs.evaluate(queries).metrics["ndcg@10"].compressed


def native(docs):
    return [hit.score for hit in docs.search(TEST.vectors[0], scores="native")]


def test_labels_improve_a_live_collection_and_that_can_be_undone(place, eager):
    docs, other = migrated(place), CompressedCollection.open(place)
    other.upsert([900], DOCS[:1])  # in a folder, it now holds the writer's lock
    stored, before, old = other.retrieve([5], vectors=True).vectors, ndcg(other), native(other)
    scores = other.search_arrays(TEST.vectors, 40).scores
    assert not docs.retune(TRAIN, dry_run=True).applied
    assert native(other) == old

    result = docs.retune(TRAIN)
    assert (result.applied, result.revision) == (True, 1)
    assert ndcg(other) > before + 0.05
    assert other.transform.fingerprint == transform().fingerprint
    np.testing.assert_allclose(other.retrieve([5], vectors=True).vectors, stored, atol=1e-5)
    assert other.search(stored[0])[0][:2] == (5, pytest.approx(1, abs=1e-3))
    bar, now = np.quantile(scores, 0.75), other.search_arrays(TEST.vectors, 40).scores
    assert (now > bar).sum() == pytest.approx((scores > bar).sum(), rel=0.25)

    assert docs.undo_retune() == 2
    assert native(other) == pytest.approx(old, abs=1e-6)
    with pytest.raises(InputError, match="no retune to undo"):
        docs.undo_retune()


@pytest.fixture
def folder(tmp_path):
    return f"faiss:{tmp_path / 'small'}"


@pytest.mark.parametrize("metric", ["dot", "euclid"])
def test_where_length_counts(folder, metric):
    documents = DOCS * np.linspace(20, 24, 400, dtype=np.float32)[:, None]
    docs = CompressedCollection.migrate(documents, folder, k=12, metric=metric, codec="sq8")
    test = asked(range(300, 360), documents)
    before, scores = ndcg(docs, test), docs.search_arrays(test.vectors).scores
    assert docs.retune(asked(range(250), documents)).applied
    assert ndcg(docs, test) > before + 0.03
    after = docs.search_arrays(test.vectors).scores
    assert np.median(after) == pytest.approx(np.median(scores), rel=0.1)


def test_labels_that_teach_nothing_change_nothing(folder):
    docs, rows = migrated(folder), np.random.default_rng(0).permutation(140).tolist()
    noise = {name: [row] for name, row in zip(TRAIN.ids, rows, strict=True)}
    with pytest.raises(InputError, match="the collection scores at chance"):
        docs.retune(LabeledQueries(TRAIN.vectors, noise, TRAIN.ids))
    result = docs.retune(LabeledQueries(near(DOCS[:140], 0.002), TRAIN.qrels, TRAIN.ids))
    assert (result.applied, docs.info()["revision"]) == (False, 0)


def test_a_further_vector_is_taught_and_judged_by_its_own_originals():
    client, other = QdrantClient(":memory:"), embeddings(400, 32, seed=7, encoder=3)
    params = models.VectorParams(size=32, distance="Cosine")
    client.create_collection("docs", {"a": params, "b": params})
    vectors = {"a": DOCS.tolist(), "b": other.tolist()}
    client.upsert("docs", models.Batch(ids=list(range(400)), vectors=vectors))
    source, queries = (client, "docs"), asked(range(45), other)
    docs = CompressedCollection.migrate(source, (client, "small"), k=12, vector="a", also=["b"])
    assert docs.retune(queries.vectors, vector="b", dry_run=True).before > 0.6
    for original in (None, source):
        assert docs.evaluate(queries, original, vector="b").metrics["ndcg@10"].compressed > 0.4


def test_a_full_size_copy_teaches_where_there_is_no_source():
    docs = migrated((QdrantClient(":memory:"), "small"), rescore=True)
    assert docs.retune(TRAIN.vectors[:45], dry_run=True).before > 0.8


def test_queries_that_were_learned_from_are_not_held_out_again(folder):
    docs = migrated(folder)
    docs.retune(TRAIN)
    with pytest.warns(EigentrimWarning, match="already learned from all but 0"):
        assert not docs.retune(TRAIN).wins
    assert 40 <= docs.retune(asked(range(200)), dry_run=True).held_out <= 60


def test_a_retune_that_won_by_its_labels_does_not_fail_a_cut_over(folder):
    docs = CompressedCollection.migrate(DOCS, folder, k=8)
    assert docs.verify(DOCS).ok
    docs.retune(asked(range(300)))
    found = docs.verify(DOCS)
    assert found.quality.kept < 0.5
    assert found.ok


def test_a_resize_says_that_it_forgets_a_retune(folder):
    migrated(folder).retune(TRAIN)
    with pytest.warns(EigentrimWarning, match="learned from labels"):
        CompressedCollection.migrate(folder, f"{folder}-larger", k=16, originals=DOCS)


def test_a_handle_describes_and_evaluates_what_its_alias_has_moved_to():
    client = QdrantClient(":memory:")
    for k in (8, 12):
        CompressedCollection.migrate(DOCS, (client, f"k{k}"), k=k)
    point_alias(client, "app", "k8")
    first, second = (CompressedCollection.open((client, "app")) for _ in range(2))
    point_alias(client, "app", "k12")
    assert first.info()["k"] == 12
    assert ndcg(second) == ndcg(first)


def test_without_labels_the_source_teaches(folder):
    docs, queries = migrated(folder), unit(near(DOCS, 0.05) + 0.1)
    with pytest.raises(InputError, match="--source"):
        docs.retune(queries)
    result = docs.retune(queries, DOCS)
    assert (result.applied, result.measure) == (True, "agreement")
    docs.retune(TRAIN)
    with pytest.raises(InputError, match="learned from labels"):
        docs.retune(queries, DOCS)


def test_queries_that_cannot_serve_are_refused(folder):
    documents = embeddings(400, 128)
    docs = CompressedCollection.migrate(documents, folder, k=12)
    repeated = LabeledQueries(np.tile(documents[:30], (4, 1)), {n: [n % 30] for n in range(120)})
    with pytest.raises(InputError, match=r"\d+ different queries"):
        docs.retune(repeated)
    with pytest.raises(InputError, match="another encoder"):
        docs.retune(embeddings(100, 128, encoder=1), documents)


def test_what_it_learned_from_is_not_judged_on(folder):
    docs = migrated(folder)
    docs.retune(TRAIN)
    with pytest.raises(InputError, match="learned from all"):
        docs.evaluate(TRAIN)
    both = LabeledQueries(
        np.vstack([TRAIN.vectors, TEST.vectors]), TRAIN.qrels | TEST.qrels, TRAIN.ids + TEST.ids
    )
    with pytest.warns(EigentrimWarning, match="140 of these 200"):
        assert ndcg(docs, both) == ndcg(docs)
    assert docs.verify(DOCS, queries=both).quality.left_out == 140


def test_plain_faiss_gets_the_revision_too(folder):
    docs = migrated(folder, codec="sq8")
    for change in (lambda: docs.retune(TRAIN), docs.undo_retune):
        change()
        found = faiss.read_index(docs.info()["index_file"]).search(TEST.vectors, 3)[1]
        np.testing.assert_array_equal(found, docs.search_arrays(TEST.vectors, 3).ids)


def test_one_undo_goes_back_one_step_and_a_rival_run_is_noticed(folder, monkeypatch):
    docs = migrated(folder)
    docs.retune(asked(range(70)))
    first = native(docs)
    assert docs.retune(asked(range(70, 300))).revision == 2
    finished = retuning._finished

    def overtaken(*arguments):
        CompressedCollection.open(folder).undo_retune()
        return finished(*arguments)

    monkeypatch.setattr(retuning, "_finished", overtaken)
    monkeypatch.setattr(retuning, "_ERRORS_AHEAD", -100)
    with pytest.raises(CheckFailed, match="meanwhile"):
        docs.retune(TRAIN)
    assert (docs.info()["revision"], native(docs)) == (3, first)


def test_a_damaged_revision_is_refused_but_stops_no_open_handle(tmp_path, folder, eager):
    docs = migrated(folder)
    docs.retune(TRAIN)
    scores, file = native(docs), tmp_path / "small/revision.json"
    file.write_text(file.read_text()[:-50])
    assert native(docs) == scores
    with pytest.raises(InputError, match=r"revision of .* is damaged"):
        CompressedCollection.open(folder)


def test_a_folder_of_format_1_is_left_as_it_was(tmp_path, monkeypatch):
    folder = shutil.copytree(FIXTURES / "flat", tmp_path / "flat")
    files = {path: path.read_bytes() for path in folder.iterdir()}
    monkeypatch.setattr(retuning, "_ERRORS_AHEAD", -100)
    docs = CompressedCollection.open(f"faiss:{folder}")
    held = docs.retrieve(docs.ids()[:100], vectors=True)
    queries = LabeledQueries(near(held.vectors, 0.5), {n: [i] for n, i in enumerate(held.ids)})
    assert docs.retune(queries).applied
    assert len(docs.search(SAVED["query"])) == 10
    assert {path: path.read_bytes() for path in files} == files


def test_a_run_that_dies_between_requests_leaves_the_old_note(monkeypatch):
    monkeypatch.setattr(notes, "PART_CHARACTERS", 4)
    metadata, seen = {}, []

    def update(entries):
        metadata.update(entries)
        for key in [key for key, value in metadata.items() if value is None]:
            del metadata[key]
        seen.append(kept.read("note"))

    kept = notes.MetadataNotes("eigentrim", metadata.copy, update)
    for text in ("{the first}", "{second}", "{}"):
        kept.write("note", text)
    assert seen == [None] * 3 + ["{the first}"] * 3 + ["{second}", "{}"]
    assert list(metadata) == ["eigentrim_note"]


def test_the_drop_in_client_follows_and_an_older_revision_stays_right(qdrant, monkeypatch):
    docs, name = migrated(qdrant.at("small")), qdrant.name("small")
    client = CompressedQdrantClient(qdrant.client)

    def hits(query):
        return [(point.id, point.score) for point in client.query_points(name, query).points]

    def expected():
        return [(h.id, pytest.approx(h.score, abs=1e-4)) for h in docs.search(TEST.vectors[0])]

    old, by_id = expected(), hits(7)
    monkeypatch.setattr(notes, "FOLLOW_SECONDS", 1e9)
    monkeypatch.setattr(notes, "PART_CHARACTERS", 3000)
    docs.retune(TRAIN)
    assert hits(TEST.vectors[0]) == old
    monkeypatch.setattr(notes, "FOLLOW_SECONDS", -1)
    assert hits(TEST.vectors[0]) == expected() != old
    assert hits(7) == [(i, pytest.approx(score, abs=1e-5)) for i, score in by_id]
    assert not client.get_collection(name).config.metadata


@pytest.mark.long
def test_a_running_proxy_follows_during_a_mirror(server, names):
    fill(server.client(), names("docs"), DOCS)
    source, name, query = server.at(names("docs")), names("small"), TEST.vectors[0].tolist()
    docs = CompressedCollection.migrate(source, server.at(name), k=12, mirror=True)
    with Proxy(server) as proxy:
        clients = [proxy.server.client(prefer_grpc=grpc) for grpc in (False, True)]

        def agree():
            expected = pytest.approx([hit.score for hit in docs.search(query)], abs=1e-4)
            found = (client.query_points(name, query).points for client in clients)
            return all([point.score for point in points] == expected for points in found)

        assert agree()
        assert docs.retune(unit(near(DOCS, 0.05) + 0.1)).applied  # it finds its source by itself
        assert docs.retune(TRAIN).revision == 2
        eventually(agree)
    assert not any(docs.verify(source).counts.values())
    if shutil.which("node"):
        script = Path(__file__).parents[2] / "examples/search.mjs"
        found = subprocess.check_output(["node", script, server.address(name), str(query)])
        assert [hit["score"] for hit in json.loads(found)] == pytest.approx(native(docs), abs=1e-5)


def test_from_the_command_line(cli, tmp_path):
    migrated(f"faiss:{tmp_path / 'small'}").close()
    np.save("q.npy", TRAIN.vectors)
    Path("labels.csv").write_text("query,doc\n" + "".join(f"{n},{n}\n" for n in range(140)))
    words = ["retune", "faiss:small", "--queries", "q.npy", "--qrels", "labels.csv"]
    assert "Nothing was changed" in cli(*words, "--dry-run").out
    assert "eigentrim retune faiss:small --undo" in cli(*words).out
    assert cli(*words, "--undo").code == 2
    assert cli("retune", "faiss:small", "--undo", "--json").json == {"revision": 2}
