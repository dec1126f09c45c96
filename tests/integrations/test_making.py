"""Collections that a framework's store makes, and shares with other stores."""

import errno
import threading

import numpy as np
import pytest
from haystack import Document

from eigentrim import CheckFailed, CompressedCollection, InputError, StoreError, fit
from eigentrim.integrations import backing, making
from eigentrim.integrations.haystack_faiss import CompressedDocumentStore
from tests.support.data import embeddings

DOCS = embeddings(300) * np.linspace(1, 2, 300, dtype=np.float32)[:, None]
DOCUMENTS = [Document(id=str(n), content=f"{n}", embedding=v.tolist()) for n, v in enumerate(DOCS)]


@pytest.fixture
def target(tmp_path, monkeypatch):
    monkeypatch.setattr(making, "ENOUGH", 200)
    return f"faiss:{tmp_path / 'docs'}"


@pytest.mark.parametrize("metric", ["cosine", "dot", "euclid"])
def test_small_writes_are_exact_until_there_are_enough_to_fit_on(target, metric):
    first = CompressedDocumentStore(target, k=24, metric=metric)
    first.write_documents(DOCUMENTS[:1])
    first.write_documents([*DOCUMENTS[1:199], Document(id="bare", content="no embedding")])
    unit = DOCS / np.linalg.norm(DOCS, axis=1, keepdims=True)
    distances = np.linalg.norm(DOCS - DOCS[250], axis=1)
    exact = {"cosine": unit @ unit[250], "dot": DOCS @ DOCS[250], "euclid": distances}[metric]
    ids, scores = first.collection.search_arrays(DOCS[250], 199)
    assert scores == pytest.approx(exact[ids.astype(int)], abs=1e-4)

    CompressedDocumentStore(target, autosave=False).write_documents(DOCUMENTS[199:])
    at_once = CompressedCollection.migrate(DOCS, f"{target}2", k=24, metric=metric)
    found, expected = (docs.search_arrays(DOCS[:20]) for docs in (first.collection, at_once))
    assert first.collection.transform.k == 24
    assert np.mean(found.ids.astype(int) == expected.ids) > 0.95
    assert {d.id: d.content for d in first.filter_documents()} == {
        "bare": "no embedding",
        **{d.id: d.content for d in DOCUMENTS},
    }


def test_a_transform_that_is_given_is_used_at_once(target):
    store = CompressedDocumentStore(target, transform=(transform := fit(DOCS, 8)))
    store.write_documents(DOCUMENTS[:1])
    assert store.collection.transform.fingerprint == transform.fingerprint


@pytest.mark.parametrize("options", [{"bytez": 8}, {"k": 49}, {"k": 8, "codec": "zip"}])
def test_bad_options_are_refused_at_the_first_write(target, tmp_path, options):
    with pytest.raises(InputError):
        CompressedDocumentStore(target, **options).write_documents(DOCUMENTS[:1])
    assert not list(tmp_path.iterdir())


def test_a_misspelt_option_is_refused_even_where_none_is_needed(target):
    CompressedDocumentStore(target, k=8).write_documents(DOCUMENTS[:1])
    with pytest.raises(InputError, match="autosafe"):
        CompressedDocumentStore(target, autosafe=False)


@pytest.mark.parametrize("embedding", [[1.0] * 48, None], ids=bool)
def test_a_first_write_that_fails_leaves_no_points(target, embedding):
    store = CompressedDocumentStore(target, k=24)
    with pytest.raises(InputError):
        store.write_documents([*DOCUMENTS, Document(embedding=embedding, meta={"a": object()})])
    assert (store.count_documents(), store.write_documents(DOCUMENTS)) == (0, 300)


@pytest.mark.parametrize(("step", "kept"), [("shutil.copyfile", 299), ("os.fsync", 1)])
def test_a_store_outlives_a_full_disk(target, monkeypatch, step, kept):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    store = CompressedDocumentStore(target, k=24)
    store.write_documents(DOCUMENTS[:1])
    with monkeypatch.context() as patch, pytest.raises(StoreError, match="No space"):
        patch.setattr(step, full)
        store.write_documents(DOCUMENTS[1:299])
    assert store.count_documents() == kept
    store.write_documents(DOCUMENTS[kept:])
    assert (store.count_documents(), store.collection.transform.k) == (300, 24)


def test_a_store_waits_for_another_writer_and_then_sees_its_writes(target, monkeypatch):
    holder = CompressedDocumentStore(target, autosave=False, k=24)
    holder.write_documents(DOCUMENTS[:5])
    store, every = CompressedDocumentStore(target), {"operator": "AND", "conditions": []}
    with monkeypatch.context() as patch, pytest.raises(CheckFailed, match="another run"):
        patch.setattr(backing, "_WAIT_SECONDS", 0)
        store.delete_all_documents()
    threading.Timer(0.05, holder.save).start()
    assert store.update_by_filter(every, {"seen": True}) == 5
