"""Folders that frameworks save. Their FAISS stores are separate packages, so the files that those
write are made here from the frameworks' own documents."""

import collections
import datetime
import json
import os
import pickle
import sqlite3
import sys
import types
import uuid
from contextlib import closing

import faiss
import numpy as np
import pandas as pd
import pytest
from qdrant_client import QdrantClient

from eigentrim import (
    CompressedCollection,
    CompressedQdrantClient,
    EigentrimWarning,
    InputError,
    LabeledQueries,
    fit,
)
from eigentrim.stores.locations import open_source


@pytest.fixture
def langchain(shop, monkeypatch):
    from langchain_core.documents import Document

    home = types.ModuleType("langchain_stand_in")
    home.InMemoryDocstore = type("InMemoryDocstore", (), {"__module__": home.__name__})
    monkeypatch.setitem(sys.modules, home.__name__, home)

    def save(metadata, count=240, protocol=None):
        store, names = home.InMemoryDocstore(), list(map(str, shop.ids))[:count]
        pairs = zip(names, shop.texts, strict=False)
        store._dict = {name: Document(text, metadata=metadata) for name, text in pairs}
        shop.save("saved/index.pkl", pickle.dumps((store, dict(enumerate(names))), protocol))
        return shop.save("saved/index.faiss", shop.index())

    return save


def into_qdrant(source):
    client = QdrantClient(":memory:")
    with CompressedCollection.migrate(source, (client, "docs"), k=16) as docs:
        assert docs.verify(source).ok
    return CompressedQdrantClient(client)


def test_langchain_finds_its_documents_in_qdrant(shop, langchain):
    from langchain_core.embeddings import FakeEmbeddings
    from langchain_qdrant import QdrantVectorStore

    client = into_qdrant(langchain({"page": 3}).parent)
    store = QdrantVectorStore(client, "docs", FakeEmbeddings(size=16))
    (found,) = store.similarity_search_by_vector(shop.vectors[7].tolist(), 1)
    assert (found.page_content, found.metadata["page"]) == (shop.texts[7], 3)


@pytest.mark.parametrize("protocol", [4, 5])
def test_the_index_file_brings_its_pickle_and_usual_metadata(shop, langchain, protocol):
    metadata = {
        "day": datetime.date(2020, 1, 2),
        "tags": {"b", "a"},
        "n": np.int64(4),
        "key": uuid.UUID(int=5),
        "at": pd.Timestamp("2021-03-04 05:06"),
        "gaps": [pd.NaT, pd.NA, np.str_("")],
        "since": [np.datetime64("2020-01-02"), np.datetime64("2020-01-02T03:04", "ns")],
        "arrays": [np.arange(4).reshape(2, 2).T, np.array(["a", 1], object)],
        "turned": np.arange(8).reshape(2, 2, 2).transpose(1, 0, 2),
        "groups": collections.defaultdict(list, a=[1]),
    }
    ids, payloads = shop.read(langchain(metadata, protocol=protocol))
    assert ids == tuple(map(str, shop.ids))
    assert payloads[0]["metadata"] == {
        "day": "2020-01-02",
        "tags": ["a", "b"],
        "n": 4,
        "key": str(uuid.UUID(int=5)),
        "at": "2021-03-04T05:06:00",
        "gaps": [None, None, ""],
        "since": ["2020-01-02", "2020-01-02T03:04:00"],
        "arrays": [[[0, 2], [1, 3]], ["a", 1]],
        "turned": [[[0, 1], [4, 5]], [[2, 3], [6, 7]]],
        "groups": {"a": [1]},
    }


@pytest.mark.parametrize("target", ["faiss:{}/small", "qdrant:{}/data#small"])
def test_a_transform_fitted_on_a_saved_store_suits_either_target(langchain, tmp_path, target):
    source = langchain({"gap": float("nan")})
    transform = fit(source, 16, method="pca")
    with CompressedCollection.migrate(source, target.format(tmp_path), transform=transform) as docs:
        assert docs.verify(source).ok


def test_a_target_that_was_made_by_row_numbers_goes_on_so(shop, langchain, tmp_path):
    table = shop.save("a.parquet", shop.points.assign(product_id=shop.ids))
    unclear = shop.save("b.parquet", shop.points.assign(artikel=shop.ids))
    for source in (langchain({}), table, unclear):
        target = f"faiss:{tmp_path / source.stem}"
        CompressedCollection.migrate(source, target, k=16, id_column="none").close()
        with (
            pytest.warns(EigentrimWarning, match="with row numbers for ids"),
            CompressedCollection.migrate(source, target, k=16) as docs,
        ):
            assert sorted(docs.ids()) == list(range(240))
            assert docs.verify(source).ok


