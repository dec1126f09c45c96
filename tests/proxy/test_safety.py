"""Keys, limits and TLS."""

import base64
import gzip
import hmac
import json
import shutil
import socket
import struct
import subprocess
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import grpc as transport
import h2.config
import h2.connection
import h2.events
import httpx
import psutil
import pytest
from qdrant_client import grpc

from eigentrim.proxy import workers
from tests.proxy.running import DOCS, SECRET, Proxy, http, rpc
from tests.support.data import fill
from tests.support.servers import Process, free_port

QUERY = "/collections/small/points/query"
GZIPPED = {"content-type": "application/json", "content-encoding": "gzip"}


def jwt(**claims):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    body = ".".join(encoded(json.dumps(part).encode()) for part in ({"alg": "HS256"}, claims))
    return f"{body}.{encoded(hmac.digest(SECRET.encode(), body.encode(), 'sha256'))}"


def nearest(vector):
    return grpc.QueryPoints(collection_name="small", query={"nearest": {"dense": {"data": vector}}})


def test_what_one_credential_has_loaded_tells_another_nothing(behind, front):
    reader = jwt(access=[{"collection": "small", "access": "r"}])
    bearer = {"authorization": f"Bearer {reader}"}
    body = {"query": DOCS[4].tolist()}
    found = httpx.post(front.server.url + QUERY, json=body, headers=bearer).json()["result"]
    assert found["points"][0]["id"] == 4
    assert "48" in http(front.server, reader).post(QUERY, json={"query": [1]}).text
    for key in ("", "wrong", jwt(access=[{"collection": "docs", "access": "rw"}]), jwt(exp=1)):
        for vector in ([1.0], DOCS[4].tolist()):
            direct, through = (
                http(one, key).post(QUERY, json={"query": vector}) for one in (behind, front.server)
            )
            assert through.status_code == direct.status_code in (401, 403)
            assert through.text.split('"time"')[0] == direct.text.split('"time"')[0]
            call = "/qdrant.Points/Query", nearest(vector), key
            assert rpc(front.server, *call) == rpc(behind, *call)
        assert http(front.server, key).get("/collections/small").status_code in (401, 403)
    with http(front.server, reader) as client:
        point = {"id": 1, "vector": DOCS[0].tolist()}
        assert client.put("/collections/small/points", json={"points": [point]}).is_client_error
        assert client.delete("/collections/small").is_client_error
    assert behind.client().count("small").count == len(DOCS)


def test_bodies_past_the_limit_are_refused_without_being_held(front):
    def peak():
        status = psutil.Process(front.process.pid).memory_info().rss
        with suppress(OSError), open(f"/proc/{front.process.pid}/status") as lines:  # noqa: PTH123
            status = next(int(line.split()[1]) << 10 for line in lines if "VmHWM" in line)
        return status

    before, large, bomb = peak(), b" " * (2 << 20), gzip.compress(b" " * (128 << 20), 1)
    for request in (
        {"content": large},
        {"content": iter([large])},
        {"content": bomb, "headers": GZIPPED},
    ):
        reply = http(front.server).post(QUERY, **request)
        assert reply.status_code == 413 and "--max-body-mb" in reply.json()["status"]["error"]
    for path in (QUERY, "/collections/aliases"):
        assert http(front.server).post(path, content=b"no gzip", headers=GZIPPED).status_code == 400
    for method in ("/qdrant.Points/Query", "/qdrant.Collections/UpdateAliases"):
        assert rpc(front.server, method, large)[0] == "RESOURCE_EXHAUSTED"
        assert over_http2(front, method, [(b"grpc-encoding", b"gzip")], bomb, 1) == b"8"
    assert peak() - before < 64 << 20


def over_http2(front, method, headers, message=b"", compressed=0):
    """A gRPC call that no gRPC library would make. Gives its status, if it gets one."""
    lax = {"validate_outbound_headers": False, "normalize_outbound_headers": False}
    link = h2.connection.H2Connection(h2.config.H2Configuration(**lax))
    link.encoder.encode = partial(link.encoder.encode, huffman=False)  # which is quadratic
    link.initiate_connection()
    start = {":method": "POST", ":scheme": "http", ":path": method, ":authority": "127.0.0.1"}
    link.send_headers(
        1, [*start.items(), ("content-type", "application/grpc"), ("te", "trailers"), *headers]
    )
    left = struct.pack(">BI", compressed, len(message)) + message
    with socket.create_connection(("127.0.0.1", front.server.grpc_port), 60) as wire:
        while True:
            while size := min(len(left), link.local_flow_control_window(1), 16384):
                link.send_data(1, left[:size], end_stream=size == len(left))
                left = left[size:]
            wire.sendall(link.data_to_send())
            if not (data := wire.recv(1 << 16)):
                return None
            for event in link.receive_data(data):
                if status := dict(getattr(event, "headers", ())).get(b"grpc-status"):
                    return status
                if isinstance(event, h2.events.StreamReset):
                    return None


