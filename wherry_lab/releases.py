"""How the releases of Harvester differ, as their source code shows. Each is its line's last."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KubeVirtRules:
    persistent_state: bool = True
    """The feature gate VMPersistentState is open."""
    link_state: bool = True
    """An interface's state may be up or down."""
    any_serial: bool = True
    """The firmware's serial may hold spaces."""


@dataclass(frozen=True)
class Release:
    version: str
    kubevirt: KubeVirtRules
    silence_seconds: int
    """After which Longhorn's downloader gives up."""
    has_backends: bool = True
    """An image has the fields backend and targetStorageClassName."""
    all_images_golden: bool = False
    """No VM may mount a claim with an image's name, whatever its backend and the VM's labels."""
    one_socket: bool = False
    """A VM with a memory limit gets maxSockets 1."""
    replica_seconds: float = 0.3
    """From an image's import until every replica has a copy. For 150 GB, over 20 minutes."""


HARVESTER_RELEASES = {
    "1.4": Release("v1.4.3", KubeVirtRules(False, False, False), 4, has_backends=False),
    "1.5": Release("v1.5.2", KubeVirtRules(True, False, False), 4, all_images_golden=True),
    "1.6": Release("v1.6.1", KubeVirtRules(any_serial=False), 30, one_socket=True),
    "1.8": Release("v1.8.2", KubeVirtRules(), 30, one_socket=True),
}
NEWEST_HARVESTER = "1.8"
