"""Odd payloads and odd servers give a result or a message, and never a traceback or a key."""

import base64
import json
from urllib.parse import quote

import httpx
import pytest

from eigentrim import CompressedCollection, EigentrimError, StoreError
from tests.protocol.stage import TARGET
from tests.protocol.writes import TRANSFORM, VECTORS
from tests.support.data import fill

KEY = 'sk/Zq7+"x9\\Lm4=Tt8&Vb2<Rr5'


def nested(depth):
    return {"a": nested(depth - 1) if depth > 1 else 1}


@pytest.fixture(scope="module")
def docs(keyed_server):
    keyed_server.client().delete_collection("odd")
    return CompressedCollection.migrate(VECTORS[:20], keyed_server.at("odd"), transform=TRANSFORM)


ODD = {f"{depth} deep": nested(depth) for depth in (130, 230, 300)}
ODD |= {f"{digits} digits": {"n": 10**digits} for digits in (400, 5000)}


@pytest.mark.parametrize("grpc", [True, False], ids=["grpc", "rest"])
@pytest.mark.parametrize("odd", ODD)
def test_a_payload_that_qdrant_cannot_hold_is_refused_by_id(keyed_server, docs, odd, grpc):
    opened = (
        docs if grpc else CompressedCollection.open(keyed_server.at("odd", grpc_port=0, patience=1))
    )
    with pytest.raises(EigentrimError, match=r"\b77\b"):
        opened.upsert([76, 77], VECTORS[:2], [{}, ODD[odd]])
    assert opened.retrieve([77]).ids == []


@pytest.mark.parametrize("grpc_port", [{}, {"grpc_port": 0}], ids=["grpc", "rest"])
def test_the_deepest_payload_that_qdrant_takes_is_migrated(keyed_server, grpc_port):
    client, payloads = keyed_server.client(), [nested(d) for d in (1, 20, 32, 34, 50, 100, 123)]
    source, target = (keyed_server.at(name, **grpc_port) for name in ("deep", "deep_small"))
    fill(client, "deep", VECTORS[:7], payloads)
    try:
        docs = CompressedCollection.migrate(source, target, transform=TRANSFORM)
        assert docs.retrieve(range(7)).payloads == payloads
        assert docs.verify(source, keep=0).failures == ()
    finally:
        for name in ("deep", "deep_small"):
            client.delete_collection(name)


EMPTY = {
    "no result": b'{"status": "ok", "time": 0}',
    "a list": b"[]",
    "an empty result": b'{"result": {}}',
    "a huge number": b'{"result": ' + b"9" * 5000 + b"}",
    "deep": b'{"result": ' + b"[" * 5000 + b"]" * 5000 + b"}",
    "not text": b"\xff\xfe\xfa",
}


@pytest.mark.parametrize("odd", EMPTY)
def test_a_reply_with_no_result_is_an_error_that_names_the_server(stage, simulation, odd):
    def verify(sound_replies):
        sent = []

        def network(request, deliver):
            sent.append(request)
            return (
                deliver() if len(sent) <= sound_replies else httpx.Response(200, content=EMPTY[odd])
            )

        simulation.call(lambda: stage.run("verify"), network)

    stage.run("migrate")
    for sound_replies in (0, 1, 7, 12):
        with pytest.raises(StoreError, match=r"Qdrant at 127\.0\.0\.1"):
            verify(sound_replies)


ESCAPED = "".join(f"\\u{ord(character):04x}" for character in KEY)
ECHOES = {
    "plain": KEY,
    "json": json.dumps({"status": {"error": f"bad key {KEY}"}}),
    "json twice": json.dumps({"status": {"error": json.dumps({"api-key": KEY})}}),
    "unicode escapes": '{"status": {"error": "KEY"}}'.replace("KEY", ESCAPED),
    "escaped slashes": json.dumps({"headers": {"api-key": [KEY]}}).replace("/", "\\/"),
    "a member's name": json.dumps({"result": {"aliases": [{KEY: 1}], KEY: 1}}),
    "a wrong member": json.dumps({"result": {"aliases": KEY}, "status": {"error": KEY}}),
    "a wrong result": json.dumps({"result": KEY}),
    "cut off": "x" * 385 + KEY,
    "repr": repr({"api-key": KEY.encode()}),
    "html": KEY.replace("&", "&amp;").replace("<", "&lt;").replace('"', "&quot;"),
    "url": quote(KEY, safe=""),
    "base64": base64.b64encode(KEY.encode()).decode(),
}


@pytest.mark.parametrize("status", [200, 400, 403, 429, 500])
def test_a_key_that_the_server_echoes_is_not_printed(
    simulation, keyed_server, cli, monkeypatch, status
):
    monkeypatch.setenv("QDRANT_API_KEY", KEY)
    shown = {}
    for name, echo in ECHOES.items():

        def network(request, deliver, echo=echo):
            assert request.headers["api-key"] == KEY
            return httpx.Response(status, headers={"Retry-After": "60"}, content=echo.encode())

        def run(name=name):
            shown[name] = cli("info", keyed_server.address(TARGET))

        simulation.call(run, network)
    for name, outcome in shown.items():
        text = outcome.out + outcome.err
        assert (outcome.code, text[:6]) == (1, "error:"), name
        pieces = [
            p
            for p in ("Zq7", "Lm4", "Tt8", "Vb2", "Rr5", "u005a", ECHOES["base64"][:12])
            if p in text
        ]
        assert not pieces, name
