"""Finding what differs between source and target, and mending it. There is no change feed."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from eigentrim.arrays import Ints
from eigentrim.executors import Step
from eigentrim.ids import PointId, key_of
from eigentrim.migration.marks import rows_of
from eigentrim.migration.pair import Pair, Work
from eigentrim.migration.sync import sync
from eigentrim.stores.batch import Batch, Difference, ShardKey, Slice, marks_of

MOST_LISTED = 1000
_IDS_AT_ONCE = 200_000
_RECHECKS = 8
FIRST_RECHECK = 0.05


@dataclass
class Comparison:
    points: int = 0
    """In the source."""
    counts: Counter[str] = field(default_factory=Counter)
    listed: list[Difference] = field(default_factory=list)
    seconds: float = 0
    most: int | None = MOST_LISTED
    marks: list[Ints] = field(default_factory=list)
    _listed: Counter[str] = field(default_factory=Counter)

    def note(self, found: list[Difference]) -> None:
        self.counts.update(difference.kind for difference in found)
        self.add_to_list(found)

    def add_to_list(self, found: list[Difference]) -> None:
        """Each kind has its own share of the list, so that every kind has examples."""
        for difference in found:
            if self.most is None or self._listed[difference.kind] < self.most:
                self._listed[difference.kind] += 1
                self.listed.append(difference)


def compare(work: Work, mend: bool, most: int | None = MOST_LISTED) -> Comparison:
    """One pass over both sides. With `mend`, what differs is synced as it is found."""
    source, target = work.pair.source, work.pair.target
    total, started = Comparison(most=most), time.monotonic()

    def report(_: int, size: int, rest: Slice) -> None:
        total.points += size
        work.progress("Reconciling" if mend else "Comparing", total.points, source.count)

    context = _Pass(work.pair, mend, most, work.marks is not None)
    parts = work.executor.map(_compare_slice, context, work.slices(), report)
    for part in parts:
        total.counts += part.counts
        total.add_to_list(part.listed)
    if work.marks is not None:
        work.marks.replace(rows for part in parts for rows in part.marks)
    by_ranges = source.id_order is not None and source.id_order == target.id_order
    if not by_ranges and target.count() != total.points - (0 if mend else total.counts["missing"]):
        extra = list(_extras(work.pair))
        total.note(extra)
        if mend:
            target.erase([difference.id for difference in extra])
    for strays in target.server.under_other_keys(source) if target.server else ():
        total.note(strays)  # mending them is dropping the key, which loading does
    total.seconds = time.monotonic() - started
    return total


def lasting(work: Work, most: int | None = MOST_LISTED) -> Comparison:
    """Compare, and forgive what a mirroring writer had in flight."""
    found, switch = compare(work, False, most), work.pair.target.switch
    if switch is None or not switch.mirrored():
        return found
    unlisted = found.counts - Counter(difference.kind for difference in found.listed)
    result = Comparison(found.points, unlisted, seconds=found.seconds, most=most)
    result.note(rechecked(work.pair, found.listed))
    return result


def rechecked(pair: Pair, suspects: list[Difference]) -> list[Difference]:
    for attempt in range(_RECHECKS):
        if suspects:
            time.sleep(FIRST_RECHECK * 2**attempt)
            suspects = list(still_different(pair, suspects))
    return suspects


def _with_lost(batch: Batch, found: list[Difference]) -> list[Difference]:
    """Nothing can be said of a point whose original is lost, except that."""
    if not batch.lost:
        return found
    lost = [Difference("original", i, batch.shard_key) for i in batch.ids if i in batch.lost]
    return [difference for difference in found if difference.id not in batch.lost] + lost


class _Pass(NamedTuple):
    pair: Pair
    mend: bool
    most: int | None
    marked: bool


def _compare_slice(context: _Pass, part: Slice, step: Step) -> Comparison:
    (pair, mend, most, marked), switch = context, context.pair.target.switch
    result = Comparison(most=most)
    for batch, rest in pair.batches(part):
        if marked and switch is not None:
            found, held = switch.marked_differences(batch)
            result.marks.append(rows_of(batch.shard_key, marks_of(batch), held))
        else:
            found = pair.target.differences(batch)
        result.note(found := _with_lost(batch, found))
        ids = [difference.id for difference in found] if mend else []
        if ids and not pair.source.changes:  # so what was read is still its state
            wrong = set(ids)
            pair.target.write(batch.take([r for r, i in enumerate(batch.ids) if i in wrong]))
        else:
            sync(pair.source, pair.target, ids, batch.shard_key)
        step(len(batch), rest)
    return result


def _extras(pair: Pair) -> Iterator[Difference]:
    held = chain.from_iterable(pair.target.ids())
    while ids := list(islice(held, _IDS_AT_ONCE)):
        known = {key_of(point_id) for batch in pair.source.fetch(ids) for point_id in batch.ids}
        yield from (Difference("extra", i) for i in ids if key_of(i) not in known)


def still_different(pair: Pair, suspects: Iterable[Difference]) -> Iterator[Difference]:
    by_key: dict[ShardKey, list[PointId]] = defaultdict(list)
    for difference in suspects:
        by_key[difference.shard_key].append(difference.id)
    for key, ids in by_key.items():
        absent = set(ids)
        for batch in pair.source.fetch(ids, key, full=True):
            absent.difference_update(batch.ids)
            yield from _with_lost(batch, pair.target.differences(batch))
        yield from (
            Difference("extra", i, key) for i in pair.target.retrieve(list(absent), key, False).ids
        )
