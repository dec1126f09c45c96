"""Actors that take turns on a virtual clock, and whose requests go to a real server.

Only one runs at a time, and only `sleep` passes the turn. So waiting costs nothing, a request can
be held for as long as a test likes, and the same choices give the same run.
"""

import heapq
import http.client
import io
import itertools
import random
import threading
import time
from contextlib import contextmanager

import httpx
import pytest
from greenlet import getcurrent, greenlet
from qdrant_client.embed import schema_parser

from eigentrim.executors import Threads
from eigentrim.stores.qdrant.lease import Lease


class Killed(BaseException):
    """The actor's process is gone."""


class Actor(greenlet):
    def __init__(self, name, work, network):
        super().__init__(work)
        self.name, self.network = name, network


def at_once(request, deliver):
    return deliver()


def is_write(request):
    """Whether it changes points."""
    path = request.url.path
    reads = request.method == "POST" and path.endswith(("/points", "/scroll", "/count", "/query"))
    return "/points" in path and "/query/" not in path and not reads


def moves_an_alias(request):
    return request.url.path == "/collections/aliases"


class Simulation:
    def __init__(self):
        self.now, self.log = 0.0, []
        self._due, self._order, self._connections = [], itertools.count(), {}

    def start(self, name, work, network=at_once, after=0.0):
        """`network(request, deliver)` carries each of the actor's requests, and gives the reply."""
        actor = Actor(name, work, network)
        actor.parent = self._scheduler
        self._wake(actor, after)
        return actor

    def call(self, work, network):
        """Run one more actor, and all the others, to their ends."""
        self.start("main", work, network)
        self.run()

    def run(self):
        """Until every actor has ended."""
        while self._due:
            self.now, _, actor = heapq.heappop(self._due)
            actor.switch()

    def sleep(self, seconds):
        """Outside an actor, this lets the actors run for so long."""
        if isinstance(getcurrent(), Actor):
            self._wake(getcurrent(), seconds)
            self._scheduler.switch()
            return
        until = self.now + seconds
        while self._due and self._due[0][0] <= until:
            self.now, _, actor = heapq.heappop(self._due)
            actor.switch()
        self.now = until

    @contextmanager
    def unseen(self):
        """The actor's requests take no time, and are left out of the log."""
        actor, lines = getcurrent(), len(self.log)
        network, actor.network = actor.network, at_once
        try:
            yield
        finally:
            actor.network = network
            del self.log[lines:]

    def note(self, text):
        self.log.append(f"{self.now:8.3f} {getattr(getcurrent(), 'name', ''):9} {text}")

    def _wake(self, actor, after):
        heapq.heappush(self._due, (self.now + after, next(self._order), actor))

    def _handle(self, request):
        network = getattr(getcurrent(), "network", at_once)
        return network(request, lambda: self._deliver(request))

    def _deliver(self, request):
        url = request.url
        status, content = self._exchange(request, request.method, url.raw_path.decode())
        if b'"acknowledged"' in content:
            # The server's queue runs on the real clock, so it is emptied before anyone looks.
            collection = "/".join(url.path.split("/")[:3])
            nothing = b'{"points": [4000000000]}'
            self._exchange(request, "POST", f"{collection}/points/delete?wait=true", nothing)
        if isinstance(getcurrent(), Actor):
            self.note(f"  {request.method} {url.raw_path.decode()} {status} {_gist(request)}")
        return httpx.Response(status, content=content, request=request)

    def _exchange(self, request, method, path, body=None):
        # qdrant-client asks for the server's version in a thread of its own.
        address = request.url.host, request.url.port, threading.get_ident()
        if address not in self._connections:
            self._connections[address] = http.client.HTTPConnection(*address[:2])
        headers = {"content-type": "application/json"}
        if key := request.headers.get("api-key"):
            headers["api-key"] = key
        connection = self._connections[address]
        for last in (False, True):  # the server closes a connection that has been idle
            try:
                connection.request(method, path, body or request.read(), headers)
                reply = connection.getresponse()
                return reply.status, reply.read()
            except ConnectionError:
                connection.close()
                if last:
                    raise
        return None

    @contextmanager
    def installed(self):
        """Takes over the clock and REST. Clients must be made inside, and must not use gRPC."""
        self._scheduler, map_in_threads = getcurrent(), Threads.map
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(time, "sleep", self.sleep)
            patch.setattr(time, "monotonic", lambda: 1000 + self.now)
            patch.setattr(random, "SystemRandom", lambda: random.Random(0))
            patch.setattr(httpx.HTTPTransport, "__init__", _without_a_pool)
            patch.setattr(httpx.HTTPTransport, "handle_request", lambda _, r: self._handle(r))
            patch.setattr(Threads, "map", lambda _, *task: map_in_threads(Threads(), *task))
            patch.setattr(Lease, "_keep_renewing", lambda *_: None)  # it also renews as it writes
            # Making a client copies these tables, which would take half of a schedule's time.
            patch.setattr(schema_parser, "deepcopy", dict, raising=False)
            try:
                yield self
            finally:
                for connection in self._connections.values():
                    connection.close()


def _gist(request):
    return request.content[:110].decode(errors="replace")


def _without_a_pool(transport, *_, **__):
    """A real one loads every certificate. It need only be something that can be closed."""
    transport._pool = io.BytesIO()
