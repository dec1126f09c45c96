"""How long-running work reports where it is."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the stage's name, the units done so far, and the (approximate) total."""


def silent(stage: str, done: int, total: int) -> None:
    """The default: report nothing."""
