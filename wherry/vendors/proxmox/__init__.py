"""Proxmox VE as a provider of machines and a backend of migrations."""

from wherry.machines.provider import MachineProvider, MachineType
from wherry.migrations.backend import BackendFactory, BackendType
from wherry.resources.proxmox import PROXMOX_VM


def _load_machines() -> type[MachineProvider]:
    from wherry.vendors.proxmox.machine import ProxmoxProvider

    return ProxmoxProvider


MACHINES = MachineType("proxmox", PROXMOX_VM, _load_machines)


def _load_migrations() -> BackendFactory:
    from wherry.vendors.proxmox.migration import ProxmoxBackend

    return ProxmoxBackend


MIGRATIONS = BackendType("Proxmox", _load_migrations)
