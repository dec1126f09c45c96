from dataclasses import replace

import pytest
from haystack import Document, Pipeline
from haystack.components.writers import DocumentWriter
from haystack.document_stores.errors import DuplicateDocumentError
from haystack.document_stores.types import DuplicatePolicy
from haystack.testing.document_store import (
    CountDocumentsByFilterTest,
    DocumentStoreBaseExtendedTests,
)
from haystack_integrations.document_stores.qdrant import QdrantDocumentStore

from eigentrim import CompressedCollection, fit
from eigentrim.integrations.haystack import CompressedDocumentStore, CompressedEmbeddingRetriever
from tests.support import texts
from tests.support.data import embeddings
from tests.support.texts import TEXTS

WIDE = embeddings(20, 768)
TRANSFORM = fit(WIDE, 4)
DOCUMENTS = [
    Document(content=text, embedding=texts.dense(text), meta={"group": n % 3, "file name": f"f{n}"})
    for n, text in enumerate(TEXTS)
]


class TestStandardSuite(DocumentStoreBaseExtendedTests, CountDocumentsByFilterTest):
    @pytest.fixture
    def document_store(self, tmp_path):
        with CompressedCollection.migrate(WIDE, f"faiss:{tmp_path}", transform=TRANSFORM) as docs:
            docs.delete(range(20))
            yield CompressedDocumentStore(docs, autosave=False)

    def assert_documents_are_equal(self, received, expected):
        def bare(documents):
            return {d.id: replace(d, embedding=None) for d in documents}

        assert (len(received), bare(received)) == (len(expected), bare(expected))

    def test_write_documents(self, document_store):
        document_store.write_documents([Document(content="a")])
        with pytest.raises(DuplicateDocumentError):
            document_store.write_documents([Document(content="a")])


def equals(field, value):
    return {"field": field, "operator": "==", "value": value}


def test_a_saved_pipeline_makes_the_collection_and_searches_it(tmp_path):
    store, pipeline = CompressedDocumentStore(f"faiss:{tmp_path}", k=24), Pipeline()
    pipeline.add_component("write", DocumentWriter(store))
    pipeline.add_component("find", CompressedEmbeddingRetriever(store, top_k=3))
    loaded = Pipeline.loads(pipeline.dumps())
    write, find = loaded.get_component("write").run, loaded.get_component("find").run
    query = DOCUMENTS[4].embedding

    assert find(query) == {"documents": []}
    assert write(DOCUMENTS[:100]) == {"documents_written": 100}
    assert find(query)["documents"][0].id == DOCUMENTS[4].id
    assert store.write_documents(DOCUMENTS, DuplicatePolicy.SKIP) == 20
    (found,) = find(query, equals("meta.file name", "f110"))["documents"]
    assert replace(found, score=None) == replace(DOCUMENTS[110], embedding=None)
    before = [d.score for d in find(query)["documents"]]
    assert store.update_by_filter(equals("group", 1), {"seen": True}) == 40
    after = find(query)["documents"]
    assert ([d.score for d in after], after[0].meta["seen"]) == (before, True)


def test_it_takes_over_from_haystacks_qdrant_store(tmp_path):
    original = QdrantDocumentStore(path=str(tmp_path / "q"), embedding_dim=48, progress_bar=False)
    original.write_documents(DOCUMENTS)
    original.close()
    source, target = f"qdrant:{tmp_path / 'q'}#Document", f"faiss:{tmp_path / 'f'}"
    with CompressedCollection.migrate(source, target, k=24) as docs:
        shape = docs.search(DOCUMENTS[0].embedding)[0].payload
    store = CompressedDocumentStore(target)
    store.write_documents(DOCUMENTS[:2], DuplicatePolicy.OVERWRITE)
    store.delete_documents([DOCUMENTS[1].id])
    assert store.count_documents() == len(DOCUMENTS) - 1
    assert store.collection.search(DOCUMENTS[0].embedding)[0].payload == shape
    (found,) = store.embedding_retrieval(DOCUMENTS[0].embedding, top_k=1, return_embedding=True)
    assert (found.id, len(found.embedding)) == (DOCUMENTS[0].id, 48)
