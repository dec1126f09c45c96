"""Every `sh` and `python` block of the manual runs, page by page and in order."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from langchain_core.embeddings import Embeddings

from eigentrim import CompressedCollection
from tests.support.data import embeddings, fill, near, point_alias

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)
DOCS = embeddings(500, 384)
SERVER = "http://localhost:6333"


class Encoder(Embeddings):
    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text):
        return near(DOCS[len(text)], 0.01).tolist()


def cases():
    for page in PAGES:
        if BLOCK.search(text := page.read_text()):
            long = SERVER in text and "```sh" in text and page.name != "README.md"
            yield pytest.param(page, id=page.name, marks=[pytest.mark.long] * long)


@pytest.mark.parametrize("page", list(cases()))
def test_the_examples_run(request, page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    np.save("docs.npy", DOCS)
    np.save("queries.npy", near(DOCS[:40], 0.01))
    Path("query_ids.txt").write_text("".join(f"q{n}\n" for n in range(40)))
    Path("labels.csv").write_text(
        "query_id,doc_id,relevance\n" + "".join(f"q{n},{n},1\n" for n in range(40))
    )
    text = page.read_text()
    if SERVER in text:
        server, name = (
            request.getfixturevalue("server"),
            request.getfixturevalue("names")("articles"),
        )
        text, source = text.replace(SERVER, server.url).replace("articles", name), f"{name}_v1"
        fill(server.client(), source, DOCS, [{"page_content": str(n)} for n in range(500)])
        point_alias(server.client(), name, source)
        if page.name == "querying.md":
            CompressedCollection.migrate(server.at(source), server.at(f"{name}_q"), k=128)
            point_alias(server.client(), name, f"{name}_q")
    blocks = BLOCK.findall(text)
    script = "".join(code for language, code in blocks if language == "sh")
    shell = subprocess.run(["bash", "-euc", script], capture_output=True, text=True)
    assert (shell.returncode, shell.stderr) == (0, "")
    scope = {"vector": near(DOCS[3], 0.01), "embeddings": Encoder()}
    for language, code in blocks:
        if language == "python":
            exec(code, scope)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)#]+)[^)]*\)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
def test_the_javascript_example_finds_what_python_does(server, names):
    queries = near(DOCS, 0.05) + 0.01
    docs = CompressedCollection.migrate(DOCS, server.at(names("small")), k=32, queries=queries)
    command = [
        "node",
        ROOT / "examples/search.mjs",
        server.address(names("small")),
        str(queries[0].tolist()),
    ]
    found, expected = (
        json.loads(subprocess.check_output(command)),
        docs.search(queries[0], scores="native"),
    )
    assert [(hit["id"], hit["score"]) for hit in found] == [
        (h.id, pytest.approx(h.score, abs=1e-5)) for h in expected
    ]
