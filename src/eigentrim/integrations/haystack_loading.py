"""Haystack 3 loads a pipeline's classes only from modules that it has been told of.

A saved pipeline may call any function of such a module, so this one must never be among them.
"""

from haystack.core import serialization


def allow_loading(module: str) -> None:
    if allow := getattr(serialization, "allow_deserialization_module", None):
        allow(module)
