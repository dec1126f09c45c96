import uuid
from datetime import date

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding, Embeddings
from langchain_qdrant import QdrantVectorStore, RetrievalMode, SparseEmbeddings, SparseVector
from langchain_tests.integration_tests import VectorStoreIntegrationTests
from qdrant_client import QdrantClient, models

from eigentrim import CompressedCollection, CompressedQdrantClient, InputError
from eigentrim.integrations.langchain import CompressedVectorStore
from eigentrim.integrations.metadata import passes
from tests.support import texts
from tests.support.data import fill, matching
from tests.support.texts import TEXTS

METADATA = [{"even": n % 2 == 0} for n in range(len(TEXTS))]


class Dense(Embeddings):
    def embed_documents(self, listed):
        return list(map(texts.dense, listed))

    def embed_query(self, text):
        return texts.dense(text)


class Sparse(SparseEmbeddings):
    def embed_documents(self, listed):
        return list(map(self.embed_query, listed))

    def embed_query(self, text):
        indices, values = texts.sparse(text)
        return SparseVector(indices=indices, values=values)


def test_the_qdrant_store_takes_the_client_as_it_is(qdrant):
    def store(client, name, mode=RetrievalMode.DENSE):
        return QdrantVectorStore(
            client, qdrant.name(name), Dense(), mode, sparse_embedding=Sparse()
        )

    params, sparse = models.VectorParams(size=48, distance="Cosine"), models.SparseVectorParams()
    qdrant.client.create_collection(qdrant.name("docs"), params, {"langchain-sparse": sparse})
    ids = store(qdrant.client, "docs", RetrievalMode.HYBRID).add_texts(TEXTS, METADATA)
    CompressedCollection.migrate(qdrant.at("docs"), qdrant.at("small"), k=24)
    client = CompressedQdrantClient(qdrant.client)
    dense, hybrid = store(client, "small"), store(client, "small", RetrievalMode.HYBRID)

    hybrid.add_texts(["something new"], [{"even": False}])
    for each in (dense, hybrid):
        assert each.similarity_search("something new")[0].page_content == "something new"
    assert dense.similarity_search_with_score(TEXTS[3])[0][1] == pytest.approx(1, abs=1e-3)
    even = dense.similarity_search(TEXTS[3], filter=matching("metadata.even", True))
    assert [document.metadata["even"] for document in even] == [True] * 4
    assert dense.max_marginal_relevance_search(TEXTS[3])[0].page_content == TEXTS[3]
    hybrid.add_documents([Document(TEXTS[3], metadata={"edited": 1})], ids=[ids[3]])
    assert dense.similarity_search(TEXTS[3])[0].metadata["edited"] == 1
    dense.delete([ids[3]])
    assert dense.similarity_search(TEXTS[3])[0].page_content != TEXTS[3]


def test_the_faiss_store_deletes_filters_and_diversifies_over_ivf(tmp_path):
    many = [f"text number {n}" for n in range(1200)]
    target, metadata = f"faiss:{tmp_path / 'docs'}", [{"n": n} for n in range(1200)]
    ids = [f"id{n}" for n in range(1200)]
    store = CompressedVectorStore.from_texts(
        many, Dense(), metadata, ids=ids, target=target, k=32, codec="opq"
    )
    store.delete(ids[:600])
    store.add_texts([many[700]], ids=["twin"])
    store.collection.close()
    store = CompressedVectorStore(target, Dense())
    assert [store.similarity_search(many[n], 1)[0].id for n in range(900, 950)] == ids[900:950]
    assert [d.id for d in store.similarity_search(many[900], filter={"n": 901})] == ["id901"]
    nearest, diverse = (
        store.similarity_search(many[700], 2),
        store.max_marginal_relevance_search(many[700], 2, 20, 0.3),
    )
    assert [d.page_content == many[700] for d in (*nearest, *diverse)] == [True, True, True, False]


def sample(embedding):
    return np.array(embedding.embed_documents(TEXTS))


class TestStandardSuiteOnFaiss(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self, tmp_path):
        embedding = self.get_embeddings()
        with CompressedCollection.migrate(
            sample(embedding), f"faiss:{tmp_path}", k=6, method="svd"
        ) as docs:
            docs.delete(range(len(TEXTS)))
            yield CompressedVectorStore(docs, embedding)


def test_the_faiss_store_takes_langchains_filters_and_thresholds(tmp_path):
    embedding = DeterministicFakeEmbedding(size=16)
    metadatas = [{"n": n, "g": "abc"[n % 3]} if n else {} for n in range(30)]
    store = CompressedVectorStore.from_texts(
        list(map(str, range(30))), embedding, metadatas, target=f"faiss:{tmp_path}", k=12
    )

    def found(**options):
        return sorted(int(d.page_content) for d in store.similarity_search("7", 30, **options))

    assert found(filter={"g": ["a", "b"], "n": {"$lt": 5}}) == [1, 3, 4]
    assert found(filter={"$or": [{"n": 2}, {"$not": {"n": {"$lte": 28}}}]}) == [0, 2, 29]
    assert found(score_threshold=0.99) == [7]
    with pytest.raises(InputError, match="no filter operator"):
        found(filter={"n": {"$like": 1}})


def test_a_date_or_a_uuid_in_metadata_is_found_by_its_own_value(tmp_path):
    metadatas = [{"day": date(2020, 1, n), "key": uuid.UUID(int=n)} for n in (1, 2)]
    store = CompressedVectorStore(f"faiss:{tmp_path}", Dense(), k=8)
    store.add_texts(["a", "b"], metadatas)
    for where in (metadatas[1], {"day": {"$gt": date(2020, 1, 1)}}, {"key": [uuid.UUID(int=2)]}):
        assert [d.page_content for d in store.similarity_search("a", filter=where)] == ["b"]


