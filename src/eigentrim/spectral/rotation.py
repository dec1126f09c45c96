"""Rotations that suit a quantiser. They leave float scores as they are."""

import numpy as np

from eigentrim.arrays import Floats

_SIGN_ROWS = 16_384
_SIGN_STEPS = 20


def random_rotation(k: int) -> Floats:
    """Spreads the variance evenly, which is what one grid for every coordinate needs."""
    return np.linalg.qr(np.random.default_rng(0).standard_normal((k, k)))[0].astype(np.float32)


def procrustes(rows: Floats, wanted: Floats) -> Floats:
    """The rotation R that minimises |rows R − wanted|."""
    left, _, right = np.linalg.svd(rows.T @ wanted)
    return left @ right  # type: ignore[no-any-return]


def balanced_rotation(rows: Floats, m: int) -> Floats:
    """Deal the principal directions out to m subspaces, strongest first, back and forth."""
    directions = np.linalg.eigh(rows.T @ rows)[1][:, ::-1]
    hands = np.arange(len(directions)).reshape(-1, m)
    hands[1::2] = hands[1::2, ::-1].copy()
    return np.ascontiguousarray(directions[:, hands.T.ravel()], dtype=np.float32)


def sign_rotation(rows: Floats) -> Floats:
    """Iterative quantisation (Gong and Lazebnik 2011): bring the rows near corners of a cube."""
    rows = rows[:: max(1, len(rows) // _SIGN_ROWS)]
    rotation = random_rotation(rows.shape[1])
    for _ in range(_SIGN_STEPS):
        rotation = procrustes(rows, np.sign(rows @ rotation))
    return rotation
