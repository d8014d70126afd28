"""KubeVirt and its CDI, as a destination of imports and a backend of migrations."""

from wherry.migrations.backend import BackendFactory, BackendType


def _load_migrations() -> BackendFactory:
    from wherry.vendors.kubevirt.migration import KubeVirtBackend

    return KubeVirtBackend


MIGRATIONS = BackendType("KubeVirt", _load_migrations)
