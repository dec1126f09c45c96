"""Writes that reached the collection that an alias was leaving, after the last comparison."""

from collections import defaultdict
from collections.abc import Iterable

from eigentrim.ids import PointId
from eigentrim.migration.comparing import lasting, still_different
from eigentrim.migration.marks import ABSENT, Marks
from eigentrim.migration.pair import Pair, Work
from eigentrim.migration.sync import sync
from eigentrim.stores.batch import Difference, ShardKey, marks_of
from eigentrim.stores.protocols.switching import Late, Switch

Point = tuple[PointId, ShardKey]


def left_in_source(work: Work, switch: Switch, before: Marks) -> list[Late]:
    differences = _differences(work, switch)
    points = [(found.id, found.shard_key) for found in differences]
    now, then = _source_marks(work.pair, points), before.of(points)
    return [
        Late(found, target)
        for found, point, (source, target) in zip(differences, points, then, strict=True)
        if now.get(point, ABSENT) != source
    ]


def left_in_target(work: Work, switch: Switch, before: Marks) -> list[Difference]:
    differences = _differences(work, switch)
    points = [(found.id, found.shard_key) for found in differences]
    now, then = _target_marks(work.pair, switch, points), before.of(points)
    return [
        found
        for found, point, (_, target) in zip(differences, points, then, strict=True)
        if now.get(point, ABSENT) != target
    ]


def undecided(work: Work, switch: Switch) -> list[Late]:
    """Without marks, as after a crash, any difference may be a late write or a newer one."""
    return [Late(found, None) for found in _differences(work, switch)]


def carry_over(pair: Pair, switch: Switch, late: list[Late]) -> None:
    """Copy the points that the target still holds as it did before the switch.

    Only on the operator's word: a delete of an absent point, or a write of the old value, is a
    newer write that leaves no trace.
    """
    points = [(one.difference.id, one.difference.shard_key) for one in late]
    now = _target_marks(pair, switch, points)
    same = (p for p, one in zip(points, late, strict=True) if now.get(p, ABSENT) == one.mark)
    for key, ids in _by_key(same):
        sync(pair.source, pair.target, ids, key)


def remaining(pair: Pair, late: list[Late]) -> list[Late]:
    marks = {one.difference[1:]: one.mark for one in late}
    differing = still_different(pair, [one.difference for one in late])
    return [Late(found, marks.get(found[1:])) for found in differing]


def _differences(work: Work, switch: Switch) -> list[Difference]:
    switch.await_writers()
    work.pair.source.settle()
    return lasting(work, most=None).listed


def _by_key(points: Iterable[Point]) -> Iterable[tuple[ShardKey, list[PointId]]]:
    found: dict[ShardKey, list[PointId]] = defaultdict(list)
    for point_id, key in points:
        found[key].append(point_id)
    return found.items()


def _source_marks(pair: Pair, points: list[Point]) -> dict[Point, int]:
    return {
        (point_id, key): mark
        for key, ids in _by_key(points)
        for batch in pair.source.fetch(ids, key, full=True)
        for point_id, mark in marks_of(batch).items()
    }


def _target_marks(pair: Pair, switch: Switch, points: list[Point]) -> dict[Point, int]:
    return {
        (point_id, key): mark
        for key, ids in _by_key(points)
        for point_id, mark in switch.marks(ids, key).items()
    }
