"""The bulk copy, with cursors that are saved in the target."""

import time
from contextlib import suppress

from eigentrim.errors import EigentrimError
from eigentrim.executors import Step
from eigentrim.migration.pair import Pair, Work
from eigentrim.stores.batch import Slice

CHECKPOINT_SECONDS = 2.0
_WORK_PER_CHECKPOINT = 20
"""Saving a large FAISS index is slow, so the interval grows to keep saving a small share."""


def copy(work: Work) -> None:
    source, target = work.pair.source, work.pair.target
    parts = list(target.state.slices or work.slices())
    unfinished = [at for at, part in enumerate(parts) if not part.done]
    done, due = target.count(), time.monotonic() + CHECKPOINT_SECONDS

    def save() -> None:
        nonlocal due
        started = time.monotonic()
        target.checkpoint(target.state.model_copy(update={"slices": tuple(parts)}))
        took = time.monotonic() - started
        due = time.monotonic() + max(CHECKPOINT_SECONDS, _WORK_PER_CHECKPOINT * took)

    def report(number: int, size: int, rest: Slice) -> None:
        nonlocal done
        parts[unfinished[number]] = rest
        if time.monotonic() >= due:
            save()
        work.progress("Copying", done := done + size, source.count)

    try:
        work.executor.map(_copy_slice, work.pair, [parts[at] for at in unfinished], report)
    except BaseException:
        with suppress(EigentrimError):  # then the last checkpoint stands
            save()
        raise
    if source.changes:  # a pass over the source follows, and may be cut off
        save()


def _copy_slice(pair: Pair, part: Slice, step: Step) -> None:
    for batch, rest in pair.batches(part):
        if len(known := batch.copyable()):
            pair.target.write(known)
        step(len(batch), rest)
