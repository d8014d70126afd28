"""The program of a transfer pod, which holds an import's volumes, and the worker's side of it."""
