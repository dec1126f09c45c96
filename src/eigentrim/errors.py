"""What can go wrong, and the wording that messages share."""

import warnings
from collections.abc import Collection
from importlib import import_module
from itertools import islice
from typing import Any


class EigentrimError(Exception):
    """The base of every error that eigentrim raises on purpose."""


class InputError(EigentrimError, ValueError):
    """An argument or a file cannot be used. The CLI exits with 2."""


class UntranslatableError(InputError):
    """A client call has no faithful meaning on a compressed collection."""


class StoreError(EigentrimError):
    """A store failed, and retrying did not help. The CLI exits with 1."""


class CheckFailed(EigentrimError):
    """A safety check refused to go on. The CLI exits with 1."""


class EigentrimWarning(UserWarning):
    """The work goes on, but the user should know something about it."""


def warn(message: str) -> None:
    warnings.warn(message, EigentrimWarning, stacklevel=3)


def some(items: Collection[object], most: int = 5) -> str:
    """Name the first few items, and count the rest."""
    named = ", ".join(repr(item)[:80] for item in islice(items, most))
    return named if len(items) <= most else f"{named} and {len(items) - most:,} more"


def require_extra(module: str, extra: str) -> Any:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"{module} is not installed; install eigentrim with its {extra} extra "
            f'(in a clone: pip install ".[{extra}]")'
        ) from error
