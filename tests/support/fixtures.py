"""What released versions stored. It must always open, whole; never rewrite these files."""

import json
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures/format-1"
SAVED = json.loads((FIXTURES / "expected.json").read_text())
USED = json.loads((FIXTURES / "used/expected.json").read_text())
"""For collections that were written to, or cut over to, after their migration."""


def assert_finds(hits, expected):
    assert [[hit.id, hit.score, hit.payload] for hit in hits] == [
        [point_id, pytest.approx(score, abs=1e-4), payload] for point_id, score, payload in expected
    ]
