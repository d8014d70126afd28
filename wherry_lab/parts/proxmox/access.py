"""Who may do what: accounts, and their privileges by path."""

import re
import secrets
from dataclasses import dataclass, field

from wherry_lab.parts.proxmox.cluster import Refusal
from wherry_lab.parts.proxmox.settings import VOLUME

ROOT = "root@pam"
Acl = dict[str, list[str]]

_CONFIG = ("Options", "CPU", "Memory", "Disk", "CDROM", "Network", "HWType", "Cloudinit")
DOCUMENTED: Acl = {
    "/vms": [
        *("VM.Allocate", "VM.Audit", "VM.Clone", "VM.PowerMgmt"),
        *(f"VM.Config.{part}" for part in _CONFIG),
        *("VM.GuestAgent.Audit", "VM.Migrate", "VM.Snapshot"),
    ],
    "/storage": [
        "Datastore.AllocateSpace",
        "Datastore.Audit",
        "Datastore.AllocateTemplate",
        "Datastore.Allocate",
    ],
    "/sdn/zones": ["SDN.Use"],
    "/mapping/pci": ["Mapping.Use"],
    "/nodes": ["Sys.Audit", "Sys.AccessNetwork"],
}
"""What docs/proxmox.md asks for. A test holds the two together."""
EVERYTHING: Acl = {"/": ["Sys.Modify", *(one for names in DOCUMENTED.values() for one in names)]}

_KEYS = {
    "CPU": r"cores|sockets|vcpus|numa|cpu.*",
    "Memory": r"memory|balloon",
    "Disk": r"boot|bootdisk|rootfs|unused\d+",
    "Network": r"net\d+|hostname",
    "HWType": r"acpi|hotplug|kvm|machine|scsihw|smbios1|tablet|vga|watchdog|(hostpci|serial)\d+",
    "Cloudinit": r"ci.*|nameserver|searchdomain|sshkeys|ipconfig\d+",
}


@dataclass(frozen=True)
class Account:
    user: str
    """With `!name` at its end, an API token."""
    acl: Acl
    second_factor: bool = False
    secret: str = field(default_factory=lambda: secrets.token_hex(12))

    def at(self, path: str) -> list[str]:
        """An entry is inherited, until a deeper one replaces it."""
        above = [one for one in self.acl if f"{path}/".startswith(f"{one.rstrip('/')}/")]
        return self.acl[max(above, key=len)] if above else []

    def may(self, privilege: str, *paths: str) -> bool:
        return any(privilege in self.at(path) for path in paths)

    def require(self, privilege: str, *paths: str) -> None:
        if not self.may(privilege, *paths):
            raise Refusal(f"Permission check failed ({paths[0]}, {privilege})", 403)

    def require_to_write(self, keys: dict[str, str], *paths: str) -> None:
        """An empty value is a removal."""
        for key, value in keys.items():
            raw = key.startswith("hostpci") and value and "mapping=" not in value
            if (raw or key in ("args", "hookscript", "affinity")) and self.user != ROOT:
                raise Refusal(f"only root can set '{key}' config")
            self.require(f"VM.Config.{_part(key, value)}", *paths)
        self.require_to_use(keys)

    def require_to_use(self, keys: dict[str, str]) -> None:
        """The storages, bridges and devices that a config names."""
        for key, value in keys.items():
            if VOLUME.fullmatch(key) and (storage := re.match(r"([^:,]+):(iso/)?", value)):
                privilege = "Datastore.Audit" if storage[2] else "Datastore.AllocateSpace"
                self.require(privilege, f"/storage/{storage[1]}")
            if key.startswith("net") and (bridge := re.search(r"bridge=([^,]+)", value)):
                self.require("SDN.Use", f"/sdn/zones/localnetwork/{bridge[1]}")
            if key.startswith("hostpci") and (mapping := re.search(r"mapping=([^,]+)", value)):
                self.require("Mapping.Use", f"/mapping/pci/{mapping[1]}")


def _part(key: str, value: str) -> str:
    if VOLUME.fullmatch(key):
        return "CDROM" if "media=cdrom" in value or "cloudinit" in value else "Disk"
    return next((part for part, keys in _KEYS.items() if re.fullmatch(keys, key)), "Options")