VALUES = [None, True, False, 0, 1, 1.0, 2.5, 2**60, "", "a", "b", ["a"], [1], [], {"x": 1}]
WHERE = st.recursive(
    st.dictionaries(
        st.sampled_from(["a", "b.c", 'd"']),
        st.sampled_from(VALUES[:-1])
        | st.dictionaries(
            st.sampled_from(["$eq", "$neq", "$gt", "$gte", "$lt", "$lte"]),
            st.sampled_from(VALUES),
            max_size=2,
        )
        | st.dictionaries(st.sampled_from(["$in", "$nin"]), st.lists(st.sampled_from(VALUES))),
        min_size=1,
        max_size=2,
    ),
    lambda inner: (
        st.fixed_dictionaries({"$not": inner})
        | st.dictionaries(st.sampled_from(["$and", "$or"]), st.lists(inner, max_size=2))
    ),
    max_leaves=3,
)


def test_a_filter_inside_the_search_finds_what_testing_each_document_does(tmp_path):
    rng, keys = np.random.default_rng(0), ["a", "b.c", 'd"']
    metadatas = [
        {key: VALUES[rng.integers(len(VALUES))] for key in keys if rng.random() < 0.9}
        for _ in TEXTS
    ]
    store = CompressedVectorStore.from_texts(
        TEXTS, Dense(), metadatas, target=f"faiss:{tmp_path}", k=12
    )
    flat = {"page_content": "flat", "a": 1}
    store.collection.upsert(["flat"], [texts.dense("flat")], [flat])
    ranked = store.similarity_search("x", 200)

    @given(WHERE, st.sampled_from([1, 200]))
    def check(where, k):
        expected = [document for document in ranked if passes(document.metadata, where)]
        assert store.similarity_search("x", k, filter=where) == expected[:k]

    check()
    last = ranked[-1]
    assert store.similarity_search("x", 1, filter=lambda m: m == last.metadata) != []
    for where in (matching("a", 1), matching("a", 1).model_dump(exclude_none=True)):
        assert [d.id for d in store.similarity_search("x", filter=where)] == ["flat"]


class Long(Dense):
    def embed_documents(self, listed):
        return list(map(self.embed_query, listed))

    def embed_query(self, text):
        return (np.array(texts.dense(text)) * len(text) / 4).tolist()


def test_euclid_scores_and_thresholds_are_squared_distances(tmp_path):
    store = CompressedVectorStore.from_texts(
        TEXTS, Long(), target=f"faiss:{tmp_path}", k=48, metric="euclid"
    )
    squares = np.sort(((sample(Long()) - Long().embed_query("a long query")) ** 2).sum(axis=1))
    bar = squares[9:11].mean()
    found = store.similarity_search_with_score("a long query", 50, score_threshold=bar)
    assert [score for _, score in found] == pytest.approx(squares[:10], rel=1e-2)


@pytest.mark.parametrize("documents", [Dense(), Long()])
def test_relevance_under_dot_lies_between_0_and_1(tmp_path, documents):
    made = CompressedVectorStore.from_texts(
        TEXTS, documents, target=f"faiss:{tmp_path}", k=48, metric="dot"
    )
    store = CompressedVectorStore(made.collection, Long())
    scores = [s for _, s in store.similarity_search_with_relevance_scores(TEXTS[0], 120)]
    assert scores == sorted(scores, reverse=True)
    assert 0 <= scores[-1] < 0.5 < scores[0] <= 1


class AnyIds(QdrantVectorStore):
    """The suite uses ids such as "1", and bare metadata; Qdrant's store has neither by itself."""

    def add_texts(self, texts, metadatas=None, ids=None, **kwargs):
        texts = list(texts)
        ids = [given or str(uuid.uuid4()) for given in ids or [None] * len(texts)]
        tagged = [
            {**(m or {}), "suite_id": i}
            for m, i in zip(metadatas or [{}] * len(ids), ids, strict=True)
        ]
        super().add_texts(texts, tagged, self._uuids(ids), **kwargs)
        return ids

    def delete(self, ids=None, **kwargs):
        return super().delete(self._uuids(ids), **kwargs)

    def get_by_ids(self, ids, /):
        found = {document.id: document for document in super().get_by_ids(self._uuids(ids))}
        return [found[given] for given in ids if given in found]

    @classmethod
    def _document_from_point(cls, *args, **kwargs):
        document = super()._document_from_point(*args, **kwargs)
        metadata = {
            k: v for k, v in document.metadata.items() if k not in ("_id", "_collection_name")
        }
        return Document(document.page_content, id=metadata.pop("suite_id"), metadata=metadata)

    @staticmethod
    def _uuids(ids):
        return [str(uuid.uuid5(uuid.NAMESPACE_OID, given)) for given in ids]


class TestStandardSuiteOnQdrant(VectorStoreIntegrationTests):
    @pytest.fixture
    def vectorstore(self):
        embedding, raw = self.get_embeddings(), QdrantClient(":memory:")
        fill(raw, "docs", sample(embedding))
        CompressedCollection.migrate((raw, "docs"), (raw, "small"), k=6, method="svd")
        client = CompressedQdrantClient(raw)
        client.delete_collection("small")
        return AnyIds(client, "small", embedding)
