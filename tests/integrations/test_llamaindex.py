import uuid

from llama_index.core.schema import TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters, VectorStoreQuery
from llama_index.vector_stores.qdrant import QdrantVectorStore
from qdrant_client import AsyncQdrantClient

from eigentrim import AsyncCompressedQdrantClient, CompressedCollection, CompressedQdrantClient
from tests.support import texts
from tests.support.texts import TEXTS


def node(text, **metadata):
    name = str(uuid.uuid5(uuid.NAMESPACE_OID, text))
    return TextNode(id_=name, text=text, embedding=texts.dense(text), metadata=metadata)


def encode(given):
    return tuple(map(list, zip(*map(texts.sparse, given), strict=True)))


def store(name, **clients):
    return QdrantVectorStore(
        name, **clients, enable_hybrid=True, sparse_doc_fn=encode, sparse_query_fn=encode
    )


def asking(text, **more):
    return VectorStoreQuery(texts.dense(text), similarity_top_k=3, query_str=text, **more)


async def test_the_store_takes_the_client_as_it_is(qdrant):
    store(qdrant.name("docs"), client=qdrant.client).add(
        [node(t, group=n % 3) for n, t in enumerate(TEXTS)]
    )
    CompressedCollection.migrate(qdrant.at("docs"), qdrant.at("small"), k=24)
    small = store(qdrant.name("small"), client=CompressedQdrantClient(qdrant.client))

    small.add([node("something new", group=7)])
    for mode in ("default", "hybrid"):
        assert small.query(asking("something new", mode=mode)).nodes[0].text == "something new"
    filters = MetadataFilters(filters=[MetadataFilter(key="group", value=1)])
    assert [n.metadata["group"] for n in small.query(asking(TEXTS[0], filters=filters)).nodes] == [
        1
    ] * 3
    (read,) = small.get_nodes([node(TEXTS[5]).id_])
    read.metadata["edited"] = "yes"
    small.add([read])
    assert small.query(asking(TEXTS[5])).nodes[0].metadata["edited"] == "yes"
    small.delete_nodes([read.id_])
    assert small.query(asking(TEXTS[5])).nodes[0].text != TEXTS[5]
    if qdrant.server:
        aclient = AsyncCompressedQdrantClient(AsyncQdrantClient(**qdrant.server.options()))
        awaited = store(qdrant.name("small"), aclient=aclient)
        await awaited.async_add([node("awaited")])
        assert (await awaited.aquery(asking("awaited", mode="hybrid"))).nodes[0].text == "awaited"
    small.clear()
    small.add([node("alone")])
    assert [found.text for found in small.query(asking(TEXTS[0])).nodes] == ["alone"]
    assert CompressedCollection.open(qdrant.at("small")).transform.k == 24
