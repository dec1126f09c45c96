import numpy as np
import pytest

from eigentrim import CompressedCollection, EigentrimError, fit, plan
from eigentrim.spectral.moments import Moments
from tests.support.data import embeddings

DOCS = embeddings(100)


@pytest.mark.parametrize("command", ["fit", "plan", "migrate"])
def test_running_out_of_memory_says_so_and_writes_nothing(tmp_path, monkeypatch, command):
    monkeypatch.setattr(Moments, "add", lambda *_: np.empty(1 << 56))
    run = {
        "fit": lambda: fit(DOCS, 8),
        "plan": lambda: plan(DOCS),
        "migrate": lambda: CompressedCollection.migrate(DOCS, f"faiss:{tmp_path}/small", k=8),
    }
    with pytest.raises(EigentrimError, match=r"out of memory \(Unable to allocate.*--transform"):
        run[command]()
    assert not list(tmp_path.glob("small/*"))
