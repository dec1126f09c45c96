import pytest

from eigentrim.stores.qdrant import switch


@pytest.fixture(autouse=True)
def short_lag(monkeypatch):
    """Writers and operators read the one value, so any is safe while both are in this process."""
    monkeypatch.setattr(switch, "WRITER_LAG", 0.1)
