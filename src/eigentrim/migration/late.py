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


def untouched(pair: Pair, switch: Switch, late: list[Late]) -> list[Point]:
    """The points that the target still holds as it did before the switch."""
    points = [(one.difference.id, one.difference.shard_key) for one in late]
    now = _target_marks(pair, switch, points)
    return [p for p, one in zip(points, late, strict=True) if now.get(p, ABSENT) == one.mark]


def carry_over(pair: Pair, switch: Switch, late: list[Late]) -> list[Late]:
    """Copy those that would overwrite nothing, and give back those that still differ."""
    for key, ids in _by_key(untouched(pair, switch, late)):
        sync(pair.source, pair.target, ids, key)
    return [Late(found, None) for found in still_different(pair, [one.difference for one in late])]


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
