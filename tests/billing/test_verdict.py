import json

import httpx
import numpy as np
import pytest

from eigentrim import InputError, plan
from eigentrim.stores.qdrant.connection import Connection
from tests.support.data import embeddings, fill, labelled

WIDE = embeddings(3000, 128)
LABELS = labelled(WIDE, 300, noise=0.02)


def test_the_plan_is_the_cheapest_tried_and_none_beats_it():
    for asked in ({"keep": 0.9}, {"bytes": 16, "codec": "turbo1"}):
        made = plan(WIDE, store="qdrant", queries=LABELS, method="spectemp", curve=True, **asked)
        held = made.verdict.eigentrim.bill.held
        score = max(t.score for t in made.tried if t.held == held)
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


def test_a_large_saving_says_to_migrate(server, names):
    fill(server.client(), names("bare"), embeddings(3000, 256), [{}] * 3000)
    verdict = plan(server.at(names("bare")), keep=0.6).verdict
    assert verdict.take == "eigentrim"
    assert verdict.eigentrim.bill.price < verdict.native.bill.price / 2
    total = httpx.get(f"{server.address(names('bare'))}/memory").json()["result"]["total"]
    assert verdict.now.bill.disk == pytest.approx(total["disk_bytes"], rel=0.01)
