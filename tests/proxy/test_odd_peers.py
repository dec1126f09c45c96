"""Clients that stall or vanish, and a server that is newer or fails, all in this process."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack, suppress

import aiohttp
import grpc as transport
import psutil
import pytest
from aiohttp import web
from qdrant_client import grpc

from eigentrim.proxy import metrics, rest, worker
from eigentrim.proxy.settings import Address, Server, Settings
from eigentrim.stores.qdrant.layout import MIRROR_PREFIX
from tests.proxy.running import DOCS, http
from tests.support.servers import free_port

LATER = b"\xf8\x7f\x2a"  # field 2047, which no message has
POINT = {"id": 1, "vector": DOCS[0].tolist()}
UPSERT = json.dumps({"points": [POINT]}).encode()


class Stage:
    """The proxy, and a server whose `docs` and `small` are described as the real ones are."""

    def __init__(self, described):
        self.described, self.aliases, self.answer, self.called = described, [], None, []
        self.rest, self.grpc = (Address("127.0.0.1", free_port()) for _ in range(2))

    async def start(self, stack):
        ports = free_port(), free_port()
        runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", ports[0]).start()
        stack.push_async_callback(runner.cleanup)
        query = {"Query": transport.unary_unary_rpc_method_handler(self._query)}
        server = transport.aio.server(
            handlers=[transport.method_handlers_generic_handler("qdrant.Points", query)]
        )
        server.add_insecure_port(f"127.0.0.1:{ports[1]}")
        await server.start()
        stack.push_async_callback(server.stop, 0)
        behind = Server.of(f"http://127.0.0.1:{ports[0]}/under", ports[1])
        settings = Settings(behind, self.rest, self.grpc, 1, None, False, 4, 1, None, None)
        await worker.serving(settings, stack)
        session = aiohttp.ClientSession(f"http://{self.rest}", cookie_jar=aiohttp.DummyCookieJar())
        self.client = await stack.enter_async_context(session)

    async def _handle(self, request):
        known = {f"/under/collections/{name}": info for name, info in self.described.items()}
        known["/under/collections"] = {"collections": [{"name": name} for name in self.described]}
        if request.path in (known := known | {"/under/aliases": {"aliases": self.aliases}}):
            return web.json_response({"result": known[request.path]})
        return await self.answer(request)

    async def _query(self, raw, context):
        self.called.append(raw)
        point = grpc.ScoredPoint(id={"num": 1}, score=0.5).SerializeToString() + LATER
        return b"\x0a" + bytes([len(point)]) + point + LATER

    async def send(self, start, length=0, body=b""):
        reader, writer = await asyncio.open_connection(*self.rest)
        writer.write(f"{start} HTTP/1.1\r\nhost: a\r\ncontent-length: {length}\r\n\r\n".encode())
        writer.write(body)
        return reader, writer

    def mirror(self):
        self.aliases.append({"alias_name": MIRROR_PREFIX + "small", "collection_name": "docs"})


@pytest.fixture
def patience(monkeypatch):
    for module in (rest, worker):
        monkeypatch.setattr(module, "STALL_SECONDS", 1.0)


@pytest.fixture
async def stage(behind):
    names = ("docs", "small")
    made = Stage({n: http(behind).get(f"/collections/{n}").json()["result"] for n in names})
    async with AsyncExitStack() as stack:
        await made.start(stack)
        yield made


async def test_unknown_json_members_survive(stage):
    async def answer(request):
        stage.called.append((await request.json(), request.query_string, request.headers["later"]))
        point = {"id": 2**64 - 1, "score": 0.5, "later": 3, "payload": {"z": 0.1, "a": [None]}}
        return web.json_response({"result": {"points": [point], "later": 2}, "later": 1})

    stage.answer = answer
    body = {"query": {"nearest": POINT["vector"], "later": 1}, "params": {"later": 2}, "later": 3}
    path = "/collections/small/points/query?later=4"
    reply = await (await stage.client.post(path, json=body, headers={"later": "5"})).json()
    ((sent, query, header),) = stage.called
    assert (sent["query"]["later"], sent["params"]["later"], sent["later"]) == (1, 2, 3)
    assert (len(sent["query"]["nearest"]), query, header) == (16, "later=4", "5")
    (point,) = reply["result"]["points"]
    assert (reply["later"], reply["result"]["later"], point.pop("score") != 0.5) == (1, 2, True)
    assert point == {"id": 2**64 - 1, "later": 3, "payload": {"z": 0.1, "a": [None]}}


async def test_unknown_protobuf_fields_survive(stage):
    request = grpc.QueryPoints(collection_name="small")
    request.query.nearest.dense.data.extend(POINT["vector"])
    for part in (request, request.query, request.params):
        part.MergeFromString(LATER)
    async with transport.aio.insecure_channel(str(stage.grpc)) as channel:
        reply = await channel.unary_unary("/qdrant.Points/Query")(request.SerializeToString())
    assert len(grpc.QueryPoints.FromString(stage.called[0]).query.nearest.dense.data) == 16
    assert (stage.called[0].count(LATER), reply.count(LATER)) == (3, 2)
    assert grpc.QueryResponse.FromString(reply).result[0].score != 0.5


async def test_it_talks_to_its_one_server_and_keeps_no_cookie(stage):
    elsewhere = f"http://{stage.grpc}/elsewhere"

    async def answer(request):
        stage.called.append((request.raw_path, request.headers.get("cookie")))
        return web.Response(status=307, headers={"location": elsewhere, "set-cookie": "a=b"})

    stage.answer = answer
    reply = await stage.client.get("/moved", allow_redirects=False)
    assert (reply.status, reply.headers["location"]) == (307, elsewhere)
    for target, status in {elsewhere: 307, f"//{stage.grpc}/x": 307, "/%2e%2e/out": 400}.items():
        reader, writer = await stage.send(f"GET {target}")
        assert int((await reader.readline()).split()[1]) == status
        writer.close()
    paths = ["/under/moved", "/under/elsewhere", f"/under//{stage.grpc}/x"]
    assert stage.called == [(path, None) for path in paths]


async def test_a_connection_that_qdrant_closes_as_idle_costs_no_request(stage):
    async def answer(request):
        stage.called.append(await request.read())
        if len(stage.called) < 3:
            request.transport.close()
        return web.json_response({"result": {"count": 1}})

    stage.answer = answer
    reply = await stage.client.post("/collections/docs/points/count", data=b"{}")
    assert (reply.status, stage.called) == (200, [b"{}"] * 3)


async def test_a_download_that_is_cut_off_does_not_look_whole(stage):
    async def answer(request):
        await (reply := web.StreamResponse()).prepare(request)
        await reply.write(b"a part")
        await begun.wait()
        request.transport.abort()
        return reply

    stage.answer, begun = answer, asyncio.Event()
    reply = await stage.client.get("/snapshots/one")
    begun.set()
    with pytest.raises(aiohttp.ClientPayloadError):
        await reply.read()


@pytest.mark.parametrize("start", ["PUT /collections/small/points", "POST /streamed"])
async def test_a_client_that_stops_sending_is_dropped(patience, stage, start):
    async def answer(request):
        stage.called.append(await request.read())

    stage.answer = answer
    silent, unused = await asyncio.open_connection(*stage.rest)
    reader, writer = await stage.send(start, 100, b"{")
    assert b" 408 " in await reader.readline()
    assert (await silent.read(), stage.called) == (b"", [])
    for one in (writer, unused):
        one.close()


@pytest.mark.skipif(sys.platform != "linux", reason="needs TCP_USER_TIMEOUT")
@pytest.mark.parametrize("start", ["PUT /collections/docs/points", "GET /snapshots/one"])
async def test_a_client_that_stops_reading_is_dropped(patience, stage, start):
    async def answer(request):
        return web.Response(body=b" " * (32 << 20))

    stage.answer = answer
    reader, writer = await stage.send(start)
    assert b" 200 " in await reader.readline()
    port = writer.get_extra_info("sockname")[1]
    while any(one.raddr and one.raddr.port == port for one in psutil.Process().net_connections()):
        await asyncio.sleep(0.1)
    with suppress(ConnectionError):
        assert len(await reader.read()) < 32 << 20
    writer.close()


async def test_a_read_ends_with_its_client_and_a_mirrored_write_does_not(stage):
    arrived, abandoned = asyncio.Queue(), asyncio.Event()

    async def answer(request):
        arrived.put_nowait(request.path)
        try:
            await (asyncio.Future() if "scroll" in request.path else abandoned.wait())
        finally:
            abandoned.set()
        return web.json_response({"result": []})

    stage.answer = answer
    stage.mirror()
    _, writing = await stage.send("PUT /collections/docs/points", len(UPSERT), UPSERT)
    assert await arrived.get() == "/under/collections/docs/points"
    writing.transport.abort()
    _, reading = await stage.send("POST /collections/docs/points/scroll", 2, b"{}")
    assert await arrived.get() == "/under/collections/docs/points/scroll"
    reading.transport.abort()
    assert await arrived.get() == "/under/collections/small/points"


async def test_a_write_that_reaches_one_side_fails_and_is_counted(stage):
    async def answer(request):
        return web.json_response({"result": []}, status=500 if "small" in request.path else 200)

    def failures():
        return metrics.MIRROR_FAILURES.collect()[0].samples[0].value

    stage.answer, before = answer, failures()
    stage.mirror()
    reply = await stage.client.put("/collections/docs/points", data=UPSERT)
    assert (reply.status, failures() - before) == (500, 1)
