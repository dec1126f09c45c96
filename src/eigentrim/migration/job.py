"""A migration as it was asked for: vetting it, deciding its transform, creating its target."""

from dataclasses import dataclass

from eigentrim.errors import InputError, some
from eigentrim.executors import Executor
from eigentrim.fitting.codec_training import coder_for
from eigentrim.fitting.fit import fit_for_store, prepare, recipe_at, suited
from eigentrim.fitting.memory import within_memory
from eigentrim.fitting.request import Request
from eigentrim.fitting.sample import SAMPLE_SIZE
from eigentrim.labels import LabeledQueries
from eigentrim.migration import resizing
from eigentrim.migration.pair import on_one_server, origin_of, require_origin
from eigentrim.planning.plan import Plan
from eigentrim.planning.planner import make_plan
from eigentrim.progress import Progress
from eigentrim.stores.codecs import Coder, require_half_scale
from eigentrim.stores.protocols.copying import Compression, Destination, HoldsSeveral, Target
from eigentrim.stores.protocols.sources import Source, sample_all, scan_all
from eigentrim.stores.state import State
from eigentrim.transform import Transform

_RANGE_SAMPLE = 1000


@dataclass(frozen=True)
class Job:
    source: Source
    destination: Destination
    request: Request
    queries: LabeledQueries | None
    given: Transform | Plan | None
    mirror: bool
    executor: Executor
    progress: Progress
    also: tuple[Job, ...] = ()
    """One for each further vector of the source that is to be compressed."""

    @property
    def digest(self) -> str:
        further = (f" {job.source.vector!r}:{job.digest}" for job in self.also)
        return self.request.digest(self.queries) + "".join(further)

    def existing(self) -> Target | None:
        """The target, if this migration has begun it. Any other is refused."""
        if (target := self.destination.open()) is not None:
            self.require_ours(target)
        return target

    def require_ours(self, target: Target) -> None:
        require_origin(self.source, target)
        if target.state.request != self.digest:
            raise InputError(
                "the target exists, and was begun with other options or queries; "
                "repeat those to continue it, or choose another target"
            )
        if reason := target.in_use():
            raise InputError(
                f"the target exists and is live ({reason}); migrating would undo its writes"
            )

    def vet(self) -> list[str]:
        """Refuse what can be refused before any work, and describe what will be created."""
        source, destination = self.source, self.destination
        if not source.count:
            raise InputError("the source is empty, so there is nothing to fit on")
        codec = destination.codecs.checked(
            self.request.codec_named(self.request.codec or "flat"), source.count
        )
        if self.mirror and not on_one_server(source, destination.address):
            raise InputError("--mirror needs the source and the target on one Qdrant server")
        if self.also and not isinstance(destination, HoldsSeveral):
            raise InputError(
                "--also needs a Qdrant target; a FAISS folder holds one vector a point"
            )
        vectors = [job.source.vector for job in (self, *self.also)]
        resizing.vet(source, destination, vectors, self.mirror)
        also = [f"also compressed: {some([job.source.vector for job in self.also])}"]
        return destination.check(source, codec) + also * bool(self.also)

    @within_memory()
    def decide(self) -> tuple[Transform, Coder]:
        source, request, codecs, given = (
            self.source,
            self.request,
            self.destination.codecs,
            self.given,
        )
        if given is None:
            resizing.warn_of_forgetting(source, self.queries)
        if given is None and request.k is None:
            given = make_plan(source, request, self.queries, codecs, self.executor, self.progress)
        transform = given.transform if isinstance(given, Plan) else given
        if transform and (transform.input_dim, transform.metric) != (source.dim, source.metric):
            raise InputError(
                f"the transform is for {transform.input_dim} dimensions under {transform.metric}, "
                f"but the source has {source.dim} under {source.metric}"
            )
        if isinstance(given, Plan):
            if given.store != codecs.store:
                raise InputError(f"the plan is for {given.store}; plan with store={codecs.store!r}")
            return given.transform, given.fitted.coder
        codec = codecs.checked(request.codec_named(request.codec or "flat"), source.count)
        if transform is not None:
            return transform, coder_for(
                transform, codec, codecs, source, self.queries, self.progress
            )
        k = request.k or 0
        fitter = prepare(source, request, self.queries, codec.trained, self.executor, self.progress)
        recipe, reason = recipe_at(k, request, fitter, self.progress)
        self.progress("Training", 0, 0)
        return fit_for_store(
            suited(recipe, request, codecs, codec, k), k, codec, codecs, reason, fitter
        )


def create_target(job: Job) -> Target:
    compressions, destination = [_compression(each) for each in (job, *job.also)], job.destination
    state = State(origin=origin_of(job.source, destination.address), request=job.digest)
    if isinstance(destination, HoldsSeveral):
        return destination.create_several(compressions, state)
    return destination.create(*compressions[0], state)


def _compression(job: Job) -> Compression:
    source = job.source
    transform, coder = job.decide()
    if not transform.unit_input and (coder.codec.name == "fp16" or coder.codec.rescore):
        for batch in sample_all(source, _RANGE_SAMPLE):
            require_half_scale(transform.documents(batch.vectors, batch.ids), batch.ids)
    # A file's bad rows can be known now, before anything is written; fitting saw only a sample.
    if not source.changes and (source.count > SAMPLE_SIZE or job.given is not None):
        done = 0
        for batch in scan_all(source):
            transform.check(batch.vectors, batch.ids)
            job.progress("Checking", done := done + len(batch), source.count)
    return Compression(source, transform, coder)
