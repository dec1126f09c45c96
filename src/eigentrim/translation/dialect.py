"""How the translator reads and edits a request, whichever way its front has encoded it.

A *node* is an object of a request or a reply: a JSON object, one of qdrant-client's models, or a
protobuf message. Members go by their REST names. Whatever is not edited is carried as it came.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from eigentrim.arrays import Floats
from eigentrim.ids import PointId

Node = Any


class Dialect(Protocol):
    def get(self, node: Node, name: str) -> Any:
        """None if the member is absent, or `node` is no node. Repeated members are lists."""

    def members(self, node: Node) -> Mapping[str, Any]:
        """Those that are present; none if `node` is no node."""

    def put(self, node: Node, **changes: Any) -> Node:
        """A copy with these members changed. None removes one."""

    def assign(self, node: Node, name: str, value: Any) -> None:
        """Change a reply's member in place."""

    def new(self, kind: str, **members: Any) -> Node:
        """`kind` is the name of a REST model."""

    def word(self, node: Node, name: str) -> str | None:
        """An enumeration's value, in lower case and without underscores."""

    def point_id(self, given: Any) -> PointId | None:
        """The id, if that is what a query's input or a list of points holds here."""

    def is_dense(self, given: Any) -> bool:
        """Whether a query's input is one dense vector, given by its values."""

    def as_json(self, node: Node) -> dict[str, Any]:
        """A filter, or search parameters, as REST has them."""

    def matrix(self, given: Sequence[Any], is_query: bool) -> Floats:
        """Dense vectors as the rows of a matrix."""

    def vectors(self, rows: Floats, like: Any) -> list[Any]:
        """Each row, encoded to take the place of `like`."""

    def named(self, held: Any) -> dict[str, Any]:
        """A point's vectors, or a collection's settings for them, as a new dict by name.

        The unnamed one is called "".
        """

    def from_named(self, named: dict[str, Any], like: Any) -> Any:
        """The reverse of `named`."""

    def names(self, selector: Any) -> list[str] | None:
        """The vectors that a selector lists; None if it says all or none."""

    def selector(self, names: list[str], like: Any) -> Any: ...

    def selects_any(self, selector: Any) -> bool: ...

    def keys(self, node: Node, name: str) -> Iterable[str]:
        """Those of a map, such as the metadata."""

    def texts(self, node: Node, name: str) -> dict[str, str]:
        """Those of a map's entries that are text."""

    def drop(self, node: Node, name: str, keys: Iterable[str]) -> None:
        """Remove entries from a reply's map, in place."""


def listed(value: Any) -> list[Any]:
    """REST takes a lone object wherever it takes a list of them."""
    return value if isinstance(value, list) else [] if value is None else [value]
