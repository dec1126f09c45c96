"""Starting a migration, or picking one up where it stopped."""

from eigentrim.migration import resizing
from eigentrim.migration.comparing import compare
from eigentrim.migration.copying import copy
from eigentrim.migration.job import Job, create_target
from eigentrim.migration.pair import work_on
from eigentrim.stores.protocols.copying import Target


def migrate(job: Job, reconcile: bool) -> tuple[Target, float]:
    """The finished target, and the seconds that its pass over both sides took (0 if none ran)."""
    source, seconds = job.source, 0.0
    target = resumed = job.existing()
    job.vet()
    if target is None:
        target = create_target(job)
    work = work_on(source, target, job.executor, job.progress)
    with target.exclusive():
        job.require_ours(target)
        bulk = target.state.phase == "copying"
        with work.pair.loading(bulk):
            if target.switch is not None:
                target.switch.watch()
                if job.mirror:
                    resizing.mirror_originals(source, target)
                    target.switch.mirror(source.name)
            if bulk:
                copy(work)
            if reconcile and (resumed or source.changes):
                source.settle()
                seconds = (found := compare(work, mend=True)).seconds
                resizing.require_originals(work.pair, found)
        phase = "ready" if bulk else target.state.phase
        target.checkpoint(target.state.model_copy(update={"phase": phase, "slices": ()}))
    return target, seconds
