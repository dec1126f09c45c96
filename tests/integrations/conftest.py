import pytest

from eigentrim.integrations import making


@pytest.fixture(autouse=True)
def compressing_early(monkeypatch):
    """So that the few texts of these tests are searched compressed."""
    monkeypatch.setattr(making, "ENOUGH", 30)
