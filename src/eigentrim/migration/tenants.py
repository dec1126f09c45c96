"""Groups of points that share a payload value. A mean can hide one that is served badly."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from eigentrim.arrays import Floats, lengths, unit
from eigentrim.evaluation.exact import TopK
from eigentrim.evaluation.metrics import DEPTH, Run
from eigentrim.evaluation.self_matches import HEAD
from eigentrim.evaluation.stand_ins import stand_ins
from eigentrim.labels import LabeledQueries
from eigentrim.migration import searches
from eigentrim.migration.measuring import measure
from eigentrim.stores.batch import Batch, unpacked
from eigentrim.stores.protocols.copying import Target
from eigentrim.stores.protocols.sources import Searchable, Source, sample_all

_LANGUAGE = "qdrant"
_SAMPLE = 2048
_LONGEST_VALUE = 256
_MOST_TENANTS = 24
_MOST_SUSPECTS = 6
_MOST_LISTED = 10_000
_MOST_VISITED = 200
_VISIT = 12
_FEWEST_MEMBERS = 5
_QUERIES = 64
_CODE_NOISE = 0.05
"""The share of the collection's variance that a code is taken to blur, for finding suspects."""
_SUSPICIOUS = 0.25


class Group(NamedTuple):
    field: str
    value: str | int

    def __str__(self) -> str:
        return f"{self.field} = {self.value!r}"

    @property
    def where(self) -> dict[str, Any]:
        return {"must": [{"key": self.field, "match": {"value": self.value}}]}


