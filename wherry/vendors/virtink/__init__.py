"""Virtink as a backend of migrations."""

from wherry.migrations.backend import BackendFactory, BackendType


def _load_migrations() -> BackendFactory:
    from wherry.vendors.virtink.migration import VirtinkBackend

    return VirtinkBackend


MIGRATIONS = BackendType("Virtink", _load_migrations)
