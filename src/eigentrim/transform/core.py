"""`Transform`: projecting documents and queries, and mapping scores back."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from eigentrim.arrays import (
    Floats,
    Mask,
    as_floats,
    block_rows,
    finite_lengths,
    is_unit,
    lengths,
)
from eigentrim.disk import replace_text
from eigentrim.errors import InputError
from eigentrim.scores import Calibration, Metric, ScoreScale, Values, positive
from eigentrim.transform import record
from eigentrim.transform.preimage import MARK_TOLERANCE, Preimages
from eigentrim.transform.record import FitRecord

_TINY = np.float32(1e-30)
_ORDINARY_SIZES = (1e-6, 1e6)
_TINY_REACH = 1e-15
_TOP_ANCHOR = 0.999
_LEAST_SLOPE = 1e-4
_RIDGE = 1e-15
_UNSHOWN = {"query_marks", "retuned_marks", "documents", "queries"}


@dataclass(frozen=True, eq=False, repr=False)
class Transform:
    """x ↦ (x − centre) W, normalised unless length carries meaning. Immutable.

    W is (d, k), and is rounded to float16 on construction: what is evaluated is what is stored.
    Where `unit_input` holds, x is scaled to length 1 first, and a zero vector stays zero.

    The matrix and the centres never change, and make the `fingerprint`. The query side, which is
    the `query_matrix`, the `query_bias` and the `calibration`, may; `revision` counts the changes.
    """

    matrix: Floats
    document_centre: Floats
    query_centre: Floats
    metric: Metric = "cosine"
    normalise: bool = True
    fit: FitRecord = field(default_factory=FitRecord)
    calibration: Calibration = field(default_factory=Calibration)
    point_calibration: Calibration = field(default_factory=Calibration)
    """For scores between two stored points, which spread differently from a query's."""
    query_matrix: Floats | None = None
    """V, (d, k): if given, a query becomes (x − query_centre) V + query_bias. It is rounded as W
    is. Points, examples and vectors that were read back are documents, and still take W."""
    query_bias: Floats | None = None
    revision: int = 0

    def __post_init__(self) -> None:
        def scale_of(values: Floats) -> Any:  # where it is free, use the best of float16's range
            return np.abs(values).max() if self.normalise else 1

        matrix = np.asarray(self.matrix)
        arrays: dict[str, tuple[Any, tuple[int, ...]]] = {
            "matrix": ((matrix / scale_of(matrix)).astype(np.float16), matrix.shape),
            "document_centre": (self.document_centre, matrix.shape[:1]),
            "query_centre": (self.query_centre, matrix.shape[:1]),
        }
        if (own := self.query_matrix) is not None:
            bias = np.zeros(matrix.shape[1:]) if self.query_bias is None else self.query_bias
            arrays["query_matrix"] = (own / scale_of(own)).astype(np.float16), matrix.shape
            arrays["query_bias"] = bias / scale_of(own), matrix.shape[1:]
        elif self.query_bias is not None:
            raise InputError("a transform's query_bias needs a query_matrix")
        for name, (values, shape) in arrays.items():
            frozen = np.array(values, dtype=np.float32, order="C")
            if not np.isfinite(frozen).all() or frozen.shape != shape:
                raise InputError(f"a transform's {name} must be finite, with the shape {shape}")
            frozen.flags.writeable = False
            object.__setattr__(self, name, frozen)
        if len(self.calibration.tilt) not in (0, matrix.shape[-1]):
            raise InputError(f"a transform's tilt must have {matrix.shape[-1]} values, or none")

    def __repr__(self) -> str:
        return f"Transform({self.method}, {self.input_dim} -> {self.k}, {self.fingerprint})"

    @cached_property
    def input_dim(self) -> int:
        return int(self.matrix.shape[0])

    @cached_property
    def k(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def method(self) -> str:
        return self.fit.method

    @property
    def gamma(self) -> float | None:
        return self.fit.gamma

    @cached_property
    def unit_input(self) -> bool:
        return self.normalise or self.metric == "cosine"

    @property
    def stored_metric(self) -> Metric:
        """The metric under which the compressed vectors are searched."""
        return "dot" if self.metric == "cosine" and not self.normalise else self.metric

    @cached_property
    def fingerprint(self) -> str:
        digest = hashlib.sha256(f"{self.input_dim} {self.k} {self.metric}".encode())
        digest.update(bytes([self.normalise]) + self.matrix.astype("<f2").tobytes())
        for centre in (self.document_centre, self.query_centre):
            digest.update(centre.astype("<f4").tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def query_map(self) -> tuple[Floats, Floats]:
        """(d, k) and (k,): a query becomes x A + b, before any normalising."""
        matrix = self.matrix if self.query_matrix is None else self.query_matrix
        bias = -(self.query_centre @ matrix)
        return matrix, bias if self.query_bias is None else bias + self.query_bias

    def with_query_map(self, matrix: Floats, bias: Floats) -> Self:
        """With this for its `query_map`. The score map then needs fitting again."""
        return replace(self, query_matrix=matrix, query_bias=bias + self.query_centre @ matrix)

    def rotated(self, rotation: Floats) -> Self:
        """With both sides followed by a (k, k) rotation."""
        turned = {
            name: values @ rotation
            for name in ("matrix", "query_matrix", "query_bias")
            if (values := getattr(self, name)) is not None
        }
        return replace(self, **turned)

    @cached_property
    def for_points(self) -> Self:
        """The transform that takes each query for a document."""
        return replace(
            self,
            query_centre=self.document_centre,
            query_matrix=None,
            query_bias=None,
            calibration=self.point_calibration,
        )

    def describe(self) -> dict[str, Any]:
        return {
            **self.fit.model_dump(exclude=_UNSHOWN, exclude_none=True),
            "input_dim": self.input_dim,
            "k": self.k,
            "metric": self.metric,
            "fingerprint": self.fingerprint,
            "revision": self.revision,
            "score_error": round(self.calibration.error, 4),
        }

    def documents(self, vectors: Any, ids: Sequence[object] | None = None) -> Floats:
        """Compress one document vector or a matrix of them. `ids` name the rows in errors."""
        given = self._checked(vectors, "vectors")
        rows = np.atleast_2d(given)
        out = np.empty((len(rows), self.k), np.float32)
        step = block_rows(self.input_dim)
        for at in range(0, len(rows), step):
            block = rows[at : at + step]
            names = range(at, at + step) if ids is None else ids[at : at + step]
            size = self.check(block, names)
            products = np.matmul(block, self.matrix, out=out[at : at + step])
            self._finish(products, size[:, None], self._document_offset)
        return out if given.ndim == 2 else out[0]

    def check(self, rows: Floats, ids: Sequence[object]) -> Floats:
        """Refuse documents that cannot be compressed rightly. Returns their lengths."""
        size = finite_lengths(self._checked(rows, "vectors"), "vector", ids)
        if self.normalise and self.metric != "cosine" and not is_unit(size).all():
            row = int(np.argmin(is_unit(size)))
            raise InputError(
                f"the vector with id {ids[row]!r} has length {size[row]:.3g}, but this "
                f"transform was fitted on unit vectors and {self.metric} scores depend on "
                "length; normalise it, or compress with --method svd"
            )
        return size

    def queries(self, vectors: Any) -> Floats:
        """Project one query vector or a matrix of them."""
        return self.project(vectors)[0]

    def project(self, queries: Any) -> tuple[Floats, ScoreScale]:
        """`queries`, and the scale that maps their scores back: (n, hits) of them for a matrix."""
        given = self._checked(queries, "queries")
        size: Values
        anchor: Values
        reach: Values
        points = None  # a vector that was read back is a document, and ranks as a query by id does
        if given.ndim == 2:
            projected, points, size, anchor, reach = self._project_rows(given)
        elif found := self._project_ordinary(given):
            projected, size, anchor, reach = found
        else:
            rows, points, *columns = self._project_rows(given[None])
            if points is not None:
                return self.for_points.project(given)
            projected, (size, anchor, reach) = rows[0], (column.item() for column in columns)
        anchor = anchor / size if self.normalise else 0.0
        anchor -= positive(anchor - _TOP_ANCHOR)
        calibration = self.calibration
        slope, gain, bend = 1 - anchor, calibration.gain, calibration.bend
        if span_gain := calibration.span_gain:
            gain = span_gain * self.untempered_length(projected)
            if calibration.tilt:
                tilt = projected.dot(self._tilt)
                gain, bend = calibration.tilted(gain, tilt[:, None] if tilt.ndim else float(tilt))
        if gain is not None:
            slope = slope - positive(slope - gain * reach / size - _LEAST_SLOPE)
        scale = ScoreScale(calibration, self.metric, self.unit_input, anchor, slope, size, bend)
        if points is None:
            return projected, scale
        as_points, theirs = self.for_points.project(given)
        return np.where(points, as_points, projected), scale._replace(other=(points, theirs))

    def untempered_length(self, projected: Floats) -> Values:
        """The length of the shortest x with x A = `projected`; a column of them for a matrix."""
        within = projected.dot(self._untempering)
        return lengths(within)[:, None] if within.ndim == 2 else math.sqrt(within.dot(within))

    def _project_rows(self, rows: Floats) -> tuple[Floats, Mask | None, Floats, Floats, Floats]:
        """(n, k), and four columns: which rows need the documents' side, if any do; |q|; q·μ; and
        the length that normalising removed."""
        size = finite_lengths(rows, "query")[:, None]
        products, k, points = rows @ self._widened[:-1], self.k, None
        if self._two_sided and (marked := self._marked(products[:, k + 1 :], size)).any():
            points = marked[:, None]
        projected = np.ascontiguousarray(products[:, :k])
        reach = self._finish(projected, size, -self.query_map[1])
        return projected, points, size + _TINY, products[:, k : k + 1], reach

    def _project_ordinary(self, query: Floats) -> tuple[Floats, float, float, float] | None:
        """The same for one query with nothing unusual about it, by dot products alone.

        Between two requests the caches are cold, and each other kind of numpy call costs 5 µs.
        """
        size = math.sqrt(np.vdot(query, query))
        if not (self.normalise and _ORDINARY_SIZES[0] < size < _ORDINARY_SIZES[1]):
            return None
        extended = np.empty(len(query) + 1, np.float32)
        extended[:-1], extended[-1] = query, size
        products, k = extended.dot(self._widened), self.k
        projected, (anchor, *off_mark) = products[:k], products[k:].tolist()
        reach = math.sqrt(projected.dot(projected))
        if reach < _TINY_REACH or (
            off_mark and max(map(abs, off_mark)) < 2 * MARK_TOLERANCE * size
        ):
            return None
        return projected.dot(np.float32(1 / reach)), size, anchor, reach

    @cached_property
    def point_scale(self) -> ScoreScale:
        """The scale for queries that name a point, and so bring no vector."""
        calibration, anchor = self.point_calibration, self.point_calibration.anchor
        line = anchor, 1 - anchor, 1.0, calibration.bend
        return ScoreScale(calibration, self.metric, self.unit_input, *line)

    def restore(self, stored: Floats) -> Floats:
        """(n, d) stand-ins that `documents` maps back to the (n, k) stored vectors."""
        if self.normalise:
            return self._preimages.of_directions(stored).astype(np.float32)
        return self._preimages.of_points(stored, self.unit_input).astype(np.float32)

    def is_restored(self, vectors: Floats) -> Mask:
        return self._marked(vectors @ self._widened[:-1, self.k + 1 :], lengths(vectors)[:, None])

    def _marked(self, probed: Floats, size: Floats) -> Mask:
        return self._preimages.marked(probed, size, self.unit_input)

    def _checked(self, vectors: Any, what: str) -> Floats:
        array = as_floats(vectors, what)
        if array.shape[-1] != self.input_dim:
            raise InputError(
                f"the {what} have {array.shape[-1]} dimensions, "
                f"but this transform takes {self.input_dim}"
            )
        return array

    def _finish(self, products: Floats, size: Floats, offset: Floats) -> Floats:
        """Turn x W into the result in place, and give the lengths that were divided out.

        Working on k values, not d, keeps this cheap.
        """
        if self.normalise:  # the same direction as x / |x| would give, and zero stays zero
            products -= size * offset
            reach = lengths(products)[:, None]
            products /= reach + _TINY
            return reach
        if self.unit_input:
            products /= size + _TINY
        products -= offset
        return size

    @cached_property
    def _document_offset(self) -> Floats:
        return self.document_centre @ self.matrix  # type: ignore[no-any-return]

    @cached_property
    def _two_sided(self) -> bool:
        same_centre = np.array_equal(self.document_centre, self.query_centre)
        return self.query_matrix is not None or not same_centre

    @cached_property
    def _untempering(self) -> Floats:
        wide = self.query_map[0].astype(np.float64)
        gram = wide.T @ wide
        gram += _RIDGE * gram.trace() * np.eye(self.k)  # a learned matrix may lack a direction
        return np.linalg.inv(np.linalg.cholesky(gram)).T.astype(np.float32)  # type: ignore[no-any-return]

    @cached_property
    def _tilt(self) -> Floats:
        return np.array(self.calibration.tilt, np.float32)

    @cached_property
    def _preimages(self) -> Preimages:
        return Preimages(self.matrix, self.document_centre)

    @cached_property
    def _widened(self) -> Floats:
        """The queries' matrix, the centre and the probes side by side, for one product a query.

        A last row, for the query's length, takes off the query centre and the probes' mark.
        """
        matrix, bias = self.query_map
        columns = np.hstack([matrix, self.document_centre[:, None], self._preimages.probes])
        offsets = np.hstack([-bias, 0, self._preimages.unit_probes])
        return np.vstack([columns, -offsets], dtype=np.float32)

    def to_json(self) -> str:
        """In format 1 wherever a release that knows no other would use it rightly."""
        own, bias = self.query_matrix, self.query_bias
        plain = own is None and self.calibration.span_gain is None
        return record.sealed(
            record.Document(
                format=1 if plain else 2,
                fingerprint=self.fingerprint,
                input_dim=self.input_dim,
                k=self.k,
                metric=self.metric,
                normalise=self.normalise,
                fit=self.fit,
                calibration=self.calibration,
                point_calibration=self.point_calibration,
                document_centre=record.encode(self.document_centre, "<f4"),
                query_centre=record.encode(self.query_centre, "<f4"),
                matrix=record.encode(self.matrix, "<f2"),
                query_matrix=None if own is None else record.encode(own, "<f2"),
                query_bias=None if bias is None else record.encode(bias, "<f4"),
                revision=self.revision,
            )
        )

    @classmethod
    def from_json(cls, text: str | bytes, what: str = "the transform") -> Self:
        stored = record.unsealed(record.Document, text, what)
        own, bias, shape = stored.query_matrix, stored.query_bias, (stored.input_dim, stored.k)
        try:
            transform = cls(
                record.decode(stored.matrix, "<f2", shape),
                record.decode(stored.document_centre, "<f4", (stored.input_dim,)),
                record.decode(stored.query_centre, "<f4", (stored.input_dim,)),
                stored.metric,
                stored.normalise,
                stored.fit,
                stored.calibration,
                stored.point_calibration,
                None if own is None else record.decode(own, "<f2", shape),
                None if bias is None else record.decode(bias, "<f4", shape[1:]),
                stored.revision,
            )
        except ValueError as error:
            raise InputError(f"{what} is damaged: {error}") from error
        if transform.fingerprint != stored.fingerprint:
            raise InputError(f"{what} is damaged: its arrays do not match its fingerprint")
        return transform

    def save(self, path: str | Path) -> None:
        replace_text(Path(path), self.to_json())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        file = Path(path)
        if not file.is_file() or file.stat().st_size > record.MAX_BYTES:
            raise InputError(f"{path}: expected a transform file of at most 1 GiB")
        return cls.from_json(file.read_bytes(), f"the transform {path}")
