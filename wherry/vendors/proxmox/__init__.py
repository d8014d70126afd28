"""Proxmox VE as a provider of machines and a backend of migrations."""

from wherry.machines.provider import MachineProvider, MachineType
from wherry.migrations.backend import BackendFactory, BackendType
from wherry.resources.proxmox import PROXMOX_VM
from wherry.resources.proxmox_containers import PROXMOX_CONTAINER
from wherry.resources.proxmox_images import PROXMOX_TEMPLATE


def _load_machines() -> type[MachineProvider]:
    from wherry.vendors.proxmox.machine import ProxmoxProvider

    return ProxmoxProvider


def _load_containers() -> type[MachineProvider]:
    from wherry.vendors.proxmox.container import ContainerProvider

    return ContainerProvider


def _load_templates() -> type[MachineProvider]:
    from wherry.vendors.proxmox.template import TemplateProvider

    return TemplateProvider


MACHINES = MachineType("proxmox", PROXMOX_VM, _load_machines)
CONTAINERS = MachineType("proxmox-container", PROXMOX_CONTAINER, _load_containers, "proxmox")
TEMPLATES = MachineType("proxmox-template", PROXMOX_TEMPLATE, _load_templates, "proxmox")


def _load_migrations() -> BackendFactory:
    from wherry.vendors.proxmox.migration import ProxmoxBackend

    return ProxmoxBackend


MIGRATIONS = BackendType("Proxmox", _load_migrations)
