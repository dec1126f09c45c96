"""`Plan`: a recommendation, its evidence, and the fitted transform that carries it out."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field, SkipValidation

from eigentrim.arrays import Floats
from eigentrim.evaluation.significance import Interval
from eigentrim.planning.verdict import Verdict
from eigentrim.spectral.rrc import Residuals
from eigentrim.stores.bills import Usage
from eigentrim.stores.codecs import Codec, Coder, Footprint
from eigentrim.transform import Transform


class Tried(BaseModel):
    """A candidate's mean score on the queries used for choosing, which flatters the winner."""

    model_config = ConfigDict(frozen=True)

    method: str
    k: int
    codec: str
    bytes: float
    score: float
    held: Usage | None = None
    """On a server, the RAM and disk that the whole collection would fill."""


class Loss(BaseModel):
    model_config = ConfigDict(frozen=True)

    query: str
    before: float
    after: float


class Estimate(BaseModel):
    """Measured over the whole collection, on queries that took no part in fitting or choosing."""

    model_config = ConfigDict(frozen=True)

    queries: int
    score: Interval
    uncompressed: float
    kept: Interval
    losses: tuple[Loss, ...]


class QueryTime(BaseModel):
    """Microseconds a query for ten hits without payloads, on the machine that planned."""

    model_config = ConfigDict(frozen=True)

    single: float
    batched: float


@dataclass(frozen=True)
class Evidence:
    """What the report draws."""

    eigenvalues: Floats
    knee: int | None
    residuals: Residuals | None
    uncompressed: float
    """The baseline on the queries used for choosing."""


@dataclass(frozen=True)
class Fitted:
    transform: Transform
    coder: Coder
    evidence: Evidence


class Plan(BaseModel):
    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)

    asked: dict[str, int | float]
    """`bytes` or `keep`, as `migrate` takes it."""
    store: str
    method: str
    input_dim: int
    k: int
    codec: Codec
    count: int
    bytes_per_vector: float
    before: Footprint
    after: Footprint
    reason: str
    measure: str
    """"ndcg@10" or, without labels, "agreement": the share of original neighbours still found."""
    estimate: Estimate | None
    time: QueryTime | None
    """None where the store is a server."""
    verdict: Verdict | None = None
    """On Qdrant: this plan beside the collection as it is, and the server's own quantisation."""
    tried: tuple[Tried, ...]
    fitted: SkipValidation[Fitted] = Field(exclude=True, repr=False)

    @property
    def transform(self) -> Transform:
        return self.fitted.transform
