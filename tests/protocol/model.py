"""What a point may hold, given the writes that were made to it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple


class Held(NamedTuple):
    vector: int | None
    """The row of the test's vectors."""
    payload: frozenset


@dataclass(eq=False)
class Span:
    """From the call of a write until it has returned, and none of its requests is under way."""

    start: float
    end: float = math.inf
    acknowledged: bool = False


@dataclass(eq=False)
class Change:
    kind: str
    id: int
    number: int
    """Unique, and both its vector's row and its payload's value."""
    key: str = "a"
    span: Span = field(default=None, repr=False)

    def after(self, held):
        own = frozenset({(self.key, self.number)})
        if self.kind == "upsert":
            return Held(self.number, own)
        if self.kind == "delete" or held is None:
            return None
        rest = frozenset(entry for entry in held.payload if entry[0] != self.key)
        return {
            "set_payload": Held(held.vector, rest | own),
            "overwrite_payload": Held(held.vector, own),
            "delete_payload": Held(held.vector, rest),
            "clear_payload": Held(held.vector, frozenset()),
            "update_vectors": Held(self.number, held.payload),
            "delete_vectors": Held(None, held.payload),
        }[self.kind]


def outcomes(first, changes, required):
    """Every state that an order of these gives. Only those that overlap may swap places, and only
    those that are not `required` may be left out."""
    found, seen, waiting = set(), set(), [(first, frozenset(changes))]
    while waiting:
        if (step := waiting.pop()) in seen:
            continue
        seen.add(step)
        held, left = step
        if not left:
            found.add(held)
            continue
        first_end = min(change.span.end for change in left)
        for change in left:
            if change.span.start <= first_end:
                waiting.append((change.after(held), left - {change}))
                if change not in required:
                    waiting.append((held, left - {change}))
    return found


def fault(first, changes, live, other, named):
    """What is wrong with one point, if anything.

    `live` is its state behind the alias, and `other` that in the other collection. `named` is when
    the operator was last told that a write to it had been left behind.
    """
    acknowledged = [change for change in changes if change.span.acknowledged]
    if live in outcomes(first, changes, acknowledged):
        return None
    if live not in outcomes(first, changes, [c for c in acknowledged if c.span.start > named]):
        return "no command named it"
    for change in acknowledged:
        if outcomes(first, changes, [change]).isdisjoint({live, other}):
            return f"neither collection holds {change}"
    return None
