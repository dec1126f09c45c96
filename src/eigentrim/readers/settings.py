"""Choices that a user spells as NAME=VALUE, NAME=VALUE."""

from collections.abc import Mapping
from typing import Any

from eigentrim.errors import InputError, some
from eigentrim.readers.qrels import clicks
from eigentrim.readers.qrels.grades import as_number

_ROLES = ("query", "doc", "grade", *clicks.ROLES, "id", "text")


def column_roles(given: Mapping[str, str] | str | None) -> dict[str, str]:
    pairs = _pairs(given, "--columns")
    if unknown := [role for role in pairs if role not in _ROLES]:
        raise InputError(f"--columns has no role {some(unknown)}; there are {', '.join(_ROLES)}")
    return {role: str(name) for role, name in pairs.items()}


def grade_words(given: Mapping[str, float] | str | None) -> dict[str, float]:
    grades = {}
    for word, value in _pairs(given, "--grades").items():
        if (grade := as_number(value)) is None:
            raise InputError(f"--grades gives {word!r} the grade {value!r}, which is not a number")
        grades[word] = grade
    return grades


def _pairs(given: Mapping[str, Any] | str | None, option: str) -> dict[str, Any]:
    if not isinstance(given, str):
        return dict(given or {})
    parts = [part.partition("=") for part in given.split(",") if part.strip()]
    if not all(equals for _, equals, _ in parts):
        raise InputError(f"{option} takes NAME=VALUE pairs with commas between, not {given!r}")
    return {name.strip(): value.strip() for name, _, value in parts}