class Census:
    """The groups in a sample of the source that both sides can be searched within."""

    def __init__(self, source: Source, target: Target) -> None:
        self._source, self._target = source, target
        self._live = source if isinstance(source, Searchable) else None
        self._rows: dict[Group, list[int]] = defaultdict(list)
        blocks, count = [np.zeros((0, source.dim), np.float32)], 0
        for batch in self._sample():
            blocks.append(batch.vectors.astype(np.float32, copy=False))
            for row, groups in enumerate(_groups(batch), count):
                for group in groups:
                    if self._live is None or self._live.can_filter(*group):
                        self._rows[group].append(row)
            count += len(batch)
        self._vectors, self._sampled = np.concatenate(blocks), count

    def largest(self) -> Group | None:
        return max(self._rows, key=self._size, default=None)

    def rarest(self) -> Group | None:
        """A value seen three times is unlikely to be unique, which would make a check trivial."""
        return min((g for g in self._rows if self._size(g) > 2), key=self._size, default=None)

    def worst(self) -> tuple[Group, Floats] | None:
        """Of those likeliest to suffer, searched with their own points; and the agreements."""
        asked = {g: q for g in self._suspects() if (q := next(self._stand_ins(g), None))}
        shares = {
            group: measure(self._target, self._source, asked[group], run, group.where).agreements
            for group, run in self._originals(asked).items()
        }
        found = [(group, each) for group, each in shares.items() if len(each) >= _FEWEST_MEMBERS]
        return min(found, key=lambda pair: upper_bound(pair[1]), default=None)

    def _sample(self) -> Iterator[Batch]:
        if not self._target.filters == getattr(self._live, "filters", _LANGUAGE) == _LANGUAGE:
            return
        if self._live:
            yield from self._live.sample_payloads(_SAMPLE)
        else:
            ids = [i for batch in sample_all(self._source, _SAMPLE) for i in batch.ids]
            yield from self._source.fetch(ids, full=True)

    def _size(self, group: Group) -> int:
        return len(self._rows[group])

    def _suspects(self) -> list[Group]:
        """Tenants, and any other group that the transform suits less than the whole."""
        fields = self._live.tenant_fields if self._live else ()
        self._visit_small_tenants()
        tenants = [group for group in self._rows if group.field in fields]
        others = [
            group
            for group in self._rows
            if group.field not in fields
            and self._size(group) >= _FEWEST_MEMBERS
            and self._blur(self._rows[group]) > max(_SUSPICIOUS, 1.5 / self._size(group) ** 0.5)
        ]
        return [*self._likeliest(tenants, _MOST_TENANTS), *self._likeliest(others, _MOST_SUSPECTS)]

    def _visit_small_tenants(self) -> None:
        """Add a few points of each that the sample shows too little of, the largest first."""
        if (live := self._live) is None or self._sampled >= live.count:
            return
        sizes = {
            group: size
            for field in live.tenant_fields
            for value, size in live.tenants(field, _MOST_LISTED).items()
            if size > DEPTH + 1  # any index finds all of a smaller one
            and len(self._rows.get(group := Group(field, value), ())) < _FEWEST_MEMBERS
            and live.can_filter(*group)
        }
        blocks, count = [self._vectors], len(self._vectors)
        for group in sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MOST_VISITED]:
            if len(members := live.members(group.where, _VISIT)):
                blocks.append(members.astype(np.float32))
                self._rows[group] = list(range(count, count := count + len(members)))
        self._vectors = np.concatenate(blocks)

    def _likeliest(self, groups: Sequence[Group], most: int) -> list[Group]:
        return sorted(groups, key=lambda g: -self._blur(self._rows[g]) * self._size(g) ** 0.5)[
            :most
        ]

    def _blur(self, rows: list[int]) -> float:
        """The log of how much more of what tells these points apart is lost than of the whole."""
        (centred, kept, whole, whole_kept), count = self._parts, len(rows)
        # The group's centre is shrunk towards the collection's, so that one point has a spread.
        unbiased = (count + 0.5) ** 2 / (count**2 - 0.75)
        spread, spread_kept = (
            unbiased * float(np.mean(lengths(part - part.sum(axis=0) / (count + 0.5)) ** 2))
            for part in (centred[rows], kept[rows])
        )
        noise = _CODE_NOISE * whole
        ours = (max(spread - spread_kept, 0) + noise) * whole_kept
        theirs = (max(whole - whole_kept, 0) + noise) * spread_kept
        return float(np.log(ours / theirs)) if ours and theirs else 0.0

    @cached_property
    def _parts(self) -> tuple[Floats, Floats, float, float]:
        """The centred sample, the part of it that the transform keeps, and their variances."""
        transform = self._target.transform
        rows = unit(self._vectors) if transform.unit_input else self._vectors
        centred, fair = rows - rows[: self._sampled].mean(axis=0), slice(self._sampled)
        kept = centred @ np.linalg.qr(transform.matrix)[0]
        return centred, kept, float(centred[fair].var(0).sum()), float(kept[fair].var(0).sum())

    def _stand_ins(self, group: Group) -> Iterator[LabeledQueries]:
        rows = self._vectors[self._rows[group]]
        if self._live and len(rows) < _QUERIES:
            rows = np.concatenate([rows, self._live.members(group.where, _QUERIES)])
        return stand_ins(rows, _QUERIES)

    def _originals(self, asked: dict[Group, LabeledQueries]) -> dict[Group, Run]:
        if self._live:
            return {g: searches.live(self._live, queries, g.where) for g, queries in asked.items()}
        tops = {g: TopK(queries.vectors, HEAD, self._source.metric) for g, queries in asked.items()}
        for part in self._source.slices() if tops else ():
            for scanned, _ in self._source.scan(part, full=True):
                groups = list(_groups(batch := scanned.with_vectors()))
                for group, top in tops.items():
                    members = batch.take([r for r, found in enumerate(groups) if group in found])
                    top.add(members.vectors, members.ids)
        return {group: searches.run_of(top) for group, top in tops.items()}


def upper_bound(shares: Floats) -> float:
    """The most that their true mean is likely to be."""
    return float(shares.mean() + 2 * shares.std(ddof=1) / len(shares) ** 0.5)


def _groups(batch: Batch) -> Iterator[dict[Group, None]]:
    for payload in batch.payloads or ():
        yield dict.fromkeys(_matchable(unpacked(payload)))


def _matchable(payload: dict[str, Any]) -> Iterator[Group]:
    waiting: list[tuple[str, Any]] = [("", payload)]
    while waiting:
        path, value = waiting.pop()
        if isinstance(value, dict):  # other keys have a meaning in a JSON path
            names = [name for name in value if name.replace("-", "_").isidentifier()]
            waiting += [(f"{path}.{name}" if path else name, value[name]) for name in names]
        elif isinstance(value, list):
            waiting += [(path, member) for member in value if isinstance(member, str)]
        elif isinstance(value, str):
            if len(value) <= _LONGEST_VALUE:
                yield Group(path, value)
        elif isinstance(value, int) and abs(value) < 2**63:
            yield Group(path, value)
