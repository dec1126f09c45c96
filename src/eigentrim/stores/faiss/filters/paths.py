"""Keys such as `a.b[].c`, and the values that they lead to."""

import re
from itertools import chain, compress
from operator import itemgetter
from types import EllipsisType
from typing import Any

import numpy as np

from eigentrim.arrays import Ints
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


def values(documents: list[Any], path: Path) -> tuple[Ints, list[Any]]:
    """The position of each value's document, and the values."""
    owners, found = np.arange(len(documents)), documents
    for step in path:
        if isinstance(step, str):
            having = [type(value) is dict and step in value for value in found]
        elif isinstance(step, int):
            having = [type(value) is list and step < len(value) for value in found]
        else:
            having = [type(value) is list for value in found]
        owners, found = owners[np.array(having, bool)], list(compress(found, having))
        if step is ...:
            owners, found = owners.repeat(list(map(len, found))), list(chain.from_iterable(found))
        else:
            found = list(map(itemgetter(step), found))
    return owners, found
