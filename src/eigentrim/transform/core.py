"""`Transform`: projecting documents and queries, and mapping scores back."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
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


@dataclass(frozen=True, eq=False, repr=False)
class Transform:
    """x ↦ (x − centre) W, normalised unless length carries meaning. Immutable.

    W is (d, k), and is rounded to float16 on construction: what is evaluated is what is stored.
    Where `unit_input` holds, x is scaled to length 1 first, and a zero vector stays zero.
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

    def __post_init__(self) -> None:
        matrix = np.asarray(self.matrix)
        if self.normalise:  # the scale is free, so use the best of float16's range
            matrix = matrix / np.abs(matrix).max()
        arrays = {
            "matrix": matrix.astype(np.float16),
            "document_centre": self.document_centre,
            "query_centre": self.query_centre,
        }
        for name, values in arrays.items():
            frozen = np.array(values, dtype=np.float32, order="C")
            if not np.isfinite(frozen).all() or len(frozen) != len(matrix):
                raise InputError(f"a transform's {name} must be finite, with {len(matrix)} rows")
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

    def describe(self) -> dict[str, Any]:
        return {
            **self.fit.model_dump(exclude={"query_marks"}, exclude_none=True),
            "input_dim": self.input_dim,
            "k": self.k,
            "metric": self.metric,
            "fingerprint": self.fingerprint,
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
            self._finish(products, size[:, None], self._offsets[0])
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
        if given.ndim == 2:
            projected, size, anchor, reach = self._project_rows(given)
        elif found := self._project_ordinary(given):
            projected, size, anchor, reach = found
        else:
            rows, *columns = self._project_rows(given[None])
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
        return projected, scale

    def untempered_length(self, projected: Floats) -> Values:
        """The length of the shortest x with x W = `projected`; a column of them for a matrix."""
        within = projected.dot(self._untempering)
        return lengths(within)[:, None] if within.ndim == 2 else math.sqrt(within.dot(within))

    def _project_rows(self, rows: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """(n, k), and three columns: |q|, q·μ, and the length that normalising removed."""
        size = finite_lengths(rows, "query")[:, None]
        products, k, offset = rows @ self._widened[:-1], self.k, self._offsets[1]
        # A vector that was read back is a document, and ranks as a query by id does.
        if self._two_centres and (marked := self._marked(products[:, k + 1 :], size)).any():
            offset = np.where(marked[:, None], self._offsets[0], offset)
        projected = np.ascontiguousarray(products[:, :k])
        reach = self._finish(projected, size, offset)
        return projected, size + _TINY, products[:, k : k + 1], reach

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
    def _offsets(self) -> tuple[Floats, Floats]:
        return self.document_centre @ self.matrix, self.query_centre @ self.matrix

    @cached_property
    def _two_centres(self) -> bool:
        return not np.array_equal(self.document_centre, self.query_centre)

    @cached_property
    def _untempering(self) -> Floats:
        wide = self.matrix.astype(np.float64)
        return np.linalg.inv(np.linalg.cholesky(wide.T @ wide)).T.astype(np.float32)  # type: ignore[no-any-return]

    @cached_property
    def _tilt(self) -> Floats:
        return np.array(self.calibration.tilt, np.float32)

    @cached_property
    def _preimages(self) -> Preimages:
        return Preimages(self.matrix, self.document_centre)

    @cached_property
    def _widened(self) -> Floats:
        """W, the centre and the probes side by side, so that a query takes one product.

        A last row, for the query's length, takes off the query centre and the probes' mark.
        """
        columns = np.hstack([self.matrix, self.document_centre[:, None], self._preimages.probes])
        offsets = np.hstack([self._offsets[1], 0, self._preimages.unit_probes])
        return np.vstack([columns, -offsets], dtype=np.float32)

    def to_json(self) -> str:
        return record.sealed(
            record.Document(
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
            )
        )

    @classmethod
    def from_json(cls, text: str | bytes, what: str = "the transform") -> Self:
        stored = record.unsealed(record.Document, text, what)
        try:
            transform = cls(
                record.decode(stored.matrix, "<f2", (stored.input_dim, stored.k)),
                record.decode(stored.document_centre, "<f4", (stored.input_dim,)),
                record.decode(stored.query_centre, "<f4", (stored.input_dim,)),
                stored.metric,
                stored.normalise,
                stored.fit,
                stored.calibration,
                stored.point_calibration,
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
