import pytest
from qdrant_client import models

from eigentrim import CompressedCollection
from tests.support.data import embeddings, fill


def test_a_server_is_ranked_and_every_skip_has_its_reason(server, names, cli):
    client = server.client()
    fill(client, names("large"), embeddings(400, 256))
    fill(client, names("small"), embeddings(100, 256))
    fill(client, names("city"), embeddings(10), distance="Manhattan")
    client.create_collection(names("empty"), models.VectorParams(size=8, distance="Dot"))
    CompressedCollection.migrate(embeddings(50), server.at(names("done")), k=8).close()

    found = cli("plan", server.url, "--json").json
    ranked = [each for each in found["ranked"] if each["collection"].startswith(names(""))]
    assert [each["collection"] for each in ranked] == [names("large"), names("small")]
    assert ranked[0]["native"]["ram"] == pytest.approx(400 * (1024 - 40), rel=0.1)
    for name, reason in {"city": "Manhattan", "empty": "empty", "done": "compressed"}.items():
        assert reason in found["skipped"][names(name)]
    assert f"Skipped {names('empty')}: it is empty" in cli("plan", f"{server.url}/").out


def test_long_names_are_whole_and_the_next_command_names_its_vector(server, names, cli):
    client, name = server.client(), names("customer_support_knowledge_base_articles")
    shapes = {"text": (4096, "Dot"), "place": (2, "Manhattan")}
    client.create_collection(
        name, {n: models.VectorParams(size=s, distance=d) for n, (s, d) in shapes.items()}
    )
    client.upsert(name, models.Batch(ids=[*range(200)], vectors={"text": [[1.0] * 4096] * 200}))
    shown = cli("plan", server.url).out
    assert shown.count(name) == 2
    assert f"{name} --vector text" in shown


def test_options_for_one_collection_are_refused(server, cli):
    outcome = cli("plan", server.url, "--keep", "0.9")
    assert outcome.code != 0
    assert "/collections/NAME" in outcome.err
