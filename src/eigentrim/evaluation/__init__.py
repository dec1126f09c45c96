"""Exact search, retrieval metrics and paired tests."""