def test_a_pickle_runs_no_code(langchain, tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    index = langchain({"x": Maker()})
    with pytest.raises(InputError, match=r"index\.pkl.*mkdir, which could run code"):
        open_source(index)
    assert not (tmp_path / "made").exists()
    assert open_source(index, id_column="none").count == 240


def test_other_ids_leave_the_documents_behind_with_a_warning(shop, langchain):
    with pytest.warns(EigentrimWarning, match=r"without any documents that index\.pkl holds"):
        assert shop.read(langchain({}), ids=shop.ids) == (shop.ids, [{}] * 240)


def test_documents_that_do_not_pair_up_are_refused(langchain):
    with pytest.raises(InputError, match="239 documents for 240 vectors"):
        open_source(langchain({}, 239))


@pytest.mark.parametrize("in_faiss", [True, False])
def test_llamaindex_finds_its_nodes_in_qdrant(shop, tmp_path, in_faiss):
    from llama_index.core import MockEmbedding, VectorStoreIndex
    from llama_index.core.schema import TextNode
    from llama_index.core.vector_stores import VectorStoreQuery
    from llama_index.vector_stores.qdrant import QdrantVectorStore

    nodes = [
        TextNode(text=text, metadata={"row": row}, embedding=shop.vectors[row].tolist())
        for row, text in enumerate(shop.texts)
    ]
    index = VectorStoreIndex(nodes, embed_model=MockEmbedding(embed_dim=16))
    if in_faiss:
        index.index_struct.nodes_dict = {str(row): n.node_id for row, n in enumerate(nodes)}
        index.storage_context.index_store.add_index_struct(index.index_struct)
    index.storage_context.persist(tmp_path / "saved")
    if in_faiss:
        shop.save("saved/default__vector_store.json", shop.index())
    store = QdrantVectorStore("docs", client=into_qdrant(tmp_path / "saved"))
    (found,) = store.query(VectorStoreQuery(shop.vectors[7].tolist())).nodes
    assert (found.node_id, found.text, found.metadata) == (
        nodes[7].node_id,
        shop.texts[7],
        {"row": 7},
    )


def test_haystack_finds_its_documents_in_qdrant_and_labels_use_its_ids(shop, tmp_path):
    from haystack import Document
    from haystack_integrations.document_stores.qdrant import converters

    pairs = zip(shop.ids, shop.texts, strict=True)
    documents = [Document(str(i), text, meta={"n": i}) for i, text in pairs]
    index = faiss.IndexIDMap(faiss.IndexFlatIP(16))
    index.add_with_ids(shop.vectors, np.arange(240) * 2)
    names = {2 * row: document.id for row, document in enumerate(documents)}
    shop.save("saved/a.json", {"documents": [d.to_dict() for d in documents], "id_map": names})
    source = shop.save("saved/a.faiss", index)
    assert shop.read(source)[0] == tuple(map(str, shop.ids))
    client = into_qdrant(source)
    (point,) = client.retrieve("docs", [str(uuid.UUID(converters.convert_id(documents[7].id)))])
    assert Document.from_dict(point.payload) == documents[7]
    labels = LabeledQueries(shop.query_vectors, shop.good, shop.questions)
    docs = CompressedCollection.open((client.wrapped, "docs"))
    assert docs.evaluate(labels, source).metrics["mrr@10"].compressed > 0.9


def test_haystack_1_keeps_its_documents_in_sqlite(shop, tmp_path):
    shop.save("saved/store", shop.index())
    shop.save("saved/store.json", {"sql_url": "sqlite:///old/home/a.db", "similarity": "cosine"})
    rows = [(str(i), json.dumps(shop.texts[row]), str(row)) for row, i in enumerate(shop.ids)]
    with closing(sqlite3.connect(tmp_path / "saved/a.db")) as database, database:
        database.execute("CREATE TABLE document (id, content, vector_id)")
        database.execute("CREATE TABLE meta_document (name, value, document_id)")
        database.executemany("INSERT INTO document VALUES (?, ?, ?)", [*rows, ("x", '""', None)])
        database.execute("INSERT INTO meta_document VALUES ('page', '3', ?)", rows[0][:1])
    with pytest.warns(EigentrimWarning, match="1 documents have no vector"):
        ids, payloads = shop.read(tmp_path / "saved")
        assert open_source(tmp_path / "saved").metric == "cosine"
    assert ids == tuple(map(str, shop.ids))
    assert (payloads[0]["content"], payloads[0]["meta"]) == (shop.texts[0], {"page": 3})


def test_pyserini(shop):
    shop.save("saved/docid", "".join(f"{i}\n" for i in shop.ids))
    assert shop.read(shop.save("saved/index", shop.index()).parent)[0] == tuple(map(str, shop.ids))


def test_an_unknown_file_beside_an_index_is_named(shop):
    shop.save("saved/chunks.json", shop.texts)
    with pytest.warns(EigentrimWarning, match=r"without 'chunks\.json'"):
        open_source(shop.save("saved/my.index", shop.index()))
