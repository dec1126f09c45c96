import json

import httpx
import numpy as np
import pytest
from qdrant_client import models

from eigentrim import InputError, LabeledQueries, plan
from eigentrim.recording import Asked
from eigentrim.stores.qdrant.connection import Connection
from tests.support.data import embeddings, fill, labelled, near

WIDE = embeddings(3000, 128)
LABELS = labelled(WIDE, 300, noise=0.02)


def test_the_plan_is_the_cheapest_tried_and_none_beats_it():
    for asked in ({"keep": 0.9}, {"bytes": 16, "codec": "turbo1"}):
        made = plan(WIDE, store="qdrant", queries=LABELS, method="spectemp", curve=True, **asked)
        chosen = [t for t in made.tried if (t.k, t.codec) == (made.k, made.codec.name)]
        held, score = chosen[0].held, max(t.score for t in chosen)
        assert made.verdict.eigentrim.bill.transform == len(made.transform.to_json())
        assert len(made.tried) > 1
        assert not [
            t
            for t in made.tried
            if t.held.ram <= held.ram and t.held.disk <= held.disk and t.score > score
        ]
    assert made.bytes_per_vector <= 16


def test_keep_leaves_no_floats_behind_the_codes():
    made = plan(WIDE, store="qdrant", keep=0.7)
    assert made.codec.name.startswith("tq4")
    assert made.after.originals <= made.k / 2 + 4
    assert made.k <= 64


@pytest.mark.parametrize(
    ("version", "lacking"), [((1, 17, 1), ("turbo", "tq4")), ((1, 18, 0), ("tq4",))]
)
def test_only_what_the_server_has_is_chosen(server, names, monkeypatch, version, lacking):
    fill(server.client(), names("docs"), WIDE[:400])
    monkeypatch.setattr(Connection, "version", version)
    for asked in ({"keep": 0.8}, {"bytes": 64}):
        made = plan(server.at(names("docs")), **asked)
        chosen = " ".join([made.verdict.request, *(tried.codec for tried in made.tried)])
        assert not any(word in chosen for word in lacking)
        assert made.verdict.measured == (version >= (1, 18))
    with pytest.raises(InputError, match=r"too old .* tq4 codec; upgrade it to 1\.19"):
        plan(server.at(names("docs")), keep=0.8, codec="tq4")


def test_payloads_turn_the_verdict_and_its_request_applies(server, names, cli, tmp_path):
    client, rng = server.client(), np.random.default_rng(0)
    heavy = [{"text": rng.bytes(2000).hex()} for _ in range(600)]
    fill(client, names("heavy"), embeddings(600, 256), heavy)
    outcome = cli("plan", server.address(names("heavy")), "--report", "plan.html")
    page = (tmp_path / "plan.html").read_text()
    for text in (outcome.out, page):
        assert "own quantisation, in place" in text
        assert "Without labels, only the overlap" in text
        assert f"PATCH /collections/{names('heavy')}" in text

    lines = outcome.out.splitlines()
    at = next(at for at, line in enumerate(lines) if line.startswith("PATCH"))
    url = server.url + lines[at].split()[1]
    httpx.patch(url, json=json.loads(lines[at + 1])).raise_for_status()
    vector = client.get_collection(names("heavy")).config.params.vectors
    assert vector.on_disk
    assert vector.quantization_config.turbo.bits == "bits1"
    again = plan(server.at(names("heavy"))).verdict
    assert again.take == "now"
    assert "turbo1" in again.now.setting
    assert json.dumps(again.search_params) in outcome.out


def test_a_large_saving_says_to_migrate(server, names):
    fill(server.client(), names("bare"), embeddings(6000, 256), [{}] * 6000)
    verdict = plan(server.at(names("bare")), keep=0.6).verdict
    assert verdict.take == "eigentrim"
    assert verdict.eigentrim.bill.price < verdict.native.bill.price / 2
    total = httpx.get(f"{server.address(names('bare'))}/memory").json()["result"]["total"]
    assert verdict.now.bill.disk == pytest.approx(total["disk_bytes"], rel=0.01)


def test_a_quantised_collection_is_judged_by_its_own_answers(server, names):
    binary = models.BinaryQuantization(binary=models.BinaryQuantizationConfig(always_ram=True))
    client, name = server.client(), names("signs")
    fill(client, name, WIDE[:600], quantization_config=binary)
    queries = LabeledQueries(near(WIDE[:200], 0.05))
    found = [[p.id for p in client.query_points(name, query).points] for query in queries.vectors]
    true = np.argsort(-queries.vectors @ WIDE[:600].T)[:, :10]
    kept = np.mean([len({*a} & {*b}) / 10 for a, b in zip(found, true, strict=True)])

    options = {"queries": queries, "codec": "flat", "method": "spectemp"}
    assert plan(server.at(name), **options).verdict.now.kept.value == pytest.approx(kept, abs=0.06)
    assert kept < 0.8
    queries.requests = [Asked(params={"quantization": {"oversampling": 60}})] * 200
    assert plan(server.at(name), **options).verdict.now.kept.value > 0.99


def test_strict_mode_bounds_what_is_promised_and_printed(server, names):
    strict = models.StrictModeConfig(enabled=True, search_max_hnsw_ef=64, search_max_oversampling=2)
    client, made = server.client(), {}
    for name, limits in {"free": None, "strict": strict}.items():
        fill(client, names(name), WIDE[:600], strict_mode_config=limits)
        made[name] = plan(server.at(names(name)), bytes=16, codec="turbo1", method="spectemp")
    verdict = made["strict"].verdict
    params = models.SearchParams(**verdict.search_params)
    assert len(client.query_points(names("strict"), WIDE[0], search_params=params).points) == 10
    assert verdict.eigentrim.bill.disk_reads == 20
    assert "m = 16" in verdict.native.setting
    assert made["strict"].estimate.kept.value < made["free"].estimate.kept.value - 0.03


def test_what_is_searched_in_ram_today_is_not_planned_onto_disk(server, names):
    client, name = server.client(), names("cold")
    fill(client, name, WIDE[:600])
    codes = {"scalar": {"type": "int8", "always_ram": True}}
    client.update_collection(
        name, vectors_config={"": {"on_disk": True, "quantization_config": codes}}
    )
    assert plan(server.at(name), keep=0.95).verdict.eigentrim.bill.disk_reads is not None
