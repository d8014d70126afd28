"""Temporal as the worker, the starter and the client use it."""