def test_malformed_requests_fail_cleanly_and_leave_no_key_in_the_log(front):
    key = SECRET.encode()
    start = b"POST " + QUERY.encode() + b" HTTP/1.1\r\nhost: a\r\n"
    for request in (
        start + b"api-key : %s\r\n\r\n" % key,
        start + b"api-key: %s\x00\r\n\r\n" % key,
        start + b"api-key: %s\r\n\r\n" % (key * 5000),
        start + b"api-key: %s\r\ncontent-length: %s\r\n\r\n" % (key, key),
        start + b"api-key: %s\r\ncontent-encoding: br\r\ncontent-length: 1\r\n\r\nx" % key,
        start + b"api-key: %s\r\ntransfer-encoding: chunked\r\n\r\n%s\r\n" % (key, key),
        b"GET /collections/\xff%s HTTP/1.1\r\nhost: a\r\napi-key: %s\r\n\r\n" % (key, key),
        b"OPTIONS * HTTP/1.1\r\nhost: a\r\napi-key: %s\r\n\r\n" % key,
        key + b"\r\n\r\n",
    ):
        with socket.create_connection(("127.0.0.1", urlsplit(front.server.url).port), 60) as wire:
            wire.sendall(request)
            assert wire.recv(1 << 16).split()[1].startswith(b"4"), request[:200]
    for method in ("/qdrant.Points/Query", "/qdrant.Collections/List"):
        for header in (
            (b"api-key", key + b"\xff"),
            (b"api-key", key + b"\r\nx: y"),
            (b"Api-Key", key),
            (b"api-key-bin", key),
            (b"grpc-timeout", key),
            (b"api-key", key * 5000),
        ):
            status = over_http2(front, method, [header], nearest([1]).SerializeToString())
            assert status != b"0", (method, header[0])
    assert not any(word in front.log for word in (SECRET[:8], ".py", "GOAWAY")), front.log
    assert http(front.server).get("/readyz").is_success


def test_it_listens_on_loopback_and_refuses_what_cannot_work(cli, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(workers, "serve", lambda settings, ready: asked.append(settings))
        asked = []
        assert cli("serve", "http://127.0.0.1:6333").code == 0
        assert [asked[0].listen.host, asked[0].listen_grpc.host] == ["127.0.0.1"] * 2
    url, free = f"http://127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
    for words, cause in {
        (url.replace("//", f"//me:{SECRET}@"),): "no credentials",
        (f"{url}?api-key={SECRET}",): "no credentials",
        (f"{url}/collections/docs",): "without a collection",
        (url, "--listen", "6433"): "HOST:PORT",
        (url, "--tls-cert", "cert.pem"): "go together",
        (url, "--tls-cert", "cert.pem", "--tls-key", "key.pem"): "PEM",
        (url, "--grpc-port", free_port(), "--listen", free, "--listen-grpc", free): "in use",
    }.items():
        outcome = cli("serve", *words)
        assert outcome.code == 2 and cause in " ".join(outcome.err.split()), outcome
        assert SECRET not in outcome.err


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make a certificate")
def test_tls_on_both_sides(tmp_path, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    request += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run(request, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(cert))
    with (
        Process(tmp_path / "qdrant", tls=(cert, key)) as server,
        Proxy(server, "--tls-cert", cert, "--tls-key", key, scheme="https") as proxy,
    ):
        fill(client := proxy.server.client(), "small", DOCS[:5])
        trust = transport.ssl_channel_credentials(cert.read_bytes())
        with transport.secure_channel(f"127.0.0.1:{proxy.server.grpc_port}", trust) as channel:
            assert grpc.PointsStub(channel).Query(nearest(DOCS[3])).result[0].id.num == 3
        assert rpc(proxy.server, "/qdrant.Qdrant/HealthCheck", b"")[0] == "UNAVAILABLE"
        assert client.count("small").count == 5
    assert proxy.process.returncode == 0
