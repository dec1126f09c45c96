"""Writes that are held, or made, at the worst moment of an operator's command."""

from contextlib import suppress

import httpx
import pytest
from qdrant_client import models
from qdrant_client.http.exceptions import UnexpectedResponse

from eigentrim import CheckFailed, CompressedCollection, EigentrimError
from tests.protocol.model import Held
from tests.protocol.simulation import Killed, is_write, moves_an_alias
from tests.protocol.stage import ALIAS, GATE, SOURCE, TARGET
from tests.protocol.writes import TRANSFORM, VECTORS, point
from tests.support.data import aliases, fill

BARE = frozenset()


def acknowledged(write, *args, **kwargs):
    with suppress(EigentrimError, UnexpectedResponse):
        return write(*args, **kwargs)


def holding(simulation, seconds, which):
    def network(request, deliver):
        if is_write(request) and which(request):
            simulation.sleep(seconds)
        return deliver()

    return network


def at_the_switch(stage, command, write):
    """Runs the command, with this write just before the alias moves."""

    def network(request, deliver):
        if moves_an_alias(request):
            with stage.simulation.unseen():
                write()
        return deliver()

    stage.simulation.call(lambda: stage.run(command), network)


@pytest.mark.parametrize("kind", ["wrapped", "gate key"])
def test_a_write_held_past_finalise_undoes_nothing(stage, simulation, kind):
    stage.run("migrate", mirror=True)
    stage.run("cutover")
    slow, replies = stage.client(kind), []
    simulation.start(
        "slow",
        lambda: replies.append(acknowledged(slow.upsert, ALIAS, [point(1, 30), point(2, 30)])),
        holding(simulation, 9, lambda request: TARGET in request.url.path),
    )
    simulation.sleep(0.1)
    stage.run("finalise", force=True)
    stage.client().upsert(ALIAS, [point(1, 31)])
    stage.client().delete(ALIAS, [2])
    simulation.run()
    assert (stage.held()[1], stage.held().get(2), replies) == (Held(31, BARE), None, [None])


def test_writers_that_race_on_two_ids_leave_both_sides_alike(stage, simulation):
    stage.run("migrate", mirror=True)
    stage.run("cutover")
    for n in range(4):
        client, network = stage.client(), holding(simulation, 0.1 if n else 0.25, bool)
        points = [point(1, 30 + n), point(2, 30 + n)]
        simulation.start(n, lambda c=client, p=points: c.upsert(ALIAS, p), network, 0.11 * n)
    simulation.run()
    assert stage.held(SOURCE) == stage.held(TARGET)
    stage.run("finalise")


@pytest.mark.parametrize("used_before", [False, True])
@pytest.mark.parametrize("write", ["upsert", "delete", "set_payload"])
def test_a_key_for_the_alias_alone_does_not_write_past_the_mirror(stage, write, used_before):
    narrow = stage.client("alias key")
    arguments = {"upsert": [[point(9, 30)]], "delete": [[1]], "set_payload": [{"a": 30}, [1]]}
    if used_before:
        narrow.upsert(ALIAS, [point(8, 31)])
    stage.run("migrate", mirror=True)
    stage.run("cutover")
    with pytest.raises(EigentrimError, match="eigentrim-mirror-small"):
        getattr(narrow, write)(ALIAS, *arguments[write])
    assert stage.held(SOURCE) == stage.held(TARGET)
    stage.run("finalise")
    before = stage.held()
    getattr(narrow, write)(ALIAS, *arguments[write])
    assert stage.held() != before


def test_no_pass_undoes_what_only_the_live_target_has(stage):
    stage.run("migrate", mirror=True)
    stage.run("cutover")
    stage.client("unwrapped").delete(ALIAS, [1])
    with pytest.raises(CheckFailed, match="missing from the target: 1") as refusal:
        stage.run("finalise")
    assert "migrate" not in str(refusal.value)
    with pytest.raises(EigentrimError, match="is live"):
        stage.run("migrate", mirror=True)
    stage.run("cutover")
    stage.run("finalise", force=True)
    assert 1 not in stage.held()


def test_a_wrapped_key_for_the_alias_alone_need_only_pause_its_vector_edits(stage):
    stage.run("migrate")
    vectors = [models.PointVectors(id=1, vector=VECTORS[30].tolist())]
    stage.client("alias key").update_vectors(ALIAS, vectors)
    with pytest.raises(CheckFailed, match="alias alone, pause it"):
        stage.run("cutover")
    stage.run("cutover")
    assert stage.held()[1].vector == 30


def test_a_vector_deleted_through_a_hidden_alias_as_it_moves_is_gone(stage, simulation):
    stage.run("migrate")
    narrow, replies = stage.client("alias key"), []
    simulation.start(
        "slow",
        lambda: replies.append(acknowledged(narrow.delete_vectors, ALIAS, [""], [1])),
        holding(simulation, 9, bool),
    )
    simulation.sleep(0.1)
    stage.run("cutover")
    simulation.run()
    assert stage.held()[1].vector == (None if replies[0] else 1)


