"""Virtink's resources, and wherry's that act on them."""

from wherry_lab.api import Resource

_VIRTINK = "virt.virtink.smartx.com/v1alpha1"

VIRTINK_VM = Resource(_VIRTINK, "VirtualMachine", "virtualmachines")
VMM = Resource(_VIRTINK, "VirtualMachineMigration", "virtualmachinemigrations")
LIVE_MIGRATION = Resource("wherry.dev/v1alpha1", "LiveMigration", "livemigrations")
EVACUATION = Resource("wherry.dev/v1alpha1", "NodeEvacuation", "nodeevacuations", namespaced=False)

POOL_LABEL = "lab.wherry.dev/pool"
FIRST_NODE = "lab.wherry.dev/first-node"
"""An annotation that places a VM when it starts, without binding it there as a selector would."""
