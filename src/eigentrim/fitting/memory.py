"""Running out of memory in a fit, which holds more at once than anything else does."""

from collections.abc import Iterator
from contextlib import contextmanager

from eigentrim.errors import EigentrimError


class OutOfMemory(EigentrimError, MemoryError):
    """The CLI exits with 1."""


@contextmanager
def within_memory() -> Iterator[None]:
    try:
        yield
    except OutOfMemory:
        raise
    except MemoryError as error:
        raise OutOfMemory(
            f"fitting ran out of memory ({str(error) or 'no more could be allocated'}), and "
            "nothing was written; free some, give fewer queries, or run `fit` on a larger machine "
            "and migrate with --transform"
        ) from None
