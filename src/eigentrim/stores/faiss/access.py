"""Many readers or one writer: FAISS crashes if a write overlaps anything else."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Access:
    """Entering the object itself is reading, which is the hot path."""

    def __init__(self) -> None:
        self._turn = threading.RLock()
        self._idle = threading.Condition()
        self._readers: list[None] = []  # unlike a count, a list changes in one step
        self._awaited = False

    def __enter__(self) -> None:
        with self._turn:
            self._readers.append(None)

    def __exit__(self, *_: object) -> None:
        self._readers.pop()
        if self._awaited:
            with self._idle:
                self._idle.notify()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._turn:
            with self._idle:
                self._awaited = True
                self._idle.wait_for(lambda: not self._readers)
                self._awaited = False
            yield
