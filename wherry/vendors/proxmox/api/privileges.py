"""The privileges that a login needs, and which of them it lacks. docs/proxmox.md lists them."""

from dataclasses import dataclass

from wherry.vendors.proxmox.api.session import Session

_CONFIG = ("Options", "CPU", "Memory", "Disk", "CDROM", "Network", "HWType", "Cloudinit")
_ESSENTIAL = {
    "/vms": ["VM.Allocate", "VM.Audit", "VM.Clone", "VM.PowerMgmt"]
    + [f"VM.Config.{part}" for part in _CONFIG],
    "/storage": ["Datastore.AllocateSpace", "Datastore.Audit"],
    "/sdn/zones": ["SDN.Use"],
}
_POOLED = ("/vms", "/storage")


@dataclass(frozen=True)
class Privilege:
    name: str
    path: str
    only_for: str = ""
    """What it is needed for, unless every machine needs it."""

    def __str__(self) -> str:
        return f"{self.name} on {self.path}" + f" (for {self.only_for})" * bool(self.only_for)


def needed(version: str) -> list[Privilege]:
    agent = "VM.Monitor" if version.startswith("8.") else "VM.GuestAgent.Audit"
    return [
        *(Privilege(name, path) for path, names in _ESSENTIAL.items() for name in names),
        Privilege(agent, "/vms", "guests' addresses"),
        Privilege("VM.Migrate", "/vms", "migrations"),
        Privilege("Sys.Audit", "/nodes", "other users' tasks and nodes' memory"),
        Privilege("Mapping.Use", "/mapping/pci", "mapped PCI devices"),
        Privilege("VM.Snapshot", "/vms", "snapshots"),
        Privilege("Datastore.AllocateTemplate", "/storage", "downloads and images"),
        Privilege("Sys.AccessNetwork", "/nodes", "downloads and images"),
        Privilege("Datastore.Allocate", "/storage", "deleting downloaded files"),
    ]


@dataclass(frozen=True)
class Access:
    version: str
    missing: list[Privilege]

    @property
    def suffices(self) -> bool:
        return all(privilege.only_for for privilege in self.missing)

    def __str__(self) -> str:
        lacks = f", but the login lacks {', '.join(map(str, self.missing))}"
        return f"Proxmox VE {self.version} answers{lacks * bool(self.missing)}"


async def access_of(session: Session) -> Access:
    """A privilege on a part of its path counts: people grant one storage, or one pool."""
    version = (await session.get("version"))["version"]
    granted = await session.get("access/permissions")

    def is_held(wanted: Privilege) -> bool:
        roots = [f"{wanted.path}/", *["/pool/"] * (wanted.path in _POOLED)]
        return any(
            wanted.name in names and (root.startswith(below) or below.startswith(root))
            for path, names in granted.items()
            for below in [f"{path.rstrip('/')}/"]
            for root in roots
        )

    return Access(version, [privilege for privilege in needed(version) if not is_held(privilege)])
