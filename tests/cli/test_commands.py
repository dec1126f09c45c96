import shlex
import subprocess
import sys
from importlib.metadata import version
from itertools import product

import numpy as np
import pytest
from qdrant_client import QdrantClient, models

from eigentrim import Transform
from eigentrim.recording import Asked, Recorder
from tests.support.data import embeddings, fill, near

DOCS = embeddings(300)
QUERIES = ["--queries", "queries.npy", "--qrels", "qrels.tsv"]


@pytest.fixture(autouse=True)
def files(cli, tmp_path):
    np.save("docs.npy", DOCS)
    np.save("queries.npy", near(DOCS[:20]))
    np.save("narrow.npy", DOCS[:20, :9])
    np.save("few.npy", DOCS[:100])
    np.save("nan.npy", np.where(np.arange(300)[:, None] == 41, np.nan, DOCS))
    for name, text in {
        "ids.txt": "".join(f"doc {n}\n" for n in range(300)),
        "twice.txt": "".join(f"d{n % 299}\n" for n in range(300)),
        "qrels.tsv": "".join(f"{n}\tdoc {n}\t1\n" for n in range(20)),
    }.items():
        (tmp_path / name).write_text(text)


@pytest.mark.parametrize("target", ["faiss:small", "qdrant:data#small"])
def test_fit_migrate_search_evaluate_and_info(cli, target):
    fitted = cli("fit", "docs.npy", "--k", 16, "-o", "t.json", "--json").json
    assert cli("migrate", "docs.npy", target, "--transform", "t.json", "--ids", "ids.txt").code == 0
    info = cli("info", target, "--json").json
    expected = {
        "method": "spectemp",
        "input_dim": 48,
        "k": 16,
        "count": 300,
        "bytes_per_vector": 64,
    }
    assert info.items() >= {**expected, "fingerprint": fitted["fingerprint"]}.items()
    assert Transform.load("t.json").gamma == info["gamma"]
    run = [
        line.split()
        for line in cli("search", target, "--queries", "queries.npy", "--limit", 2).out.splitlines()
    ]
    assert (len(run), run[2][:4], run[2][5]) == (40, ["1", "Q0", "doc%201", "1"], "eigentrim")
    measured = cli(
        "evaluate", target, "--source", "docs.npy", "--ids", "ids.txt", *QUERIES, "--json"
    ).json
    assert measured["metrics"]["ndcg@10"] == {"compressed": 1, "uncompressed": 1, "p_value": 1}
    assert (
        "not relevance"
        in cli("evaluate", target, "--source", "docs.npy", "--ids", "ids.txt", *QUERIES[:2]).out
    )
    assert "give the --ids" in cli("evaluate", target, "--source", "docs.npy", *QUERIES).err
    assert cli("verify", "docs.npy", target, "--ids", "ids.txt").code == 0
    failed = cli("verify", "docs.npy", target)
    assert (failed.code, "300 points missing" in failed.out) == (1, True)


def test_an_embedded_source_and_target_share_a_folder(cli):
    client = QdrantClient(path="data")
    fill(client, "docs", DOCS[:60])
    client.close()
    sides = ["qdrant:data#docs", "qdrant:data#small"]
    assert cli("migrate", *sides, "--k", 24, "--json").json["count"] == 60
    assert cli("cutover", *sides, "--alias", "app").code == 0
    assert cli("info", "qdrant:data#app", "--json").json["phase"] == "live"
    assert cli("rollback", sides[1], "--json").json == {"collection": "docs"}


@pytest.mark.parametrize("target", ["faiss:small", "qdrant:data#small"])
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("docs.npy --k 8 --queries narrow.npy", "9 dimensions"),
        ("nan.npy --k 8 --ids ids.txt", "id 'doc 41' holds NaN"),
        ("docs.npy --k 49", "only 48 dimensions"),
        ("narrow.npy --k 0", "k is 0"),
        ("docs.npy --k 8 --ids twice.txt", "duplicate ids in the source: 'd0'"),
        ("docs.npy --k 8 --queries queries.npy --qrels qrels.tsv", "20 of 20 judged documents"),
        ("docs.npy --k 8 --qrels qrels.tsv", "go with --queries"),
        ("docs.npy --k 8 --method refined", "learns from labels"),
        ("docs.npy --k 8 --method magic", "no method 'magic'"),
        ("docs.npy --k 8 --codec magic", "no codec 'magic'"),
        ("docs.npy --k 8 --bytes 8", "exactly one"),
        ("docs.npy --transform ids.txt", "damaged"),
        ("missing.npy --k 8", "no such file"),
        ("http://user:secret@127.0.0.1/collections/x --k 8", "takes no credentials"),
    ],
)
def test_bad_input_is_one_line_and_nothing_is_written(cli, tmp_path, target, words, message):
    before, (source, *options) = set(tmp_path.iterdir()), words.split()
    outcome = cli("migrate", source, target, *options)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err
    assert "secret" not in outcome.err
    assert set(tmp_path.iterdir()) == before


def test_too_few_vectors_and_things_in_the_way(cli, tmp_path):
    for words, message in [
        ("migrate few.npy faiss:small --k 8 --codec ivfpq", "at least 256"),
        ("migrate docs.npy faiss:. --k 8", "exists"),
        ("fit docs.npy --k 8 -o docs.npy", "exists"),
        ("plan docs.npy --report ids.txt", "exists"),
        ("info faiss:nowhere", "no compressed collection"),
    ]:
        outcome = cli(*words.split())
        assert (outcome.code, message in outcome.err) == (2, True)
    np.testing.assert_array_equal(np.load("docs.npy"), DOCS)


