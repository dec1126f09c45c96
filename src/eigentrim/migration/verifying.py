"""Checking that a target is its source, compressed, and that it searches well enough."""

from dataclasses import replace

from pydantic import BaseModel, ConfigDict, computed_field

from eigentrim.errors import InputError, some
from eigentrim.labels import LabeledQueries
from eigentrim.migration.comparing import Comparison, lasting
from eigentrim.migration.judging import Quality, judge
from eigentrim.migration.pair import Pair, Work
from eigentrim.stores.batch import Difference

_NAMED = 10
_KINDS = {
    "missing": "missing from the target",
    "extra": "extra in the target",
    "payload": "with another payload",
    "vector": "with another vector",
    "original": "with no original vector",
}


class Verification(BaseModel):
    model_config = ConfigDict(frozen=True)

    points: int
    counts: dict[str, int]
    differences: tuple[Difference, ...]
    """The first thousand."""
    quality: Quality | None
    further: dict[str, Quality] = {}
    """By name, that of each further compressed vector, as agreement."""
    failures: tuple[str, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not self.failures


def verify(work: Work, queries: LabeledQueries | None, keep: float | None) -> Verification:
    """The points are compared last, so that a cut-over can follow on a fresh result."""
    source, target = work.pair.source, work.pair.target
    if keep is not None and not 0 <= keep <= 2:
        raise InputError(f"--keep is a share, such as 0.95, not {keep:g}")
    finished = target.state.phase != "copying"
    quality = judge(work, queries, keep) if finished else None
    pairs = target.server.further(source) if target.server and finished else ()
    judged = {s.vector: judge(replace(work, pair=Pair(s, t)), None, None) for s, t in pairs}
    further = {name: found for name, found in judged.items() if found}
    source.settle()
    comparison = lasting(work)
    settings = target.server.setting_differences(source) if target.server else []
    return Verification(
        points=comparison.points,
        counts=dict(comparison.counts),
        differences=tuple(comparison.listed),
        quality=quality,
        further=further,
        failures=(
            *([] if finished else ["the migration has not finished; run it again"]),
            *describe(comparison),
            *(f"setting {difference}" for difference in settings),
            *(quality.failures() if quality else []),
            *(f"{name!r}: {one}" for name, found in further.items() for one in found.failures()),
        ),
    )


def describe(comparison: Comparison) -> list[str]:
    found = []
    for kind, count in sorted(comparison.counts.items()):
        named = [d.id for d in comparison.listed if d.kind == kind][:_NAMED]
        more = f" and {count - len(named):,} more" if count > len(named) else ""
        ids = f": {some(named, _NAMED)}{more}" if named else ""
        found.append(f"{count:,} {'point' if count == 1 else 'points'} {_KINDS[kind]}{ids}")
    return found
