from tests.support.migrations import pool

__all__ = ["pool"]
