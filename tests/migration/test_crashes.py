"""kill -9 at a random moment, with a concurrent writer and a faulty network.

EIGENTRIM_CRASH_RUNS sets how many seeds run.
"""

import os
import random
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from qdrant_client import models

from eigentrim import CompressedCollection
from tests.support.data import dump, embeddings, fill
from tests.support.proxies import cutting_proxy, flaky, rest_proxy

COUNT = 3000
VECTORS = embeddings(2 * COUNT)
OFTEN_CHECKPOINTING = (
    "from eigentrim.migration import copying; copying.CHECKPOINT_SECONDS = 0.05;"
    "copying._WORK_PER_CHECKPOINT = 2; from eigentrim.cli import main; main()"
)


class Writer(threading.Thread):
    """Changes the source, and keeps its own model of what that should then hold."""

    def __init__(self, client, name, seed):
        super().__init__(daemon=True)
        self.client, self.name_, self.rng = client, name, random.Random(seed)
        self.model = {n: (n, {"n": n, "group": n % 5}) for n in range(COUNT)}
        self.stop = threading.Event()

    def run(self):
        client, name, rng, model = self.client, self.name_, self.rng, self.model
        while not self.stop.wait(0.01):
            point_id, row = rng.randrange(COUNT + 500), rng.randrange(len(VECTORS))
            kind = (
                rng.choice(["upsert", "vector", "payload", "delete"])
                if point_id in model
                else "upsert"
            )
            vector = VECTORS[row].tolist()
            if kind == "upsert":
                client.upsert(
                    name, [models.PointStruct(id=point_id, vector=vector, payload={"r": row})]
                )
                model[point_id] = (row, {"r": row})
            elif kind == "vector":
                client.update_vectors(name, [models.PointVectors(id=point_id, vector=vector)])
                model[point_id] = (row, model[point_id][1])
            elif kind == "payload":
                client.set_payload(name, {"edit": row}, [point_id])
                model[point_id][1]["edit"] = row
            else:
                client.delete(name, [point_id])
                del model[point_id]


def start(proxy, grpc_port, names):
    sides = [proxy.address(names("docs")), proxy.address(names("small"))]
    options = ["--k", "24", "--grpc-port", str(grpc_port)]
    command = [sys.executable, "-c", OFTEN_CHECKPOINTING, "migrate", *sides, *options]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def assert_matches(points, model, expected_of):
    assert {i: point.payload for i, point in points.items()} == {
        i: p for i, (_, p) in model.items()
    }
    held = [
        p.vector if isinstance(p.vector, list) else next(iter(p.vector.values()))
        for p in points.values()
    ]
    np.testing.assert_allclose(held, expected_of(VECTORS[[model[i][0] for i in points]]), atol=1e-4)


@pytest.mark.parametrize("seed", range(int(os.getenv("EIGENTRIM_CRASH_RUNS", "1"))))
def test_the_target_ends_equal_to_a_model_of_the_source(server, names, seed, record_property):
    client, rng, ours = server.client(), random.Random(seed), []
    fill(client, names("docs"), VECTORS[:COUNT])
    config, faults = client.get_collection(names("docs")).config, flaky(0.08, seed)
    writer = Writer(server.client(), names("docs"), seed)

    def watch(method, path, body):
        ours.append((method, path))
        return faults()

    with rest_proxy(server, watch) as proxy, cutting_proxy(server, 0.01, seed) as cutting:
        port = cutting if seed % 2 else 0
        writer.start()
        run, doomed = start(proxy, port, names), rng.randrange(4, 24 if port else 48)
        while run.poll() is None and len(ours) < doomed:  # requests, not seconds, pace the run
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.2))
        run.kill()
        run.communicate()
        made = client.collection_exists(names("small"))
        first = made and CompressedCollection.open(server.at(names("small")))
        record_property("killed_at", f"{first.info()['phase']} {len(first)}" if made else "fitting")
        run = start(proxy, port, names)
        assert run.communicate(timeout=200)[1] == ""
        writer.stop.set()
        writer.join()
        docs = CompressedCollection.open(proxy.at(names("small"), grpc_port=port))
        assert docs.cutover(proxy.at(names("docs"), grpc_port=port), names("app")).ok

    assert not made or docs.transform.fingerprint == first.transform.fingerprint
    assert_matches(dump(client, names("app")), writer.model, docs.transform.documents)
    assert_matches(dump(client, names("docs")), writer.model, np.asarray)
    assert client.get_collection(names("docs")).config == config
    halved = config.optimizer_config.model_copy(update={"indexing_threshold": 5000})  # as k is
    assert client.get_collection(names("small")).config.optimizer_config == halved
    for method, path in ours:
        if names("docs") in path and method != "GET":
            assert method == "POST"
            assert path.split("?")[0].endswith(
                ("/scroll", "/points", "/query", "/query/batch", "/count")
            )


@pytest.mark.long
def test_ctrl_c_stops_cleanly_and_resumes(server, names):
    client, copying = server.client(), threading.Event()
    fill(client, names("docs"), VECTORS[:COUNT])

    def slow_writes(method, path, body):
        if method == "PUT" and "/points" in path:
            copying.set()
            time.sleep(0.5)

    with rest_proxy(server, slow_writes) as proxy:
        run = start(proxy, 0, names)
        assert copying.wait(60)
        run.send_signal(signal.SIGINT)
        assert run.communicate(timeout=60)[1] == "stopped: run the same command again to continue\n"
    assert run.returncode == 130
    config = client.get_collection(names("small")).config
    assert (config.optimizer_config.indexing_threshold, config.metadata["eigentrim_lease"]) == (
        5000,
        "",
    )
    copied, steps = client.count(names("small")).count, []
    source = server.at(names("docs"))
    docs = CompressedCollection.migrate(
        source, server.at(names("small")), k=24, progress=lambda *s: steps.append(s)
    )
    assert 0 < copied < COUNT == max(done for stage, done, _ in steps if stage == "Copying")
    assert docs.verify(source).ok
