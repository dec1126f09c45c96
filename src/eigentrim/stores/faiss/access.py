"""Many readers or one writer: FAISS crashes if a write overlaps anything else."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Access:
    """Entering the object itself is reading, which is the hot path."""

    def __init__(self) -> None:
        self._turn = threading.RLock()
        self._idle = threading.Condition()
        self._readers = 0

    def __enter__(self) -> None:
        with self._turn, self._idle:
            self._readers += 1

    def __exit__(self, *_: object) -> None:
        with self._idle:
            self._readers -= 1
            self._idle.notify()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._turn:
            with self._idle:
                self._idle.wait_for(lambda: not self._readers)
            yield