def test_a_dry_run_and_a_plan_write_nothing_and_the_plans_command_works(cli, tmp_path):
    before = set(tmp_path.iterdir())
    for target in ("faiss:small", "qdrant:data#small"):
        assert (
            "Nothing was written" in cli("migrate", "docs.npy", target, "--k", 8, "--dry-run").out
        )
    made = cli("plan", "docs.npy", "--bytes", 8, "--ids", "ids.txt", *QUERIES, "--json").json
    assert set(tmp_path.iterdir()) == before
    built = cli(*shlex.split(made["command"])[1:], "--json").json
    assert (built["k"], built["codec"], built["bytes_per_vector"]) == (
        made["k"],
        made["codec"]["name"],
        8,
    )


def test_the_demo_compresses_into_both_stores(cli):
    outcome = cli("demo")
    before, *after = (
        float(line.split()[-1])
        for line in outcome.out.splitlines()
        if ": Qdrant" in line or ": FAISS" in line
    )
    assert (outcome.code, len(after)) == (0, 2)
    assert min(after) > 0.85 * before


@pytest.mark.parametrize("target", ["faiss:small", "qdrant:data#small"])
def test_each_command_ends_with_the_next_one_and_that_works(cli, target):
    words = ["migrate", "few.npy", target, "--k", 40, "--queries", "queries.npy"]
    assert cli(*words, "--dry-run").out.endswith(shlex.join(["eigentrim", *map(str, words)]) + "\n")
    outcome = cli(*words)
    assert "48 dimensions become 40" in outcome.out
    assert "160 bytes, against 192" in outcome.out
    for expected in ("verify", "search" if target[0] == "f" else "cutover"):
        program, *words = shlex.split(outcome.out.splitlines()[-1])
        outcome = cli(*words)
        assert (program, words[0], outcome.code) == ("eigentrim", expected, 0)


def test_a_recording_serves_as_the_queries_of_every_command(cli, tmp_path):
    client, recorder = QdrantClient(path="data"), Recorder(tmp_path / "asked")
    widths = {"image": 8, "text": 48}
    sizes = {
        name: models.VectorParams(size=size, distance="Cosine") for name, size in widths.items()
    }
    client.create_collection("docs", sizes)
    client.upload_collection("docs", {name: DOCS[:60, :size] for name, size in widths.items()})
    client.close()
    for name, query in product(widths, near(DOCS[:20])):
        recorder.offer("docs", name, lambda q=query[: widths[name]]: (q, Asked(limit=5)))
    recorder.close()
    source, target = "qdrant:data#docs --vector text", "qdrant:data#small"
    for words in (
        f"fit {source} --k 40 -o t.json",
        f"plan {source} --store faiss --codec sq8 --bytes 40",
        f"migrate {source} {target} --k 40",
        f"search {target}",
        f"evaluate {target} --source {source}",
        f"cutover {source} {target} --alias app",
    ):
        outcome = cli(*words.split(), "--queries", "asked/docs")
        assert outcome.code == 0, outcome.err


def test_search_takes_a_filter(cli):
    cli("migrate", "docs.npy", "faiss:small", "--k", 8)
    words = ["search", "faiss:small", "--queries", "queries.npy", "--filter"]
    run = cli(*words, '{"must": [{"has_id": [77]}]}').out
    assert {line.split()[2] for line in run.splitlines()} == {"77"}
    assert "--filter, line 1: not JSON" in cli(*words, "{must}").err


def test_a_choice_of_columns_is_stated(cli, tmp_path):
    rows = "".join(f"{n},{n},doc {n},1\n" for n in range(20))
    (tmp_path / "labels.csv").write_text("id,query_id,item,relevance\n" + rows)
    cli("migrate", "docs.npy", "faiss:small", "--k", 16, "--ids", "ids.txt")
    assert cli("evaluate", "faiss:small", *QUERIES[:3], "labels.csv").err == (
        "read: labels.csv: queries from 'query_id', documents from 'item', "
        "grades from 'relevance'\n"
    )


def test_the_version(cli):
    assert cli("--version").out == f"eigentrim {version('eigentrim')}\n"


def test_running_out_of_memory_is_one_line(cli, monkeypatch):
    monkeypatch.setattr("eigentrim.fitting.fit.prepare", lambda *_: np.empty(1 << 55))
    outcome = cli("fit", "docs.npy", "--k", 8, "-o", "t.json")
    assert (outcome.code, outcome.err.count("\n"), "out of memory" in outcome.err) == (1, 1, True)


def test_qdrant_needs_no_faiss_and_what_does_says_how_to_get_it():
    script = """
import sys
sys.modules["faiss"] = None
import eigentrim, numpy, qdrant_client
docs, client = numpy.load("docs.npy"), qdrant_client.QdrantClient(":memory:")
print(eigentrim.plan(docs, bytes=8, store="qdrant").store)
print(eigentrim.CompressedCollection.migrate(docs, (client, "a"), k=40).verify(docs).ok)
try:
    eigentrim.CompressedCollection.migrate(docs, "faiss:small", k=8)
except eigentrim.InputError as error:
    print("pip install faiss-cpu" in str(error))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["qdrant", "True", "True"]


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import eigentrim, eigentrim.cli", ["numpy", "faiss", "qdrant_client"]),
        (
            "import eigentrim as e; e.CompressedCollection.open('faiss:small').search([1] * 48)",
            ["qdrant_client", "kneed", "eigentrim.fitting.fit"],
        ),
        (
            "from eigentrim import CompressedQdrantClient",
            ["faiss", "scipy", "eigentrim.fitting.fit"],
        ),
    ],
)
def test_only_what_is_needed_is_loaded(cli, code, absent):
    cli("migrate", "docs.npy", "faiss:small", "--k", 8)
    script = f"import sys; {code}; print([name for name in {absent} if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
