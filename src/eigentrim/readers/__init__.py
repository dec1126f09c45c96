"""Readers for the files that people bring: labels, ids and vectors."""
