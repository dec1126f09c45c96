"""LangChain's `index.pkl`, read without importing or calling anything that it names."""

import collections
import datetime
import io
import pickle
import uuid
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np

from eigentrim.errors import InputError
from eigentrim.readers.saved.documents import Documents
from eigentrim.readers.text import read_bytes


class _Inert:
    """Stands for an object of any allowed class, and only remembers what it is given."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Array(_Inert):
    """numpy makes an empty array, and then gives it its shape, type and bytes."""


def _numbers(
    kind: _Inert, data: bytes, shape: Any = (), layout: str = "C", axes: Any = None
) -> Any:
    code, (_, order, *more) = str(kind.arguments[0]), kind.state
    if code in ("M8", "m8"):  # their unit is kept apart
        code += f"[{more[-1][1][0].decode()}]"
    if code in ("U0", "S0"):
        return ""
    # numpy refuses to make objects from a buffer.
    values = np.frombuffer(data, order + code).reshape(shape, order="F" if layout == "F" else "C")
    if axes is not None:
        values = values.transpose(axes)
    return values.astype(f"{code[:2]}[us]" if code.endswith("[ns]") else code).tolist()


def _timestamp(nanoseconds: int, _: Any, zone: Any, unit: int = 10) -> datetime.datetime:
    since = datetime.timedelta(microseconds=nanoseconds * 10**6 // 1000 ** (unit - 7))
    moment = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC) + since
    return moment.astimezone(zone) if zone else moment.replace(tzinfo=None)


_BUILT_IN = {
    **{("builtins", kind.__name__): kind for kind in (set, frozenset)},
    **{("datetime", n): getattr(datetime, n) for n in ("date", "time", "datetime", "timedelta")},
    ("datetime", "timezone"): datetime.timezone,
    ("collections", "OrderedDict"): collections.OrderedDict,
}
_VALUES: dict[tuple[str, str], Any] = {
    ("numpy", "scalar"): _numbers,
    ("numpy", "_frombuffer"): lambda data, kind, *shaping: _numbers(kind, data, *shaping),
    ("numpy", "_reconstruct"): lambda *_: _Array(),
    ("collections", "defaultdict"): lambda *_: {},
    ("pandas", "_nat_unpickle"): lambda *_: None,
    ("pandas", "_unpickle_timestamp"): _timestamp,
    ("decimal", "Decimal"): str,
    ("pathlib", "PosixPath"): lambda *parts: str(PurePosixPath(*parts)),
    ("pathlib", "WindowsPath"): lambda *parts: str(PureWindowsPath(*parts)),
}
_NOTHING = {
    ("pandas", "NA"),
    # These are only ever handed to the functions above, which have no use for them.
    ("numpy", "ndarray"),
    *(("builtins", name) for name in ("list", "dict", "int", "float", "str")),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on what it is handed, so that is immutable or made anew.
        package = module.partition(".")[0]
        if (module, name) in _BUILT_IN:
            return _BUILT_IN[module, name]
        if (package, name) in _NOTHING:
            return None
        if make := _VALUES.get((package, name)):
            return lambda *arguments: make(*arguments)
        ours = package.startswith("langchain") and name in ("Document", "InMemoryDocstore")
        if ours or (package, name) in (("uuid", "UUID"), ("numpy", "dtype")):
            return type(name, (_Inert,), {})
        raise pickle.UnpicklingError(f"it refers to {module}.{name}, which could run code")


def read_documents(path: Path) -> Documents:
    store, ids = _Unpickler(io.BytesIO(read_bytes(path))).load()
    held, documents = store.state["_dict"], {}
    for label, name in ids.items():
        fields = held[name].state.get("__dict__", held[name].state)
        payload = {"page_content": fields["page_content"], "metadata": fields.get("metadata") or {}}
        documents[str(int(label))] = (_plain(name, path), _plain(payload, path))
    return Documents("LangChain", path, documents)


def _plain(value: Any, path: Path) -> Any:
    if isinstance(value, dict):
        return {_plain(key, path): _plain(member, path) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(member, path) for member in value]
    if isinstance(value, set | frozenset):  # in one order, or no two readings would agree
        return sorted((_plain(member, path) for member in value), key=repr)
    if not isinstance(value, _Inert):
        return value
    if isinstance(value, _Array):
        _, shape, kind, fortran, data = value.state
        if isinstance(data, list):
            return _plain(data, path)
        return _plain(_numbers(kind, data, shape, "F" if fortran else "C"), path)
    if type(value).__name__ != "UUID":
        raise InputError(f"{path}: a document's metadata holds a {type(value).__name__}")
    return str(uuid.UUID(int=value.state["int"]))
