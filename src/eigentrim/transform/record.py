"""The stored form of a transform: one JSON document, described in docs/formats.md."""

import base64
import hashlib
import json

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from eigentrim.arrays import MAX_DIM, Floats
from eigentrim.errors import InputError
from eigentrim.scores import Calibration, Metric

FORMAT = 1
MAX_BYTES = 1 << 30


class Profile(BaseModel):
    """What some full-size vectors were like, with the means of their `Fitness`."""

    model_config = ConfigDict(frozen=True)

    count: int
    mean: str
    variance: float = 0.0
    kept: float | None = None
    """For documents, what fresh ones should keep; None if there were too few to tell."""
    spanned: float = 0.0
    lean: float = 0.0
    basis: str | None = None
    """For documents, where W was learned: their strongest directions, as (d, any) int8 values."""
    topics: str | None = None
    """For documents: the centres of some clusters, `sketched`, as rows of int8 values."""
    near: float = 0.0
    """Of documents that took no part in finding those."""


class FitRecord(BaseModel):
    """How a transform was fitted. None of it affects the vectors."""

    model_config = ConfigDict(frozen=True)

    method: str = "custom"
    reason: str = ""
    gamma: float | None = None
    knee: int | None = None
    rrc_r2: float | None = None
    sample_size: int = 0
    labelled_queries: int = 0
    query_marks: str | None = None
    """The queries that it learned from, as `marks_of` gives them."""
    promised_agreement: float | None = None
    """What the plan that chose it promised, if that had no labels."""
    agreement_share: float | None = None
    """Distilling and retuning change results on purpose, and leave this share of the agreement."""
    retuned_marks: str | None = None
    """The queries that `retune` learned from."""
    retuned_with_labels: bool | None = None
    documents: Profile | None = None
    queries: Profile | None = None


class Document(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = 2
    fingerprint: str
    input_dim: int = Field(ge=1, le=MAX_DIM)
    k: int = Field(ge=1, le=MAX_DIM)
    metric: Metric
    normalise: bool
    fit: FitRecord
    calibration: Calibration
    point_calibration: Calibration
    document_centre: str
    query_centre: str
    matrix: str
    query_matrix: str | None = None
    query_bias: str | None = None
    revision: int = Field(default=0, ge=0)


def encode(values: Floats, dtype: str) -> str:
    return base64.b64encode(values.astype(dtype).tobytes()).decode()


def decode(text: str, dtype: str, shape: tuple[int, ...]) -> Floats:
    return np.frombuffer(base64.b64decode(text, validate=True), dtype).reshape(shape)


def sealed(model: BaseModel) -> str:
    """The model as JSON, with a checksum of all its other members."""
    members = model.model_dump(mode="json")
    return json.dumps({**members, "checksum": _checksum(members)})


def unsealed[M: BaseModel](kind: type[M], text: str | bytes, what: str) -> M:
    """Read what `sealed` wrote, refusing damage, and a `format` above the model's default."""
    try:
        members = json.loads(text)
        require_known_format(members["format"], kind.model_fields["format"].default, what)
        if members.pop("checksum") != _checksum(members):
            raise InputError(f"{what} is damaged: its checksum does not match; restore a backup")
        return kind.model_validate(members)
    except InputError:
        raise
    except (ValueError, ValidationError, KeyError, TypeError, RecursionError) as error:
        raise InputError(f"{what} is damaged, or was not written by eigentrim") from error


def require_known_format(version: int, newest: int, what: str) -> None:
    if version > newest:
        raise InputError(
            f"{what} has format version {version}, newer than this release's {newest}; "
            "upgrade eigentrim"
        )


def _checksum(members: dict[str, object]) -> str:
    canonical = json.dumps(members, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()
