import pytest
from llama_index.core import MockEmbedding, StorageContext, VectorStoreIndex
from llama_index.core.schema import NodeRelationship, QueryBundle, RelatedNodeInfo, TextNode
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters, VectorStoreQuery
from llama_index.core.vector_stores.utils import node_to_metadata_dict

from eigentrim import InputError
from eigentrim.integrations.llamaindex import CompressedVectorStore
from tests.support import texts
from tests.support.data import matching
from tests.support.texts import TEXTS

NODES = [
    TextNode(
        id_=str(n),
        text=text,
        embedding=texts.dense(text),
        metadata={"n": n, "tags": ["a", "b", "c"][: n % 4], "file name": f"Part {n}", "a.b": n / 2},
        relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=f"doc{n // 10}")},
    )
    for n, text in enumerate(TEXTS)
]
MODEL = MockEmbedding(embed_dim=48)


def made(path):
    store = CompressedVectorStore(f"faiss:{path}", k=24)
    context = StorageContext.from_defaults(vector_store=store)
    VectorStoreIndex(NODES, storage_context=context, embed_model=MODEL)
    return store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return made(tmp_path_factory.mktemp("nodes"))


def test_an_index_is_built_reopened_and_edited(tmp_path):
    first = made(tmp_path)
    store = CompressedVectorStore(f"faiss:{tmp_path}")
    index = VectorStoreIndex.from_vector_store(store, MODEL)

    def best():
        return index.as_retriever().retrieve(QueryBundle("", embedding=NODES[15].embedding))[0]

    assert (best().text, best().metadata) == (TEXTS[15], NODES[15].metadata)
    assert best().score == pytest.approx(1, abs=1e-2)
    assert store.client.retrieve(["15"]).payloads == [node_to_metadata_dict(NODES[15])]
    index.delete_ref_doc("doc1")
    assert best().node.ref_doc_id != "doc1"
    store.delete_nodes()
    store.delete_nodes([])
    store.delete_nodes(["0", "1"], MetadataFilters(filters=[MetadataFilter(key="n", value=1)]))
    assert len(first.get_nodes()) == len(NODES) - 11
    first.clear()
    assert store.get_nodes() == []


@pytest.mark.parametrize(
    ("key", "operator", "value", "expected"),
    [
        ("n", "==", 3, [3]),
        ("n", "!=", 3, [0, 1, 2, 4]),
        ("n", ">=", 2.5, [3, 4]),
        ("n", "in", [1, 4], [1, 4]),
        ("n", "nin", [1, 4], [0, 2, 3]),
        ("a.b", "==", 1, [2]),
        ("tags", "contains", "b", [2, 3]),
        ("tags", "any", ["c", "z"], [3]),
        ("tags", "all", ["a", "b"], [2, 3]),
        ("tags", "is_empty", None, [0, 4]),
        ("file name", "text_match", "t 2", [2]),
        ("file name", "text_match", "part", []),
        ("file name", "text_match_insensitive", "PART 2", [2]),
    ],
)
def test_every_filter_operator(store, key, operator, value, expected):
    def found(condition):
        inner = MetadataFilter(key=key, operator=operator, value=value)
        filters = [MetadataFilters(filters=[inner], condition=condition)]
        filters.append(MetadataFilter(key="n", operator="<", value=5))
        query = VectorStoreQuery(NODES[90].embedding, 9, filters=MetadataFilters(filters=filters))
        return sorted(map(int, store.query(query).ids))

    assert found("or") == expected
    assert found("not") == [n for n in range(5) if n not in expected]


def test_a_query_may_name_documents_or_bring_a_qdrant_filter(store):
    query = VectorStoreQuery(NODES[0].embedding, 20, doc_ids=["doc3"])
    assert sorted(store.query(query).ids) == list(map(str, range(30, 40)))
    assert store.query(query, qdrant_filters=matching("n", 33)).ids == ["33"]
    with pytest.raises(InputError, match="default query mode"):
        store.query(VectorStoreQuery(NODES[0].embedding, mode="hybrid"))
