"""A filter's JSON, checked and turned into a function that says which documents pass."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from eigentrim.arrays import Ints, Mask
from eigentrim.errors import InputError
from eigentrim.ids import as_ids
from eigentrim.stores.faiss.filters import checks, paths
from eigentrim.stores.faiss.filters.checks import Check, members
from eigentrim.stores.faiss.filters.fields import NULL, OBJECT, Field, Route
from eigentrim.stores.faiss.records import Records, Status
from eigentrim.stores.faiss.spelling import Keys

_CLAUSES = ("must", "should", "must_not", "min_should")
_OF_VALUES = ("values_count", "is_empty", "is_null")
_ZERO = np.zeros(1, int)


class Scope(NamedTuple):
    """The documents that a condition is put to: payloads, or the objects of a nested array."""

    fields: Mapping[Route, Field]
    records: Records
    size: int

    def of(self, numbers: Ints) -> Mask:
        passing = np.zeros(self.size, bool)
        passing[numbers] = True
        return passing

    def owning(self, route: Route, check: Check) -> Mask:
        field = self.fields[route]
        return self.of(field.owner.compress(check(field)))


Condition = Callable[[Scope], Mask]


class Compiler:
    def __init__(self, vector: str) -> None:
        """`vector` is the name that the source had for the one that is held."""
        self._vector, self.routes = vector, set[Route]()

    def filter(self, given: Any, around: Route = ()) -> Condition:
        clauses = members(given, "a filter", _CLAUSES)
        must, should, must_not = (
            self._each(clauses.get(name, []), around) for name in _CLAUSES[:3]
        )
        # To Qdrant an empty `should` asks nothing, except inside a nested condition.
        quorums = [(should, 1)] if should or (around and "should" in clauses) else []
        if "min_should" in clauses:
            some = members(clauses["min_should"], "min_should", ("conditions", "min_count"), True)
            if type(count := some["min_count"]) is not int or count < 1:
                raise InputError(f"min_count must be a whole number from 1, not {count!r:.80}")
            quorums.append((self._each(some["conditions"], around), count))

        def passes(scope: Scope) -> Mask:
            passing = np.ones(scope.size, bool)
            for condition in must:
                passing &= condition(scope)
            for condition in must_not:
                passing &= ~condition(scope)
            for conditions, count in quorums:
                met = np.zeros(scope.size, np.min_scalar_type(len(conditions)))
                for condition in conditions:
                    met += condition(scope)
                passing &= met >= count
            return passing

        return passes

    def _each(self, given: Any, around: Route) -> list[Condition]:
        listed = given if isinstance(given, list) else [given]
        return [self._condition(each, around) for each in listed]

    def _condition(self, given: Any, around: Route) -> Condition:
        if isinstance(given, dict) and "key" in given:
            return self._field(given, around)
        alone = ("is_empty", "is_null", "has_id", "has_vector", "nested")
        found = members(given, "a condition", ("key", *alone, *_CLAUSES))
        if found.keys() <= set(_CLAUSES):
            if unset := sorted(given.keys() - set(_CLAUSES)):  # it would let every point pass
                raise InputError(f"a condition's {unset[0]} needs a value, not null")
            return self.filter(found, around)
        if len(found) > 1:
            raise InputError(f"{' and '.join(found)} must be separate conditions")
        ((name, value),) = found.items()
        if name == "nested":
            return self._nested(members(value, name, ("key", "filter"), True), around)
        if name in ("is_empty", "is_null"):
            route = self._route(around, paths.parsed(members(value, name, ("key",), True)["key"]))
            if name == "is_null":
                return lambda scope: scope.owning(route, lambda f: (f.kind == NULL) & ~f.inner)
            return lambda s: ~s.owning(route, lambda f: (checks.lengths(f) > 0) & ~f.inner)
        if around:
            raise InputError(f"{name} is about a point, and cannot be inside a nested condition")
        if name == "has_vector":
            held = value in ("", self._vector)
            return lambda scope: (scope.records.table["status"] != Status.NO_VECTOR) & held
        keys = Keys.of(as_ids(value))
        return lambda scope: scope.of((rows := scope.records.find(keys))[rows >= 0])

    def _nested(self, given: dict[str, Any], around: Route) -> Condition:
        path = paths.parsed(given["key"])
        route = self._route(around, path if path[-1] is ... else (*path, ...))
        inside = self.filter(given["filter"], route)

        def passes(scope: Scope) -> Mask:
            field = scope.fields[route]
            owners = field.owner.compress((field.kind == OBJECT) & ~field.inner)
            return scope.of(owners[inside(scope._replace(size=len(owners)))])

        return passes

    def _field(self, given: dict[str, Any], around: Route) -> Condition:
        found = members(given, "a field condition", ("key", *checks.OF_ITEMS, *_OF_VALUES))
        route = self._route(around, paths.parsed(found.pop("key", None)))
        if not found:
            raise InputError(f"the condition on {given['key']!r} needs a match, a range or such")
        of_items = [make(found[name]) for name, make in checks.OF_ITEMS.items() if name in found]
        name = next((name for name in _OF_VALUES if name in found), None)
        if name is None:
            return lambda s: s.owning(route, lambda f: np.any([c(f) for c in of_items], axis=0))
        check, if_missing = _of_values(name, found[name])  # Qdrant then ignores the other parts

        def passes(scope: Scope) -> Mask:
            passing = scope.owning(route, lambda field: check(field) & ~field.inner)
            return passing | ~scope.of(scope.fields[route].owner) if if_missing else passing

        return passes

    def _route(self, around: Route, path: paths.Path) -> Route:
        self.routes.add(route := (*around, path))
        return route


def _of_values(name: str, given: Any) -> tuple[Check, bool]:
    """A check of whole values, and whether a document with none passes."""
    if name == "values_count":
        bounds = checks.counts(given)
        return lambda f: checks.within(checks.lengths(f), bounds), checks.within(_ZERO, bounds)[0]
    if not isinstance(given, bool):
        raise InputError(f"beside a key, {name} is true or false, not {given!r:.80}")
    if name == "is_empty":
        return lambda field: (checks.lengths(field) == 0) == given, given
    return lambda field: checks.holds_null(field) == given, not given
