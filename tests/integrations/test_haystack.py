import numpy as np
import pytest
from haystack import DeserializationError, Document, Pipeline
from haystack.dataclasses import SparseEmbedding
from haystack.utils import deserialize_callable
from haystack_integrations.components.retrievers.qdrant import (
    QdrantEmbeddingRetriever,
    QdrantHybridRetriever,
)
from haystack_integrations.document_stores.qdrant import QdrantDocumentStore

from eigentrim import CompressedCollection
from eigentrim.integrations.haystack import CompressedQdrantDocumentStore
from tests.support import texts
from tests.support.texts import TEXTS


def document(text, **meta):
    words = SparseEmbedding(*texts.sparse(text))
    return Document(
        id=text, content=text, embedding=texts.dense(text), sparse_embedding=words, meta=meta
    )


def equals(field, value):
    return {"field": f"meta.{field}", "operator": "==", "value": value}


@pytest.mark.parametrize("where", ["embedded", "server"])
async def test_the_subclass_serves_a_compressed_collection(request, tmp_path, where):
    options, names = {"path": str(tmp_path)}, str
    locate = f"qdrant:{tmp_path}#{{}}".format
    if where == "server":
        server, names = request.getfixturevalue("server"), request.getfixturevalue("names")
        options, locate = {"url": server.url}, server.at
    options |= {"embedding_dim": 48, "use_sparse_embeddings": True, "progress_bar": False}
    original = QdrantDocumentStore(index=names("docs"), **options)
    original.write_documents([document(text, group=n % 3) for n, text in enumerate(TEXTS)])
    original.close()
    CompressedCollection.migrate(locate(names("docs")), locate(names("small")), k=24).close()
    saved = CompressedQdrantDocumentStore(
        index=names("small"), return_embedding=True, **options
    ).to_dict()
    store = CompressedQdrantDocumentStore.from_dict(saved)
    assert saved["type"].endswith("CompressedQdrantDocumentStore")

    def search(text, **more):
        return QdrantEmbeddingRetriever(store).run(texts.dense(text), **more)["documents"]

    store.write_documents([new := document("something new", group=7)])
    assert search(new.content)[0].id == new.id
    assert (
        QdrantHybridRetriever(store).run(new.embedding, new.sparse_embedding)["documents"][0].id
        == new.id
    )
    assert {found.meta["group"] for found in search(TEXTS[0], filters=equals("group", 1))} == {1}
    before = [found.score for found in search(TEXTS[1])]
    assert store.update_by_filter(equals("group", 1), {"edited": True}) == 40
    after = search(TEXTS[1])
    np.testing.assert_allclose([found.score for found in after], before, atol=1e-5)
    assert after[0].meta["edited"]
    store.delete_documents([TEXTS[1]])
    assert search(TEXTS[1])[0].id != TEXTS[1]
    store.close()
    found = await QdrantEmbeddingRetriever(store).run_async(new.embedding)
    assert found["documents"][0].id == new.id
    await store.close_async()
    store = CompressedQdrantDocumentStore(index=names("small"), recreate_index=True, **options)
    store.write_documents([new])
    assert [found.id for found in search(TEXTS[0])] == [new.id]
    store.close()
    with CompressedCollection.open(locate(names("small"))) as docs:
        assert docs.transform.k == 24


def test_a_pipeline_with_the_subclass_is_saved_and_loaded():
    pipeline, store = Pipeline(), CompressedQdrantDocumentStore(":memory:", embedding_dim=48)
    pipeline.add_component("find", QdrantEmbeddingRetriever(store))
    pipeline.add_component("stock", QdrantEmbeddingRetriever(QdrantDocumentStore(":memory:")))
    assert Pipeline.loads(pipeline.dumps()).to_dict() == pipeline.to_dict()


@pytest.mark.parametrize("module", ["haystack", "haystack_faiss", "haystack_loading"])
def test_a_saved_pipeline_cannot_widen_what_haystack_loads(module):
    with pytest.raises(DeserializationError):
        deserialize_callable(f"eigentrim.integrations.{module}.allow_loading")
