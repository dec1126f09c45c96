"""The linear map from a collection's vectors to their compressed form."""

from eigentrim.transform.core import Transform
from eigentrim.transform.record import FitRecord

__all__ = ["FitRecord", "Transform"]
