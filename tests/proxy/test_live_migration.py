"""Plain clients work through two proxies during a whole migration, and one proxy is killed.

EIGENTRIM_PROXY_SEEDS=0:100 runs those seeds. Runs mostly sleep, so ten share each killing.
"""

import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import grpc
import httpx
import pytest
from qdrant_client import models
from qdrant_client.http.exceptions import ResponseHandlingException

from eigentrim import CheckFailed, CompressedCollection
from tests.proxy.running import Proxy
from tests.support.data import dump, embeddings, fill, point_alias, unit

VECTORS, UNTOUCHED, EACH_WRITER = embeddings(400), 100, 12
SEEDS = range(*map(int, os.getenv("EIGENTRIM_PROXY_SEEDS", "0:2").split(":")))
WAVES = [SEEDS[at : at + 10] for at in range(0, len(SEEDS), 10)]
PAUSE = max(0.3, len(WAVES[0]) / 7)
STEPS = ("migrate", "cutover", "rollback", "cutover", "finalise")
RECONNECT = {"grpc.initial_reconnect_backoff_ms": 100, "grpc.max_reconnect_backoff_ms": 200}


class Lost(Exception):
    pass


class Pair:
    """Two proxies, with a REST and a gRPC client of each."""

    def __init__(self, proxies):
        self.proxies, self.killed, self.back = proxies, None, threading.Event()
        self.clients = [
            (proxy, proxy.server.client(prefer_grpc=over_grpc, grpc_options=dict(RECONNECT)))
            for proxy in proxies
            for over_grpc in (False, True)
        ]

    def call(self, rng, method, *args, **kwargs):
        proxy, client = rng.choice(self.clients)
        try:
            return getattr(client, method)(*args, **kwargs)
        except ResponseHandlingException as error:
            if proxy is not self.killed or not isinstance(error.source, httpx.TransportError):
                raise
        except grpc.RpcError as error:
            cut = error.code() is grpc.StatusCode.UNAVAILABLE and "eigentrim" not in error.details()
            if proxy is not self.killed or not cut:
                raise
        raise Lost

    def insist(self, rng, method, *args, **kwargs):
        while True:
            try:
                return self.call(rng, method, *args, **kwargs)
            except Lost:
                time.sleep(0.01)
            except Exception as error:
                if "send it again" not in str(error):
                    raise

    def kill_and_restart(self, proxy):
        self.killed = proxy
        try:
            proxy.kill()
            proxy.start()
        finally:
            self.back.set()


