import shutil
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from qdrant_client import models

from eigentrim import CheckFailed, CompressedCollection, InputError, StoreError, Transform
from eigentrim.stores.qdrant import destination, layout, lease, notes
from tests.support.data import embeddings, fill
from tests.support.proxies import flaky, rest_proxy
from tests.support.servers import Process, free_port

DOCS = embeddings(1500)


@pytest.fixture
def source(server, names):
    fill(server.client(), names("docs"), DOCS)
    return server.at(names("docs"))


def assert_equal(server, names):
    docs = CompressedCollection.open(server.at(names("small")))
    assert docs.verify(server.at(names("docs")), keep=0).failures == ()


def through(proxy, names, **options):
    sides = (proxy.at(names(name), patience=options.pop(name, 20)) for name in ("docs", "small"))
    return CompressedCollection.migrate(*list(sides), **{"k": 24, **options})


def test_errors_and_lost_replies_are_survived(server, names, source):
    with rest_proxy(server, flaky(0.3, seed=1)) as proxy:
        through(proxy, names)
    assert_equal(server, names)


def test_rest_alone_works_when_the_grpc_port_is_closed(server, names, source):
    sides = (server.at(names(name), grpc_port=free_port()) for name in ("docs", "small"))
    CompressedCollection.migrate(*sides, k=24)
    assert_equal(server, names)


def test_strict_mode_caps_and_rate_limits_are_obeyed(server, names, source):
    client = server.client()
    limits = {"max_query_limit": 20, "upsert_max_batchsize": 5, "search_max_batchsize": 16}
    limits |= {"search_allow_exact": False, "search_max_hnsw_ef": 64}
    client.update_collection(
        names("docs"), strict_mode_config=models.StrictModeConfig(enabled=True, **limits)
    )
    refusals = iter([429])
    with rest_proxy(
        server, lambda _, path, __: next(refusals, None) if "scroll" in path else None
    ) as proxy:
        through(proxy, names)
    assert client.get_collection(names("small")).config.strict_mode_config.upsert_max_batchsize == 5
    client.set_payload(names("docs"), {"late": True}, list(range(40)))
    CompressedCollection.migrate(source, server.at(names("small")), k=24)
    assert_equal(server, names)


def test_requests_fit_a_proxys_limit_and_an_oversized_point_is_named(server, names):
    client, limit = server.client(), 4 << 20
    payloads = [{"text": "x" * (200_000 if n > 60 else 1)} for n in range(120)]
    fill(client, names("docs"), DOCS[:120], payloads)
    wide = np.random.default_rng(0).normal(size=(2048, 1024))
    large = Transform(wide, np.zeros(2048), np.zeros(2048))
    with rest_proxy(server, lambda _, __, body: 413 if len(body) > limit else None) as proxy:
        through(proxy, names)
        assert_equal(server, names)
        CompressedCollection.migrate(embeddings(3, 2048), proxy.at(names("wide")), transform=large)
        assert (
            CompressedCollection.open(proxy.at(names("wide"))).transform.fingerprint
            == large.fingerprint
        )
        client.set_payload(names("docs"), {"text": "x" * limit}, [77])
        with pytest.raises(StoreError, match="point 77 is too large"):
            through(proxy, names)


def test_retries_are_bounded_and_settings_are_restored(server, names, source):
    def refuse_writes(method, path, body):
        return 503 if method == "PUT" and "/points" in path else None

    with rest_proxy(server, refuse_writes) as proxy, pytest.raises(StoreError, match="503"):
        through(proxy, names, small=0.5)
    config = server.client().get_collection(names("small")).config
    assert config.optimizer_config.indexing_threshold == 10_000 * 24 / 48


def test_a_second_run_is_refused_while_the_first_lives(server, names, source, monkeypatch):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.2)
    refused = []

    def run_again(stage, done, total):
        if stage == "Copying" and not refused:
            with pytest.raises(CheckFailed, match="another run") as error:
                CompressedCollection.migrate(source, server.at(names("small")), k=24)
            refused.append(error)

    CompressedCollection.migrate(source, server.at(names("small")), k=24, progress=run_again)
    assert refused
    assert_equal(server, names)


def test_a_half_made_target_is_replaced_unless_another_run_finishes_it(
    server, names, source, monkeypatch
):
    def migrate(**more):
        return CompressedCollection.migrate(source, server.at(names("small")), k=24, **more)

    def finish_and_write(stage, done, total):
        if stage == "Training":
            migrate().upsert([77_777], embeddings(1))

    monkeypatch.setattr(destination, "_INCOMPLETE_WAITS", 1)
    with monkeypatch.context() as cut_off:
        whole = layout.Layout.metadata
        cut_off.setattr(notes, "PART_CHARACTERS", 1000)
        cut_off.setattr(layout.Layout, "metadata", lambda self: whole(self)[:-1])
        with pytest.raises(StoreError, match="was not stored"):
            migrate()
    with pytest.raises(InputError, match="is live"):
        migrate(progress=finish_and_write)
    assert server.client().retrieve(names("small"), [77_777])


def test_a_run_that_lost_its_lease_stops_and_a_dead_lease_expires(
    server, names, source, monkeypatch
):
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)

    def take_over(stage, done, total):
        if stage == "Copying":
            for _ in range(3):
                server.client().update_collection(
                    names("small"), metadata={"eigentrim_lease": "far 1"}
                )
                time.sleep(0.15)

    with pytest.raises(CheckFailed, match="taken over"):
        CompressedCollection.migrate(source, server.at(names("small")), k=24, progress=take_over)
    assert server.client().count(names("small")).count < 1500
    CompressedCollection.migrate(source, server.at(names("small")), k=24)
    assert_equal(server, names)


def test_a_server_restart_is_survived(tmp_path):
    process, restarts = Process(tmp_path / "server"), []

    def restart(stage, done, total):
        if stage == "Copying" and not restarts:
            process.kill()
            restarts.append(threading.Timer(1, process.start))
            restarts[0].start()

    with process as server:
        fill(server.client(), "docs", DOCS)
        CompressedCollection.migrate(server.at("docs"), server.at("small"), k=24, progress=restart)
        restarts[0].join()
        assert_equal(server, str)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make a certificate")
@pytest.mark.long
def test_two_servers_with_their_own_keys_and_tls(tmp_path, monkeypatch):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    request += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run(request, check=True, capture_output=True)
    for name in ("SSL_CERT_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"):
        monkeypatch.setenv(name, str(cert))
    with (
        Process(tmp_path / "a", "secret-one") as old,
        Process(tmp_path / "b", "secret-two", (cert, key)) as new,
    ):
        fill(old.client(), "docs", DOCS)
        sides = [old.address("docs"), new.address("docs"), "--grpc-port", str(old.grpc_port)]
        sides += ["--target-grpc-port", str(new.grpc_port)]

        def run(*words):
            command = [sys.executable, "-m", "eigentrim", words[0], *sides, *words[1:]]
            return subprocess.run(command, capture_output=True, text=True)

        monkeypatch.setenv("QDRANT_API_KEY", "secret-one\n")
        runs = [run("migrate", "--k", "24")]
        monkeypatch.setenv("QDRANT_TARGET_API_KEY", "secret-two")
        runs += [run("migrate", "--k", "24"), run("verify", "--json")]
        assert [one.returncode for one in runs] == [1, 0, 0], runs
        assert "QDRANT_API_KEY" in runs[0].stderr
        stored = new.client().get_collection("docs").config.metadata
        assert "secret-" not in str(runs) + str(stored)
