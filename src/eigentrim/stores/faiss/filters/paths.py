"""Keys such as `a.b[].c`, and the values that they lead to."""

import re
from types import EllipsisType
from typing import Any

from eigentrim.errors import InputError

Path = tuple[str | int | EllipsisType, ...]
"""Names, positions in arrays, and `...` for every position."""

_STEP = re.compile(r'\.(?:([\w-]+)|"([^"\\]*)")|\[([0-9]{0,20})\]')


def parsed(key: Any) -> Path:
    if not isinstance(key, str) or _STEP.sub("", f".{key}"):
        raise InputError(
            f"{key!r} is not a filter's key: write a, a.b, a[].b or a[0], and put a name "
            'with other characters than letters, digits, _ and - in double quotes, as in a."b c"'
        )
    steps = (match.groups() for match in _STEP.finditer(f".{key}"))
    return tuple(
        name or quoted or "" if at is None else int(at) if at else ... for name, quoted, at in steps
    )


def values(documents: list[tuple[int, Any]], path: Path) -> list[tuple[int, Any]]:
    """Each value keeps the number of its document."""
    found = documents
    for step in path:
        if isinstance(step, str):
            found = [(n, v[step]) for n, v in found if type(v) is dict and step in v]
        elif isinstance(step, int):
            found = [(n, v[step]) for n, v in found if type(v) is list and step < len(v)]
        else:
            found = [(n, item) for n, v in found if type(v) is list for item in v]
    return found
