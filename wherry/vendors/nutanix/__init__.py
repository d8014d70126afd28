"""Nutanix as a provider of OpenShift's Machines."""

from wherry.machines.provider import MachineProvider, MachineType
from wherry.resources.openshift import MACHINE


def _load_machines() -> type[MachineProvider]:
    from wherry.vendors.nutanix.machine import NutanixProvider

    return NutanixProvider


MACHINES = MachineType("nutanix", MACHINE, _load_machines)
