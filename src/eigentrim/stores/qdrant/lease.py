"""One run at a time for a target, from any machine.

Qdrant has no compare-and-set. A holder keeps changing one metadata key; a newcomer takes over
only after watching it stand still for longer than the holder would go on writing without it.
"""

import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from eigentrim.errors import CheckFailed, EigentrimError
from eigentrim.stores.qdrant.layout import LEASE
from eigentrim.stores.qdrant.points import Points

RENEW_SECONDS = 3.0
_TRUSTED_RENEWALS = 3
_EXPIRED_RENEWALS = 5
_RACE_SECONDS = 0.05


class Lease:
    def __init__(self, points: Points) -> None:
        self._connection, self._name = points.connection, points.name
        self._owner = uuid.uuid4().hex
        self._beats = 0
        self._renewed = 0.0
        self._lost = False
        self._renewing = threading.Lock()

    @contextmanager
    def held(self) -> Iterator[None]:
        stop = threading.Event()
        heart = threading.Thread(target=self._keep_renewing, args=(stop,), daemon=True)
        sign = _sign_of_life(self._owner)
        with FileLock(sign):
            try:
                self._take()
                heart.start()
                yield
            finally:
                stop.set()
                self._release()
                with suppress(OSError):
                    sign.unlink()

    def check(self) -> None:
        """Raise unless this run may write right now."""
        if time.monotonic() - self._renewed > _TRUSTED_RENEWALS * RENEW_SECONDS:
            self._renew()
        if self._lost:
            raise CheckFailed(f"another run has taken over {self._name!r}; this one has stopped")

    def _take(self) -> None:
        busy = CheckFailed(f"another run is working on {self._name!r}; wait for it, or stop it")
        if (seen := self._read()) and not _died_here(seen.split()[0]):
            deadline = time.monotonic() + _EXPIRED_RENEWALS * RENEW_SECONDS
            while time.monotonic() < deadline and (now := self._read()):
                if now != seen:
                    raise busy
                time.sleep(RENEW_SECONDS / 4)
        self._beat()
        time.sleep(_RACE_SECONDS)
        if not self._is_mine():
            raise busy

    def _keep_renewing(self, stop: threading.Event) -> None:
        while not stop.wait(RENEW_SECONDS):
            with suppress(EigentrimError):  # `check` meets the same failure, and reports it
                self._renew()

    def _renew(self) -> None:
        with self._renewing:
            self._lost = self._lost or not self._is_mine()
            if not self._lost:
                self._beat()

    def _release(self) -> None:
        with self._renewing, suppress(EigentrimError):  # a lease that is left behind expires
            was_lost, self._lost = self._lost, True
            if not was_lost and self._is_mine():
                self._write("")

    def _beat(self) -> None:
        started = time.monotonic()
        self._beats += 1
        self._write(f"{self._owner} {self._beats}")
        self._renewed = started

    def _is_mine(self) -> bool:
        return self._read().startswith(self._owner)

    def _read(self) -> str:
        info = self._connection.call(self._connection.client.get_collection, self._name)
        return str((info.config.metadata or {}).get(LEASE) or "")

    def _write(self, value: str) -> None:
        update = self._connection.client.update_collection
        self._connection.call(update, self._name, metadata={LEASE: value})


def _sign_of_life(owner: str) -> Path:
    return Path(tempfile.gettempdir()) / f"eigentrim-{uuid.uuid5(uuid.NAMESPACE_OID, owner)}.lock"


def _died_here(owner: str) -> bool:
    """Whether the holder ran on this machine and is gone, which spares waiting for expiry."""
    sign = _sign_of_life(owner)
    if not sign.exists():
        return False
    try:
        with FileLock(sign, timeout=0):
            return True
    except Timeout, OSError:
        return False