class Run:
    def __init__(self, seed, server, names, pair):
        self.seed, self.server, self.pair, self.over = seed, server, pair, threading.Event()
        self.app, self.source, self.target = (names(f"{n}{seed}") for n in ("app", "docs", "small"))
        self.reached = [threading.Event() for _ in STEPS]
        self.acknowledged = {n: (n, {"n": n}) for n in range(UNTOUCHED + EACH_WRITER)}
        self.counts = {"reads": 0, "writes": 0, "lost": 0, "refused": 0}
        payloads = [payload for _, payload in self.acknowledged.values()]
        fill(admin := server.client(), self.source, VECTORS[: len(payloads)], payloads)
        point_alias(admin, self.app, self.source)

    def read(self, rng):
        while not self.over.wait(rng.uniform(0, PAUSE)):
            row = rng.randrange(UNTOUCHED)
            query, whole = rng.choice([VECTORS[row].tolist()] * 3 + [None]), rng.random() < 0.3
            try:
                if query is None:
                    found = self.pair.call(rng, "retrieve", self.app, [row], with_vectors=whole)
                else:
                    reply = self.pair.call(rng, "query_points", self.app, query, with_vectors=whole)
                    found = reply.points
            except Lost:
                self.counts["lost"] += 1
                continue
            assert row in [point.id for point in found]
            assert not whole or {len(point.vector) for point in found} == {VECTORS.shape[1]}
            self.counts["reads"] += 1

    def write(self, rng, ids):
        def send(method, *args, **kwargs):
            return self.pair.insist(rng, method, self.app, *args, **kwargs)

        while not self.over.wait(rng.uniform(0, 1.5 * PAUSE)):
            at, row, wait = rng.choice(ids), rng.randrange(200, 400), rng.random() < 0.8
            held, vector = self.acknowledged.get(at), VECTORS[row].tolist()
            kind = rng.choice(["upsert", "upsert", "vector", "payload", "delete"])
            if held is None or kind == "upsert":
                send("upsert", [models.PointStruct(id=at, vector=vector, payload={"n": row})], wait)
                self.acknowledged[at] = row, {"n": row}
            elif kind == "vector":
                send("update_vectors", [models.PointVectors(id=at, vector=vector)], wait)
                self.acknowledged[at] = row, held[1]
            elif kind == "payload":
                send("set_payload", {"more": row}, [at], wait=wait)
                self.acknowledged[at] = held[0], held[1] | {"more": row}
            else:
                send("delete", [at], wait)
                del self.acknowledged[at]
            self.counts["writes"] += 1
            if wait and rng.random() < 0.3:
                expected = [self.acknowledged[at][1]] if at in self.acknowledged else []
                assert [point.payload for point in send("retrieve", [at])] == expected

    def operate(self, rng):
        source, target = self.server.at(self.source), self.server.at(self.target)
        self.reached[0].set()
        self.docs = docs = CompressedCollection.migrate(source, target, k=32, mirror=True)
        cutover = partial(docs.cutover, source, self.app, queries=VECTORS[-4:])
        steps = {"cutover": cutover, "rollback": docs.rollback, "finalise": docs.finalise}
        for step, reached in zip(STEPS[1:], self.reached[1:], strict=True):
            time.sleep(rng.uniform(0, 0.6))
            reached.set()
            if step == "finalise" and self.seed % 2:  # so the restarted proxy meets a mirror
                self.pair.back.wait()
            for tries_left in range(4, -1, -1):
                try:
                    steps[step]()
                    break
                except CheckFailed as error:  # a write was slow, or cut off and not yet repeated
                    print(self.seed, step, error)
                    self.counts["refused"] += 1
                    if "the alias is restored" in str(error):
                        break
                    assert tries_left
        self.pair.back.wait()
        time.sleep(0.5)

    def go(self):
        rngs = [random.Random(f"{self.seed}/{role}") for role in range(4)]
        with ThreadPoolExecutor(3) as pool:
            users = [pool.submit(self.read, rngs[0])] + [
                pool.submit(self.write, rngs[1 + n], range(UNTOUCHED + n, UNTOUCHED + 24, 2))
                for n in range(2)
            ]
            try:
                self.operate(rngs[3])
            finally:
                for event in (self.over, *self.reached):
                    event.set()
                for user in users:  # whose failure may be the cause of the operator's
                    user.result()
        self.check(rngs[3])

    def check(self, rng):
        self.pair.insist(rng, "delete", self.app, [999])  # awaited, so all before it are applied
        held = dump(self.server.client(), self.target)
        assert {n: p.payload for n, p in held.items()} == {
            n: payload for n, (_, payload) in self.acknowledged.items()
        }
        expected = unit(self.docs.transform.documents(VECTORS))
        for n, (row, _) in self.acknowledged.items():
            (stored,) = held[n].vector.values()
            assert (expected @ stored).argmax() == row
        assert self.counts["reads"] and self.counts["writes"]
        self.docs.close()


@pytest.fixture(scope="module")
def proxies(server, proxy):
    with Proxy(server) as second:
        yield [proxy, second]


@pytest.mark.parametrize("seeds", WAVES, ids=lambda seeds: f"{seeds.start}:{seeds.stop}")
def test_no_reader_fails_and_no_acknowledged_write_is_lost(server, names, proxies, seeds):
    rng, pair = random.Random(seeds.start), Pair(proxies)
    runs = [Run(seed, server, names, pair) for seed in seeds]
    with ThreadPoolExecutor(len(seeds)) as pool:
        outcomes = [pool.submit(run.go) for run in runs]
        rng.choice(rng.choice(runs).reached).wait()
        time.sleep(rng.uniform(0, 1))
        pair.kill_and_restart(proxies[1])
    for run, outcome in zip(runs, outcomes, strict=True):
        print(f"seed {run.seed}: {run.counts} {outcome.exception()!r:.600}")
    for outcome in outcomes:
        outcome.result()
    for _, client in pair.clients:
        assert client.count(runs[0].app).count == len(runs[0].acknowledged)
