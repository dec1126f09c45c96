"""Every request is sent on or gets a clean 4xx. EIGENTRIM_FUZZ=200000 tries that many of each."""

import os
import random
from collections import Counter
from types import SimpleNamespace
from urllib.parse import unquote

import orjson
import pytest
from multidict import CIMultiDict
from yarl import URL

from eigentrim import CompressedCollection
from eigentrim.proxy import deprecated, paths
from eigentrim.proxy.grpc import GrpcRequest, _method
from eigentrim.proxy.rest import RestRequest
from eigentrim.proxy.translating import Translating, refusal
from eigentrim.stores.qdrant.failures import Answered
from eigentrim.stores.qdrant.layout import MIRROR_PREFIX
from eigentrim.translation.operations import OPERATIONS
from eigentrim.translation.queries import Options
from tests.proxy import spoiling
from tests.proxy.running import http

COUNT = int(os.getenv("EIGENTRIM_FUZZ", "2000"))
CALLS = [(name, one.grpc, None) for name, one in OPERATIONS.items() if one.grpc] + [
    (deprecated.FORMS[form], f"Points/{kind.title()}{form.title()}", (kind, form))
    for kind, forms in deprecated.KINDS.items()
    for form in forms
]


class Upstream:
    """Answers the translator's questions. It refuses a request itself, or takes it if a write."""

    def __init__(self, described):
        self._described = described

    async def open(self, method, target, headers, body):
        name, *tail = [unquote(part) for part in target.split("/")[2:]] or [None]
        result = None
        if "asker" in headers:
            result = {} if tail[:1] == ["points"] and "wait=true" in target else None
        elif target == "/aliases" or tail == ["aliases"]:
            mirror = {"alias_name": MIRROR_PREFIX + "target", "collection_name": "source"}
            result = {"aliases": [mirror]}
        elif name is None:
            result = {"collections": [{"name": name} for name in self._described]}
        elif name in self._described:
            point = {"id": 4, "vector": spoiling.A}
            known = {"points": [point], "points/scroll": {"points": []}, "exists": {"exists": True}}
            result = known.get("/".join(tail), self._described[name])
        endpoint = paths.endpoint_of(method, target.partition("?")[0])
        if "asker" in headers and endpoint and OPERATIONS[endpoint.operation].role == "read":
            result = None

        async def read():
            return orjson.dumps({"result": result})

        status = 404 if result is None else 200
        return SimpleNamespace(
            status=status, headers=CIMultiDict(), content_length=9, read=read, release=list
        )

    def unary_unary(self, path):
        async def send(raw, **call):
            if any(word in path for word in ("Upsert", "Update", "Delete", "Payload", "Create")):
                return b""
            raise Answered(404, None)

        return send


class Fuzzed:
    def __init__(self, described):
        self.upstream, self.outcomes = Upstream(described), Counter()
        self._translating = Translating(self.upstream, Options(False, 4))

    def rest(self, rng):
        method, target, raw = spoiling.rest_request(rng)
        url, headers = URL(target, encoded=True), CIMultiDict(asker="")
        given = SimpleNamespace(method=method, rel_url=url, query=url.query, headers=headers)
        endpoint = paths.endpoint_of(method, url.raw_path)
        if endpoint and endpoint.operation in OPERATIONS:
            return lambda: RestRequest(self.upstream, given, endpoint, raw), (method, target, raw)
        return None, None

    def grpc(self, rng):
        name, path, old = rng.choice(CALLS)
        given, current = (_method(self.upstream, name, p) for p in (path, OPERATIONS[name].grpc))
        raw, given = spoiling.grpc_request(rng, given.request), given._replace(deprecated=old)
        return lambda: GrpcRequest(given, current, raw, {}), (path, raw)

    async def one(self, api, rng):
        parse, shown = getattr(self, api)(rng)
        try:
            if parse:
                await self._translating.handle((), parse())
            self.outcomes["sent"] += 1
        except Answered:
            self.outcomes["sent"] += 1
        except Exception as error:
            assert refusal(error)[0] == 400, shown
            self.outcomes["refused"] += 1


@pytest.fixture(scope="module")
def described(behind):
    CompressedCollection.migrate(behind.at("docs"), behind.at("rescored"), k=16, rescore=True)
    like = {"source": "docs", "target": "small"}
    return {
        name: http(behind).get(f"/collections/{like.get(name, name)}").json()["result"]
        for name in spoiling.NAMES[:-1]
    }


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("api", ["rest", "grpc"])
async def test_no_request_breaks_the_translation(described, api):
    fuzzed, rng = Fuzzed(described), random.Random(0)
    for _ in range(COUNT):
        await fuzzed.one(api, rng)
    assert fuzzed.outcomes["sent"] > COUNT / 2 and fuzzed.outcomes["refused"] > COUNT / 20
