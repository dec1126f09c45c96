"""What the user asked for."""

import hashlib
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from eigentrim.errors import InputError
from eigentrim.labels import LabeledQueries
from eigentrim.stores.codecs import Codec

PRIORS = {"spectemp": None, "pca": 0.0, "whitening": 1.0}
TRUNCATIONS = ("prefix", "random", "none")
OURS = ("auto", "distilled", "refined")
METHODS = (*OURS, *PRIORS, *(f"{p}+rrc" for p in PRIORS), *TRUNCATIONS, "svd")


class Request(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    k: int | None = Field(None, ge=1)
    bytes: int | None = Field(None, ge=1)
    keep: float | None = Field(None, gt=0, le=1)
    transform: str | None = None
    """The fingerprint of a transform that was fitted beforehand."""
    method: str = "auto"
    gamma: float | None = Field(None, ge=0, le=2)
    tail: float = Field(0.1, gt=0, lt=1)
    seed: int = Field(0, ge=0)
    codec: str | None = None
    m: int | None = Field(None, ge=1)
    nlist: int | None = Field(None, ge=1)
    nprobe: int | None = Field(None, ge=1)
    rescore: bool = False

    @classmethod
    def of(cls, queries: LabeledQueries | None, **options: Any) -> Self:
        try:
            request = cls(**options)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(f"{first['loc'][0]} is {first['input']!r}: {first['msg']}") from None
        if sum(getattr(request, n) is not None for n in ("k", "bytes", "keep", "transform")) != 1:
            raise InputError("give exactly one of --k, --bytes, --keep and --transform")
        if request.method not in METHODS:
            raise InputError(f"no method {request.method!r}; choose from {', '.join(METHODS)}")
        if request.transform and (request.method != "auto" or request.gamma is not None):
            raise InputError("a transform that is given has its method already; leave that out")
        if request.gamma is not None and request.method.removesuffix("+rrc") not in (
            "auto",
            *PRIORS,
        ):
            raise InputError(f"--gamma does not apply to {request.method}")
        if request.m is not None and request.k is None and request.transform is None:
            raise InputError("--m sets the code size, so it cannot go with --bytes or --keep")
        if request.method.endswith(("+rrc", "refined")) and not (queries and queries.qrels):
            raise InputError(f"{request.method} learns from labels; give --queries and --qrels")
        if request.method == "distilled" and not queries:
            raise InputError("distilled learns from real queries; give --queries")
        return request

    def codec_named(self, name: str, m: int | None = None) -> Codec:
        """The codec, with the settings that the user fixed."""
        return Codec(
            name=name, m=m or self.m, nlist=self.nlist, nprobe=self.nprobe, rescore=self.rescore
        )

    def digest(self, queries: LabeledQueries | None) -> str:
        digest = hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode())
        if queries is not None and queries.recording:  # it goes on changing, and a run must resume
            digest.update(b"recording " + queries.recording.name.encode())
        elif queries is not None:
            digest.update(queries.vectors.data)
            digest.update(repr(queries.qrels).encode())
        return digest.hexdigest()[:16]
