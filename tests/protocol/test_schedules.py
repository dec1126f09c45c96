"""Writers and an operator, interleaved by a seed, against a model.

EIGENTRIM_SCHEDULES sets how many seeds run, or which: `1000`, or `417:418`.
"""

import os

import pytest

from tests.protocol.model import Change, Held, Span, fault
from tests.protocol.schedule import Schedule
from tests.protocol.stage import RESIZES

SEEDS = range(*map(int, os.getenv("EIGENTRIM_SCHEDULES", "8").split(":")))
NEVER = -1


@pytest.mark.parametrize("seed", SEEDS)
def test_no_acknowledged_write_is_lost(keyed_server, seed):
    schedule = Schedule(keyed_server, seed)
    try:
        schedule.run()
    finally:
        print("\n".join(schedule.simulation.log))


@pytest.mark.parametrize("seed", SEEDS if "EIGENTRIM_SCHEDULES" in os.environ else SEEDS[:4])
def test_nor_is_one_in_a_resize(keyed_server, seed):
    schedule = Schedule(keyed_server, seed, resize=RESIZES[seed % len(RESIZES)])
    try:
        schedule.run()
    finally:
        print("\n".join(schedule.simulation.log))


def test_a_seed_replays(keyed_server):
    def steps():
        (schedule := Schedule(keyed_server, 3)).run()
        return [line.split("{")[0] for line in schedule.simulation.log]  # leases differ

    assert steps() == steps()


def test_the_model_forgives_only_what_the_protocol_may_do():
    first, written = Held(0, frozenset()), Held(7, frozenset({("a", 7)}))

    def judged(upsert, delete, live, other=first, named=NEVER):
        changes = [Change("upsert", 1, 7, span=upsert), Change("delete", 1, 8, span=delete)]
        return fault(first, changes, live, other, named)

    early, late, long = Span(0, 1, True), Span(2, 3, True), Span(0, 4, True)
    assert judged(early, late, None) is None
    assert judged(early, late, written) == "no command named it"
    assert judged(long, late, written) is judged(long, late, None) is None
    assert judged(early, Span(2, 3), written) is judged(early, Span(2, 3), None) is None
    assert judged(Span(0, 1), late, written) == "no command named it"
    assert judged(early, late, written, other=None, named=5) is None
    assert judged(early, late, written, other=None, named=1.5) == "no command named it"
    assert judged(early, late, written, other=written, named=5).startswith("neither")
