"""The parts of a field condition, each as a function from a field to the entries that pass."""

import operator
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from eigentrim.arrays import Mask
from eigentrim.errors import InputError
from eigentrim.stores.faiss.filters import times
from eigentrim.stores.faiss.filters.fields import (
    ARRAY,
    BOOLEAN,
    FLOAT,
    INT64,
    INTEGER,
    NULL,
    OBJECT,
    TEXT,
    Field,
    as_float,
)

Check = Callable[[Field], Mask]

_BOUNDS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
_TEXTS: dict[str, Callable[[str, str], bool]] = {
    "text": operator.contains,
    "phrase": operator.contains,
    "prefix": str.startswith,
    "text_any": lambda text, words: any(word in text for word in words.split()),
}
_EARTH_RADIUS = 6_371_008.8


def members(given: Any, what: str, known: Collection[str], needed: bool = False) -> dict[str, Any]:
    """Those that are not null. A misspelt one would otherwise let every point pass."""
    if not isinstance(given, dict):
        raise InputError(f"{what} must be an object, not {given!r:.80}")
    found = {name: value for name, value in given.items() if value is not None}
    if unknown := [name for name in found if name not in known]:
        raise InputError(
            f"a FAISS collection does not take {unknown[0]!r} in {what}; "
            f"it takes {', '.join(known)}"
        )
    if needed and len(found) < len(known):
        raise InputError(f"{what} needs {' and '.join(known)}")
    return found


def match(given: Any) -> Check:
    found = members(given, "a match", ("value", "any", "except", *_TEXTS))
    if len(found) != 1:
        raise InputError(f"a match needs just one of value, any, except, {', '.join(_TEXTS)}")
    ((how, wanted),) = found.items()
    if how in _TEXTS:
        if not isinstance(wanted, str):
            raise InputError(f"a match's {how} must be text, not {wanted!r:.80}")
        return lambda field: field.texts_where(lambda text: _TEXTS[how](text, wanted))
    if how == "value" and isinstance(wanted, bool):
        return lambda field: field.among(BOOLEAN, [wanted])
    listed = _one_of([wanted] if how == "value" else wanted)
    if how == "except":
        return lambda field: ~listed(field) & (field.kind != NULL) & field.items()
    return listed


def _one_of(wanted: Any) -> Check:
    if isinstance(wanted, list):
        if all(type(value) is str for value in wanted):
            return lambda field: field.among(TEXT, (field.texts.get(text, -1) for text in wanted))
        if all(type(value) is int and value in INT64 for value in wanted):
            return lambda field: field.among(INTEGER, wanted)
    raise InputError(
        f"cannot match {wanted!r:.80}: a value is text, a 64-bit integer or a boolean, and a list "
        "is all texts or all integers; for a float, use a range"
    )


def in_range(given: Any) -> Check:
    bounds = members(given, "a range", _BOUNDS)
    if not any(isinstance(bound, str) for bound in bounds.values()):
        numbers = {name: _number(bound, "a range's bound") for name, bound in bounds.items()}
        return lambda f: within(f.number, numbers) & ((f.kind == INTEGER) | (f.kind == FLOAT))
    instants = {name: times.instant(str(bound)) for name, bound in bounds.items()}
    if wrong := [bounds[name] for name, instant in instants.items() if instant is None]:
        raise InputError(
            f"a range is of numbers, or of times such as 2024-05-31T12:00:00Z, not {wrong[0]!r:.80}"
        )

    def check(field: Field) -> Mask:
        with np.errstate(invalid="ignore"):
            return field.by_text(within(field.instants(), instants))

    return check


def counts(given: Any) -> dict[str, Any]:
    bounds = members(given, "values_count", _BOUNDS)
    if wrong := [bound for bound in bounds.values() if type(bound) is not int or bound < 0]:
        raise InputError(f"values_count takes whole numbers from 0, not {wrong[0]!r:.80}")
    return bounds


def within(values: Any, bounds: dict[str, Any]) -> Mask:
    passing = np.ones(len(values), bool)
    for name, bound in bounds.items():
        passing &= _BOUNDS[name](values, bound)
    return passing


def lengths(field: Field) -> Any:
    return np.where(field.kind == ARRAY, field.whole, field.kind != NULL)


def holds_null(field: Field) -> Mask:
    return (field.kind == NULL) | ((field.kind == ARRAY) & (field.number > 0))


def geo_bounding_box(given: Any) -> Check:
    corners = members(given, "a bounding box", ("top_left", "bottom_right"), needed=True)
    (west, north), (east, south) = _place(corners["top_left"]), _place(corners["bottom_right"])
    either = operator.or_ if west > east else operator.and_  # it may cross the antimeridian
    return _at(lambda lon, lat: either(west < lon, lon < east) & (south < lat) & (lat < north))


def geo_radius(given: Any) -> Check:
    circle = members(given, "a radius", ("center", "radius"), needed=True)
    (x, y), radius = np.radians(_place(circle["center"])), _number(circle["radius"], "a radius")

    def inside(lon: Any, lat: Any) -> Any:
        lon, lat = np.radians(lon), np.radians(lat)
        square = np.sin((lat - y) / 2) ** 2 + np.cos(y) * np.cos(lat) * np.sin((lon - x) / 2) ** 2
        return 2 * _EARTH_RADIUS * np.arcsin(np.sqrt(np.clip(square, 0, 1))) < radius

    return _at(inside)


def _at(inside: Callable[[Any, Any], Any]) -> Check:
    def check(field: Field) -> Mask:
        places = (field.kind == OBJECT) & np.isfinite(field.number)
        with np.errstate(invalid="ignore"):
            places[places] = inside(field.whole.view(np.float64)[places], field.number[places])
        return places

    return check


def _place(given: Any) -> tuple[float, float]:
    place = members(given, "a place", ("lon", "lat"), needed=True)
    lon, lat = _number(place["lon"], "lon"), _number(place["lat"], "lat")
    if not (abs(lon) <= 180 and abs(lat) <= 90):
        raise InputError(f"there is no place at lon {lon:g}, lat {lat:g}")
    return lon, lat


def _number(given: Any, what: str) -> float:
    if type(given) not in (int, float):
        raise InputError(f"{what} must be a number, not {given!r:.80}")
    return as_float(given)


OF_ITEMS: dict[str, Callable[[Any], Check]] = {
    "match": match,
    "range": in_range,
    "geo_bounding_box": geo_bounding_box,
    "geo_radius": geo_radius,
}
