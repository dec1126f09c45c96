"""Qdrant's REST and gRPC APIs, in front of a server that has compressed collections."""
