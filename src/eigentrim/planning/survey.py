"""Ranking a server's collections by what could be saved, without fitting or writing anything."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from pydantic import BaseModel, ConfigDict

from eigentrim.errors import EigentrimError
from eigentrim.progress import Progress, silent
from eigentrim.stores.bills import RAM_PRICE, Bill, Billing, Catalogue, Usage
from eigentrim.stores.hosting import open_catalogue

_THREADS = 4
_USUAL_SHARE, _FEWEST_DIMENSIONS = 4, 192


class Saving(BaseModel):
    """Bytes; negative where a setting would take more than there is now."""

    model_config = ConfigDict(frozen=True)

    ram: int
    disk: int

    @property
    def price(self) -> int:
        return RAM_PRICE * self.ram + self.disk


class Prospect(BaseModel):
    """What the usual settings would save. Only a plan can say what quality they keep."""

    model_config = ConfigDict(frozen=True)

    collection: str
    points: int
    vectors: dict[str, int]
    """The dimensions of each vector that can be compressed."""
    now: Usage
    native: Saving
    eigentrim: Saving
    measured: bool


class Survey(BaseModel):
    model_config = ConfigDict(frozen=True)

    ranked: tuple[Prospect, ...]
    """The largest saving first."""
    skipped: dict[str, str]
    """Why, by collection."""


def survey(server: Any, *, progress: Progress = silent) -> Survey:
    """Rank the collections at `http(s)://HOST:PORT`, which may be a `QdrantLocation`."""
    with closing(open_catalogue(server)) as catalogue, ThreadPoolExecutor(_THREADS) as threads:
        names, ranked, skipped = catalogue.names(), [], {}
        examined = threads.map(lambda name: _examine(catalogue, name), names)
        for done, (name, found) in enumerate(zip(names, examined, strict=True), 1):
            if isinstance(found, str):
                skipped[name] = found
            else:
                ranked.append(found)
            progress("Surveying", done, len(names))
    ranked.sort(key=lambda found: -max(found.native.price, found.eigentrim.price))
    return Survey(ranked=tuple(ranked), skipped=skipped)


def _examine(catalogue: Catalogue, name: str) -> Prospect | str:
    try:
        billings = catalogue.billings(name)
        first = next(iter(billings.values()))
        now = first.now()

        def saving(usual: Callable[[Billing], Bill]) -> Saving:
            pairs = [(billing.now().held, usual(billing).held) for billing in billings.values()]
            ram = sum(before.ram - after.ram for before, after in pairs)
            return Saving(ram=ram, disk=sum(before.disk - after.disk for before, after in pairs))

        return Prospect(
            collection=name,
            points=first.count,
            vectors={vector: billing.dim for vector, billing in billings.items()},
            now=Usage(ram=now.ram, disk=now.disk),
            native=saving(_natively),
            eigentrim=saving(_migrated),
            measured=first.measured,
        )
    except EigentrimError as error:
        return str(error)


def _natively(billing: Billing) -> Bill:
    bills = [billing.now(), *(native.bill for native in billing.natives())]
    return min(bills, key=lambda bill: bill.price)


def _migrated(billing: Billing) -> Bill:
    k = min(billing.dim, max(_FEWEST_DIMENSIONS, billing.dim // _USUAL_SHARE))
    return billing.after(billing.offers(None)[0], k, True)
