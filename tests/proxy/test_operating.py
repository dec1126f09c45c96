"""Stopping, dying, restarting and metrics, with real processes."""

import json
import queue
import socket
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import grpc
import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.proxy.running import DOCS, SECRET, Proxy, eventually, http, rpc

QUERY, BODY = "/collections/small/points/query", {"query": DOCS[9].tolist(), "limit": 1}
HEALTH = "/qdrant.Qdrant/HealthCheck"


def connect(proxy):
    return socket.create_connection(("127.0.0.1", urlsplit(proxy.server.url).port), 60)


def is_closed(proxy):
    with suppress(ConnectionError), connect(proxy):
        return False
    return True


def total(proxy, name, **labels):
    page = httpx.get(f"{proxy.server.url}/eigentrim/metrics").text
    assert "small" not in page
    samples = (one for family in text_string_to_metric_families(page) for one in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def workers_of(proxy):
    found = []
    for child in psutil.Process(proxy.process.pid).children():
        with suppress(psutil.Error):
            found += [child] if "spawn_main" in " ".join(child.cmdline()) else []
    return found


@contextmanager
def under_way(proxy):
    """A REST request that is half sent and a gRPC stream, both of which end after the block."""
    body, questions = json.dumps(BODY).encode(), queue.Queue()
    head = f"POST {QUERY} HTTP/1.1\r\nhost: a\r\napi-key: {SECRET}\r\nexpect: 100-continue\r\n"
    head += f"content-type: application/json\r\ncontent-length: {len(body)}\r\n\r\n"
    with (
        connect(proxy) as wire,
        grpc.insecure_channel(f"127.0.0.1:{proxy.server.grpc_port}") as channel,
    ):
        wire.sendall(head.encode())
        assert b"100 Continue" in wire.recv(100)
        ask = channel.stream_stream("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
        answers = ask(iter(questions.get, None), 120, [("api-key", SECRET)])
        questions.put(b"\x3a\x00")
        first = next(answers)
        yield
        wire.sendall(body)
        reply = wire.makefile("rb").read()
        assert reply.startswith(b"HTTP/1.1 200") and b'"id":9' in reply
        questions.put(b"\x3a\x00")
        questions.put(None)
        assert list(answers) == [first]


def test_sigterm_closes_the_ports_and_lets_requests_end(behind):
    with Proxy(behind) as proxy, http(proxy.server) as idle:
        assert idle.get("/readyz").is_success
        with under_way(proxy):
            proxy.process.terminate()
            eventually(lambda: is_closed(proxy))
        assert proxy.process.wait(60) == 0
        assert proxy.log.splitlines()[1:] == []


@pytest.mark.parametrize("end", ["terminate", "kill"])
@pytest.mark.long
def test_workers_share_their_counts_are_replaced_and_end_with_their_supervisor(behind, end):
    with Proxy(behind, "--workers", 2) as proxy:
        for _ in range(20):
            assert http(proxy.server).post(QUERY, json=BODY).is_success
        assert isinstance(rpc(proxy.server, HEALTH, b""), bytes)
        if end == "terminate":
            (dead := workers_of(proxy)[0]).kill()
            eventually(lambda: len(set(workers_of(proxy)) - {dead}) == 2)
        assert total(proxy, "eigentrim_requests_total", api="rest", status="200") == 20
        assert total(proxy, "eigentrim_requests_total", api="grpc", status="OK") == 1
        assert total(proxy, "eigentrim_added_seconds_count", operation="query_points") == 20
        assert total(proxy, "eigentrim_reloads_total") == 2
        workers = workers_of(proxy)
        with under_way(proxy):
            getattr(proxy.process, end)()
            eventually(lambda: is_closed(proxy))
        assert proxy.process.wait(60) == (0 if end == "terminate" else -9)
        eventually(lambda: not any(map(is_alive, workers)))


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_it_follows_a_restart_of_qdrant(qdrant_process, front):
    client, over_grpc = http(front.server), front.server.client(prefer_grpc=True)
    assert client.post(QUERY, json=BODY).is_success and over_grpc.count("small").count
    assert b"app_info" in client.get("/metrics").content
    qdrant_process.kill()
    try:
        assert client.get("/readyz").status_code == 503
        reply = client.post(QUERY, json=BODY)
        assert (reply.status_code, list(reply.json()["status"])) == (503, ["error"])
        assert rpc(front.server, HEALTH, b"")[0] == "UNAVAILABLE"
    finally:
        qdrant_process.start()
    assert client.get("/readyz").is_success
    assert client.post(QUERY, json=BODY).json()["result"]["points"][0]["id"] == 9
    eventually(lambda: isinstance(rpc(front.server, HEALTH, b""), bytes))
    assert over_grpc.query_points("small", DOCS[9]).points[0].id == 9