def test_a_write_whose_wait_timed_out_reaches_both_sides(stage, simulation):
    stage.run("migrate", mirror=True)
    stage.run("cutover")
    client, queued = stage.client(), []

    def network(request, deliver):
        if not is_write(request) or request.url.path.split("/")[2] in (TARGET, GATE):
            return deliver()
        queued.append(simulation.start("queue", deliver, after=3))
        return httpx.Response(200, json={"result": {"operation_id": 1, "status": "wait_timeout"}})

    simulation.call(lambda: client.upsert(ALIAS, [point(1, 30)], timeout=1), network)
    assert queued
    assert stage.held(TARGET)[1] == stage.held(SOURCE)[1] == Held(30, BARE)


@pytest.fixture
def late(stage):
    """A cut-over that an unpaused writer has slipped past."""
    stage.run("migrate")
    writer = stage.client("unwrapped")

    def write():
        writer.upsert(ALIAS, [point(1, 30), point(9, 30)])
        writer.delete(ALIAS, [2])
        writer.set_payload(ALIAS, {"a": 30}, [3])

    with pytest.raises(CheckFailed, match=r"alias is moved.*: 2.*: 9.*: 3.*: 1"):
        at_the_switch(stage, "cutover", write)


def test_late_writes_are_listed_until_they_are_carried_over(stage, late):
    stage.client().upsert(ALIAS, [point(4, 31)])
    with pytest.raises(CheckFailed, match=r": 2.*: 9.*: 3.*: 1.*--carry-over"):
        stage.run("cutover")
    stage.run("cutover", carry_over=True)
    assert stage.held() == {**stage.held(SOURCE), 4: Held(31, BARE)}
    assert (stage.held()[9], stage.held().get(2)) == (Held(30, BARE), None)
    stage.run("cutover")


def test_a_point_written_on_both_sides_is_listed_until_they_agree(stage, late):
    stage.client().upsert(ALIAS, [point(1, 31)])
    for _ in range(2):
        with pytest.raises(CheckFailed, match=r"lacks: 1 point with another vector: 1\."):
            stage.run("cutover", carry_over=True)
        assert (stage.held()[1], stage.held()[9]) == (Held(31, BARE), Held(30, BARE))
    stage.client().upsert(ALIAS, [point(1, 30)])
    stage.run("cutover")


@pytest.mark.parametrize("command", ["cutover", "rollback"])
def test_no_command_undoes_newer_writes_that_leave_no_trace(stage, late, command):
    stage.client().delete(ALIAS, [9])
    stage.client().set_payload(ALIAS, {"a": 3}, [3])
    before = stage.held()
    with pytest.raises(CheckFailed, match=r": 9.*: 3"):
        stage.run(command)
    assert stage.held() == before


def test_a_cutover_killed_as_the_alias_moves_still_names_late_writes(stage, simulation):
    stage.run("migrate")
    moved = []

    def network(request, deliver):
        if moved:
            raise Killed
        if moves_an_alias(request):
            with simulation.unseen():
                moved.append(stage.admin.upsert(ALIAS, [point(9, 30)]))
        return deliver()

    with pytest.raises(Killed):
        simulation.call(lambda: stage.run("cutover"), network)
    with pytest.raises(CheckFailed, match="missing from the target: 9"):
        stage.run("cutover")


def test_a_write_that_slips_past_a_rollback_is_named_and_kept(stage):
    stage.run("migrate")
    stage.run("cutover")
    client = stage.client()
    with pytest.raises(CheckFailed, match=r"alias is restored.*extra in the target: 9"):
        at_the_switch(stage, "rollback", lambda: client.upsert(ALIAS, [point(9, 30)]))
    with pytest.raises(EigentrimError, match="written to directly"):
        stage.run("migrate")
    assert stage.held(TARGET)[9] == Held(30, BARE)


def test_a_rollback_across_servers_keeps_the_alias(stage, server, names):
    fill(server.client(), names("far"), VECTORS[:20])
    source, app = server.at(names("far"), grpc_port=0), names("app")
    first, second = (
        CompressedCollection.migrate(
            source, stage.server.at(names(name), grpc_port=0), transform=TRANSFORM
        )
        for name in ("first", "second")
    )
    first.cutover(source, app, keep=0)
    second.cutover(source, app, keep=0, replaces=names("first"))
    for client, name in ((server.client(), names("far")), (stage.admin, app)):
        client.delete(name, [2])
    with pytest.raises(CheckFailed, match="fallen behind"):
        second.rollback(source)
    assert aliases(stage.admin)[app] == names("second")
    assert second.rollback(source, force=True) == aliases(stage.admin)[app] == names("first")
