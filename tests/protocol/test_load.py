"""What a cut-over, uneven payloads and a crowded server cost, in loads, bytes and requests."""

import asyncio
from collections import Counter

import httpx
import pytest
from qdrant_client import AsyncQdrantClient, models

from eigentrim import AsyncCompressedQdrantClient, CompressedCollection, Transform
from eigentrim.stores.qdrant import wire
from tests.protocol.simulation import is_write
from tests.protocol.stage import ALIAS, SOURCE
from tests.protocol.writes import TRANSFORM, VECTORS, point
from tests.support.data import embeddings, fill, point_alias

MEGABYTE = 1 << 20


@pytest.mark.parametrize("over_grpc", [False, True], ids=["rest", "grpc"])
async def test_tasks_that_wait_at_a_cutover_share_one_load(keyed_server, monkeypatch, over_grpc):
    server, names = keyed_server, f"waiting_{over_grpc}_{{}}".format
    docs, app, calls = embeddings(100), names("app"), Counter()
    fill(server.client(), names("docs"), docs)
    point_alias(server.client(), app, names("docs"))
    CompressedCollection.migrate(server.at(names("docs")), server.at(names("small")), k=24).close()
    plain = AsyncQdrantClient(**server.options(prefer_grpc=over_grpc))
    client = AsyncCompressedQdrantClient(plain)
    describe, parse = AsyncQdrantClient.get_collection, Transform.from_json

    async def described(*args, **kwargs):
        calls["fetched"] += 1
        return await describe(*args, **kwargs)

    def parsed(*args):
        calls["parsed"] += 1
        return parse(*args)

    await client.query_points(app, docs[0].tolist())
    monkeypatch.setattr(AsyncQdrantClient, "get_collection", described)
    monkeypatch.setattr(Transform, "from_json", parsed)
    point_alias(server.client(), app, names("small"))
    replies = await asyncio.gather(*(client.query_points(app, row.tolist()) for row in docs[:50]))
    assert [reply.points[0].id for reply in replies] == list(range(50))
    assert calls["fetched"] == 1 >= calls["parsed"]


@pytest.mark.parametrize("grpc_port", [0, None], ids=["rest", "grpc"])
def test_large_payloads_after_small_ones_come_in_small_replies(
    keyed_server, monkeypatch, grpc_port, uneven
):
    sizes, read, decode = [], httpx.Response.read, wire.read_points

    def measured(reply):
        sizes.append(len(content := read(reply)))
        return content

    monkeypatch.setattr(httpx.Response, "read", measured)
    monkeypatch.setattr(wire, "read_points", lambda r: sizes.append(r.ByteSize()) or decode(r))
    keyed_server.client().delete_collection("even")
    ports = {} if grpc_port is None else {"grpc_port": grpc_port}
    source, target = (keyed_server.at(name, **ports) for name in (uneven, "even"))
    docs = CompressedCollection.migrate(source, target, transform=TRANSFORM, reconcile=False)
    assert max(sizes) <= 16 * MEGABYTE
    assert (len(docs), len(docs.retrieve([399]).payloads[0]["text"])) == (400, MEGABYTE // 8)
    assert len(sizes) < 150


@pytest.fixture(scope="module")
def uneven(keyed_server):
    """24 MB, all of it in the last half of the points."""
    payloads = [{"text": "x" * (MEGABYTE // 8 if n >= 208 else 1)} for n in range(400)]
    fill(keyed_server.client(), "uneven", VECTORS, payloads)
    yield "uneven"
    for name in ("uneven", "even"):
        keyed_server.client().delete_collection(name)


@pytest.mark.parametrize("cut_over", [False, True])
@pytest.mark.parametrize("name", [ALIAS, SOURCE])
def test_an_unawaited_upsert_does_not_list_the_servers_aliases(stage, simulation, name, cut_over):
    if cut_over:
        stage.run("migrate")
        stage.run("cutover")
    client, asked = stage.client(), Counter()
    client.upsert(name, [point(9, 30)], wait=False)

    def network(request, deliver):
        asked["write" if is_write(request) else request.url.path] += 1
        return deliver()

    def write():
        for _ in range(20):
            client.upsert(name, [point(9, 30)], wait=False)
            simulation.sleep(0.09)

    simulation.call(write, network)
    assert asked == {"write": 20, "/aliases": 1}


@pytest.mark.parametrize("mirror", [False, True])
def test_an_unawaited_write_stays_so_where_points_are_deferred(stage, simulation, mirror):
    """There, an awaited one waits for the index, which may take longer than any time-out."""
    deferring = models.OptimizersConfigDiff(prevent_unoptimized=True)
    stage.admin.update_collection(SOURCE, optimizers_config=deferring)
    try:
        stage.run("migrate", mirror=mirror)
        stage.run("cutover")
        client, waits = stage.client(), []

        def network(request, deliver):
            if is_write(request):
                waits.append(request.url.params["wait"])
            return deliver()

        def write():
            client.upsert(ALIAS, [point(9, 30)], wait=False)
            client.update_vectors(
                ALIAS, [models.PointVectors(id=1, vector=point(1, 31).vector)], False
            )
            client.upload_points(ALIAS, [point(8, 32)])
            client.delete(ALIAS, [2], wait=False)

        simulation.call(write, network)
        assert waits == ["false"] * (8 if mirror else 4)
        held = stage.held()
        assert [held[9].vector, held[1].vector, held[8].vector, held.get(2)] == [30, 31, 32, None]
    finally:
        stage.admin.delete_collection(SOURCE)
