"""Relevance judgments, from any of the forms that people keep them in."""

from eigentrim.readers.qrels.judgments import Judgments, Qrels, read_qrels

__all__ = ["Judgments", "Qrels", "read_qrels"]
