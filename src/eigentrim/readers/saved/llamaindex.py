"""What LlamaIndex's `persist` writes beside its vector store."""

import json
from pathlib import Path
from typing import Any

from eigentrim.ids import PointId
from eigentrim.readers.saved.documents import Documents
from eigentrim.readers.tables.objects import parse_json
from eigentrim.readers.text import read_text


def read_documents(path: Path) -> Documents:
    """`path` is the docstore."""
    nodes = _load(path).get("docstore/data", {})
    if (mapped := path.with_name("id_map.json")).exists():
        names = _load(mapped)["faiss_id_to_node_id_map"]
    else:
        indexes = _load(path.with_name("index_store.json"))["index_store/data"].values()
        names = {}
        for index in indexes:
            if index["__type__"] == "vector_store":
                names |= _data(index, path)["nodes_dict"]
    documents: dict[str, tuple[PointId, dict[str, Any]]] = {
        label: (name, _payload(_data(nodes[name], path)))
        for label, name in names.items()
        if name in nodes
    }
    return Documents("LlamaIndex", path, documents, forgets=bool(documents))


def _load(path: Path) -> Any:
    return parse_json(read_text(path), path)


def _data(entry: dict[str, Any], path: Path) -> Any:
    data = entry["__data__"]
    return parse_json(data, path) if isinstance(data, str) else data


def _payload(node: dict[str, Any]) -> dict[str, Any]:
    parent = (node.get("relationships") or {}).get("1") or {}
    source = parent.get("node_id") or "None"
    return {
        **(node.get("metadata") or {}),
        "_node_content": json.dumps({**node, "embedding": None}, ensure_ascii=False),
        "_node_type": node.get("class_name", "TextNode"),
        **dict.fromkeys(("document_id", "doc_id", "ref_doc_id"), source),
    }
