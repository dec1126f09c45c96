"""Clients that know nothing of the compression fail after a cut-over, and harm nothing."""

import json
import uuid

import grpc
import pytest
from qdrant_client import models
from qdrant_client.http.exceptions import UnexpectedResponse

from eigentrim import CheckFailed, CompressedCollection, CompressedQdrantClient
from tests.protocol.stage import ALIAS, SOURCE, TARGET
from tests.protocol.writes import VECTORS, point
from tests.support import texts
from tests.support.data import dump, embeddings, point_alias
from tests.support.fixtures import FIXTURES

DOCS = embeddings(60)
REFUSED = (UnexpectedResponse, grpc.RpcError)


@pytest.mark.parametrize("over_grpc", [False, True], ids=["rest", "grpc"])
@pytest.mark.parametrize("shape", ["rows", "columns", "batch", "upload"])
def test_an_unawaited_upsert_is_refused(stage, shape, over_grpc):
    stage.run("migrate")
    stage.run("cutover")
    plain, points = stage.server.client(prefer_grpc=over_grpc), [point(9, 30)]
    batch = [models.UpsertOperation(upsert=models.PointsList(points=points))]
    write = {
        "rows": lambda: plain.upsert(ALIAS, points, wait=False),
        "columns": lambda: plain.upsert(
            ALIAS, models.Batch(ids=[9], vectors=VECTORS[:1].tolist()), wait=False
        ),
        "batch": lambda: plain.batch_update_points(ALIAS, batch, wait=False),
        "upload": lambda: plain.upload_points(ALIAS, points, max_retries=1),
    }[shape]
    with pytest.raises(REFUSED, match="dimension"):
        write()


@pytest.mark.parametrize("over_grpc", [False, True], ids=["rest", "grpc"])
@pytest.mark.parametrize("edit", ["update_vectors", "delete_vectors"])
def test_a_client_that_edits_vectors_stops_the_cutover(stage, edit, over_grpc):
    vectors = [models.PointVectors(id=1, vector=VECTORS[30].tolist())]
    arguments = [vectors] if edit == "update_vectors" else [[""], [1]]
    plain = stage.server.client(prefer_grpc=over_grpc)
    getattr(plain, edit)(ALIAS, *arguments)  # before the migration, so it may be long gone
    stage.run("migrate")
    getattr(plain, edit)(ALIAS, *arguments, wait=False)
    with pytest.raises(CheckFailed, match="has had 1 update_vectors or delete_vectors"):
        stage.run("cutover")
    assert stage.live() == SOURCE
    getattr(CompressedQdrantClient(plain), edit)(ALIAS, *arguments)
    stage.run("cutover")
    assert stage.live() == TARGET


def langchain(server, name):
    from langchain_qdrant import QdrantVectorStore

    from tests.integrations.test_langchain import Dense

    QdrantVectorStore.from_texts(
        texts.TEXTS[:40], Dense(), collection_name=name, **server.options()
    )


def llamaindex(server, name):
    from llama_index.core.schema import TextNode
    from llama_index.vector_stores.qdrant import QdrantVectorStore

    nodes = [TextNode(id_=str(uuid.uuid4()), embedding=row.tolist()) for row in DOCS[:40]]
    QdrantVectorStore(name, client=server.client(), max_retries=1).add(nodes)


def haystack(server, name):
    from haystack import Document
    from haystack.utils import Secret
    from haystack_integrations.document_stores.qdrant import QdrantDocumentStore

    store = QdrantDocumentStore(
        url=server.url,
        api_key=Secret.from_token(server.api_key),
        index=name,
        embedding_dim=48,
        progress_bar=False,
        wait_result_from_api=False,
    )
    store.write_documents([Document(id=uuid.uuid4().hex, embedding=r.tolist()) for r in DOCS[:40]])
    store.count_documents()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("framework", [langchain, llamaindex, haystack])
def test_a_framework_fails_and_leaves_the_collection_as_it_is(stage, framework):
    server, admin = stage.server, stage.admin
    source, target, alias = (f"{framework.__name__}_{part}" for part in (SOURCE, TARGET, ALIAS))
    framework(server, source)
    docs = CompressedCollection.migrate(server.at(source), server.at(target), k=16)
    docs.cutover(server.at(source), alias, keep=0)
    before = admin.get_collection(target).config, dump(admin, target)
    for name in (alias, target):
        with pytest.raises(Exception, match=r"(?i)dimension|vector|outside of Haystack"):
            framework(server, name)
        assert (admin.get_collection(alias).config, dump(admin, alias)) == before
    assert len(before[1]) == 40


@pytest.mark.parametrize("vector", ["", "text"], ids=["unnamed", "named"])
def test_a_target_of_format_1_refuses_them_from_its_cutover_on(stage, vector):
    saved = json.loads((FIXTURES / f"ready/{vector or 'unnamed'}.json").read_text())
    server, admin, app = stage.server, stage.admin, f"app_{vector}"
    for name, held in saved.items():
        vectors = {name: models.VectorParams(**params) for name, params in held["vectors"].items()}
        admin.create_collection(name, vectors.get("", vectors), metadata=held["metadata"])
        admin.upsert(name, [models.PointStruct(**one) for one in held["points"]])
    source, target = saved
    point_alias(admin, app, source)
    docs = CompressedCollection.open(server.at(target))
    docs.cutover(server.at(source), app, keep=0)
    given = VECTORS[30].tolist()
    points = [models.PointStruct(id=99, vector={vector: given} if vector else given)]
    with pytest.raises(UnexpectedResponse, match="dimension"):
        admin.upsert(app, points, wait=False)
    wrapped = CompressedQdrantClient(admin)
    assert wrapped.get_collection(app).config.params == admin.get_collection(source).config.params
    wrapped.upsert(app, points)
    assert wrapped.query_points(app, given, vector or None, limit=1).points[0].id == 99
    admin.upsert(source, points)
    assert docs.verify(server.at(source), keep=0).failures == ()
