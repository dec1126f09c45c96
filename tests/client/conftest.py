"""One behaviour, through every front: the sync and async clients, and the proxy's two APIs."""

import asyncio
import inspect
from dataclasses import dataclass

import grpc
import pytest
from qdrant_client import AsyncQdrantClient, QdrantClient
from qdrant_client.http.exceptions import UnexpectedResponse

from eigentrim import AsyncCompressedQdrantClient, CompressedQdrantClient, InputError


class Blocking:
    """An async client, called as a sync one is."""

    def __init__(self, client):
        self._client, self.loop = client, asyncio.new_event_loop()

    def __getattr__(self, name):
        def call(*args, **kwargs):
            result = getattr(self._client, name)(*args, **kwargs)
            return self.loop.run_until_complete(result) if inspect.isawaitable(result) else result

        return call


@dataclass
class Front:
    app: object
    """What the application calls."""
    client: QdrantClient
    """A plain client, straight to Qdrant."""
    name: object
    refused: type = InputError
    """What a request that cannot be translated raises."""

    def at(self, name):
        return self.client, self.name(name)


@pytest.fixture(params=["embedded", "sync", "async", "proxy rest", "proxy grpc"])
def front(request):
    if request.param == "embedded":
        client = QdrantClient(":memory:")
        yield Front(CompressedQdrantClient(client), client, str)
        return
    server, names = map(request.getfixturevalue, ("server", "names"))
    if request.param == "sync":
        yield Front(CompressedQdrantClient(server.client()), server.client(), names)
    elif request.param == "async":
        plain = AsyncQdrantClient(**server.options(prefer_grpc=True))
        app = Blocking(AsyncCompressedQdrantClient(plain))
        yield Front(app, server.client(), names)
        app.loop.run_until_complete(plain.close())
        app.loop.close()
    else:
        over_grpc = request.param == "proxy grpc"
        app = request.getfixturevalue("proxy").server.client(prefer_grpc=over_grpc)
        yield Front(app, server.client(), names, grpc.RpcError if over_grpc else UnexpectedResponse)
