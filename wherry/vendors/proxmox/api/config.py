"""What must change in a guest's config to make it as specified. No I/O."""

import re
from dataclasses import dataclass, field
from urllib.parse import quote

from wherry.errors import Permanent
from wherry.machines.marker import read_notes, with_notes
from wherry.resources.objects import Object
from wherry.resources.proxmox import DISK_DEVICE, CloudInit, GuestSpec, RawKey, Scratch
from wherry.util.names import digest
from wherry.util.units import GIB, KIB, MIB, TIB, human_size
from wherry.vendors.proxmox.api.guests import split_tags

_NIC = re.compile(r"net\d+")
_VOLUME = re.compile(r"(scsi|virtio|sata|ide|efidisk|tpmstate)\d+")
_NEW_VOLUME = re.compile(r"[^:,]+:(\d+(?:\.\d+)?)(,.*)?")
_MAC = re.compile(r"([0-9A-Fa-f]{2}:){5}[0-9A-Fa-f]{2}")
_REMOVABLE = re.compile(r"(scsi|virtio|sata|ide|hostpci|net|ipconfig)\d+")
_CLOUD_INIT = {"ciuser", "cipassword", "cicustom", "searchdomain", "nameserver", "sshkeys"}
_UNSET_MEANS = {"cores": "1", "sockets": "1", "ciupgrade": "1"}
# Proxmox applies these to a running guest, unless its hotplug setting says otherwise.
_LIVE = re.compile(r"name|description|tags|onboot|protection|startup|(net|scsi|virtio)\d+")
_VERSIONED = {"q35": "pc-q35-", "pc": "pc-i440fx-"}
CREATE_ONLY = ("pool", "storage", "bwlimit")
_UNITS = {"": 1, "K": KIB, "M": MIB, "G": GIB, "T": TIB}


@dataclass
class ConfigDiff:
    write: dict[str, str] = field(default_factory=dict, repr=False)
    delete: list[str] = field(default_factory=list)
    grow: dict[str, str] = field(default_factory=dict)
    """Absolute sizes, so that repeating one does nothing."""

    def __bool__(self) -> bool:
        return bool(self.write or self.delete or self.grow)

    @property
    def keys(self) -> list[str]:
        return sorted({*self.write, *self.delete, *self.grow})

    @property
    def reboots(self) -> bool:
        return any(not (_LIVE.fullmatch(key) or _is_cloud_init(key)) for key in self.keys)

    @property
    def renews_cloud_init(self) -> bool:
        return any(map(_is_cloud_init, self.keys))

    def __str__(self) -> str:
        verbs = {"set": self.write, "remove": self.delete, "grow": self.grow}
        return "; ".join(f"{verb} {', '.join(sorted(ks))}" for verb, ks in verbs.items() if ks)


def _is_cloud_init(key: str) -> bool:
    return key in _CLOUD_INIT or key.startswith(("ipconfig", "ci"))


def wanted_config(spec: GuestSpec, password: str | None) -> dict[str, str]:
    """The keys that the spec speaks of, as they would be written to a new guest."""
    hardware = spec.hardware
    sizing = {"cores": hardware.cores, "sockets": hardware.socket, "memory": hardware.memory}
    keys = {"name": spec.name} | {key: str(value) for key, value in sizing.items() if value}
    for raw in (hardware.disk, hardware.network):
        if isinstance(raw, RawKey):
            keys[raw.name] = raw.value
    if isinstance(hardware.disk, list):
        keys |= {disk.device: f"{disk.storage}:{disk.size}" for disk in hardware.disk}
    if isinstance(hardware.network, list):
        keys |= {f"net{i}": f"{n.model},bridge={n.bridge}" for i, n in enumerate(hardware.network)}
    for index, pci in enumerate(hardware.pci_devices):
        device = ("mapping=" if pci.type == "mapped" else "") + pci.device_id
        keys[f"hostpci{index}"] = device + ",pcie=1" * pci.pcie + ",x-vga=1" * pci.primary_gpu
    if isinstance(hardware, Scratch) and hardware.os_image:
        keys[hardware.os_image.name] = f"{hardware.os_image.value},media=cdrom"
    if hardware.cloud_init_config:
        keys |= _cloud_init(hardware.cloud_init_config, password)
    keys |= {key: text for key, text in spec.additional_config.items() if key not in CREATE_ONLY}
    if image := keys.pop("cdrom", None):
        keys["ide2"] = image if "media=cdrom" in image else f"{image},media=cdrom"
    return keys


def _cloud_init(init: CloudInit, password: str | None) -> dict[str, str]:
    net, files = init.ip_config, init.custom
    ip = f"{net.ip}/{net.cidr.lstrip('/')}" if net.ip and net.cidr and "/" not in net.ip else net.ip
    addresses = {"ip": ip, "gw": net.gateway, "ip6": net.ipv6, "gw6": net.gateway_ipv6}
    snippets = {
        "user": files.user_data,
        "meta": files.meta_data,
        "network": files.network_data,
        "vendor": files.vendor_data,
    }
    keys = {
        "ciuser": init.user,
        "cipassword": password,
        "ciupgrade": str(int(init.upgrade_packages)),
        "searchdomain": init.dns_domain,
        "nameserver": " ".join(init.dns_servers),
        # Encoded here, and once more with the body.
        "sshkeys": quote("\n".join(key.strip() for key in init.ssh_keys), safe=""),
        "ipconfig0": ",".join(f"{name}={value}" for name, value in addresses.items() if value),
        "cicustom": ",".join(
            f"{name}={file if ':' in file else f'local:snippets/{file}'}"
            for name, file in snippets.items()
            if file
        ),
    }
    return {key: value for key, value in keys.items() if value}


def diff_config(
    spec: GuestSpec,
    config: Object,
    *,
    owner: str,
    tag: str,
    password: str | None,
    extra_notes: dict[str, str] | None = None,
) -> ConfigDiff:
    """`config` is empty for a guest that does not exist yet. Raises if a disk cannot be had."""
    have = {key: str(value) for key, value in config.items()}
    wanted, changes = wanted_config(spec, password), ConfigDiff()
    notes = read_notes(have.get("description"))
    listed = set(notes.get("keys", "").split())
    text = wanted.pop("description", have.get("description"))
    add_tags(changes, have, f"{wanted.pop('tags', '')};{tag}")
    # Proxmox masks the password. Sixteen bits notice a change, and are too few to crack it by.
    secret = wanted.get("cipassword")
    check = digest(owner, secret, length=4) if secret else ""

    for key, value in wanted.items():
        old = have.get(key, _UNSET_MEANS.get(key))
        if old is None and key in listed and _is_disk(key, value):
            remedy = "attach it again, or take it off the spec"
            raise Permanent("DiskMissing", f"someone has detached disk {key}; {remedy}")
        if old is None:
            changes.write[key] = value
        elif key == "cipassword":
            changes.write |= {key: value} if notes.get("login") != check else {}
        elif _VOLUME.fullmatch(key):
            _plan_volume(changes, key, old, value)
        elif _NIC.fullmatch(key):
            changes.write |= {key: nic} if (nic := _merged_nic(old, value)) else {}
        elif _options(old) != _options(stored := _as_stored(key, old, value)):
            changes.write[key] = stored
    if inherits_protection(have):
        changes.write.setdefault("protection", wanted.get("protection", "0"))
    if spec.hardware.cloud_init_config:
        changes.write |= _cloud_init_drive(have | wanted)

    # Only what an earlier spec listed is taken away, so a template's own devices stay.
    kept = {key for key in listed if _is_left_alone(spec, key, have)}
    changes.delete = sorted((listed - kept - wanted.keys()) & have.keys())
    ours = kept | {key for key in wanted if _REMOVABLE.fullmatch(key) or key in _CLOUD_INIT}
    new_notes = {"owner": owner, "keys": " ".join(sorted(ours)), "login": check}
    description = with_notes(text, **new_notes, **extra_notes or {})
    if description != have.get("description", "").strip():
        changes.write["description"] = description
    return changes


def add_tags(changes: ConfigDiff, have: dict[str, str], wanted: str) -> None:
    tags = split_tags(have.get("tags", ""))
    if missing := split_tags(wanted) - tags:
        changes.write["tags"] = ";".join(sorted(tags | missing))


def _as_stored(key: str, old: str, new: str) -> str:
    """`new`, with what Proxmox has made of an earlier request for the same."""
    if (key, new) == ("vmgenid", "1") and old != "0":
        return old
    if key == "machine":
        family, pinned = _options(new).get("", ""), _options(old).get("", "")
        if family in _VERSIONED and pinned.startswith(_VERSIONED[family]):
            return re.sub(rf"\b{family}\b", pinned, new, count=1)
    return new


def notes_for_clone(template: Object, owner: str, **notes: str) -> str:
    inherited = "protection" if is_protected(template) else ""
    return with_notes(template.get("description"), owner=owner, inherited=inherited, **notes)


def is_protected(config: Object) -> bool:
    return str(config.get("protection", 0)) == "1"


def inherits_protection(config: Object) -> bool:
    """It was meant for the template. The note goes with the clone's first configuration."""
    return read_notes(config.get("description")).get("inherited") == "protection"


def drifted_devices(spec: GuestSpec, config: Object) -> list[str]:
    """The NICs and disks that are not as specified."""
    try:
        changes = diff_config(spec, config, owner="", tag="", password=None)
    except Permanent as refusal:
        return [refusal.message]
    return [key for key in changes.keys if _NIC.fullmatch(key) or _is_disk(key, config.get(key))]


def first_storage(config: Object) -> str | None:
    disks = (str(value) for key, value in sorted(config.items()) if _is_disk(key, str(value)))
    return next((disk.partition(":")[0] for disk in disks), None)


def needs_reboot(spec: GuestSpec, pending: list[Object]) -> bool:
    """Whether a change of ours is pending. An administrator's own is theirs to apply."""
    wanted = wanted_config(spec, None)
    return any(
        ("pending" in row and row["key"] in wanted)
        or (row.get("delete") and _REMOVABLE.fullmatch(row["key"]))
        for row in pending
    )


def _is_left_alone(spec: GuestSpec, key: str, have: dict[str, str]) -> bool:
    if _NIC.fullmatch(key):
        return spec.hardware.network is None
    if not re.fullmatch(DISK_DEVICE, key):
        return False
    order = re.findall(r"[a-z]+\d+", have.get("boot", "") + " " + have.get("bootdisk", ""))
    disks = [device for device in (*order, *sorted(have)) if _is_disk(device, have.get(device))]
    return _is_disk(key, have.get(key)) and (spec.hardware.disk is None or key == disks[0])


def _is_disk(key: str, value: str | None) -> bool:
    return bool(value and re.fullmatch(DISK_DEVICE, key) and "media=cdrom" not in value)


def _plan_volume(changes: ConfigDiff, key: str, old: str, new: str) -> None:
    """Writing over a disk would put an empty one in its place, so that is never done."""
    request = _NEW_VOLUME.fullmatch(new)
    if "media=cdrom" in old:
        if request:
            raise Permanent("InvalidSpec", f"{key} is a CD-ROM drive; give the disk another device")
        if "cloudinit" not in new and old.split(",")[0] != new.split(",")[0]:
            changes.write[key] = new
        return
    if request and (now := size_of(old)) and _is_disk(key, old) and "import-from" not in new:
        plan_growth(changes, key, now, request[1])


def size_of(volume: str) -> float | None:
    """In bytes."""
    size = re.search(r"\bsize=([\d.]+)([KMGT]?)", volume)
    return float(size[1]) * _UNITS[size[2]] if size else None


def plan_growth(changes: ConfigDiff, key: str, now: float, gib: str) -> None:
    asked = float(gib) * GIB
    if asked < now:
        message = f"disk {key} has {human_size(now)} and cannot shrink to {human_size(asked)}"
        raise Permanent("ShrinkRefused", message)
    if asked > now:
        changes.grow[key] = f"{gib}G"


def _options(value: str) -> dict[str, str]:
    """A property string, whose one unnamed option may also be spelt out."""
    pairs = (part.strip().rpartition("=") for part in value.split(","))
    unnamed = ("type", "cputype", "enabled", "host", "current")
    return {"" if name in unnamed else name: text for name, _, text in pairs}


def _nic(value: str) -> dict[str, str]:
    options: dict[str, str] = {}
    for name, _, text in (part.partition("=") for part in value.split(",")):
        if name != "macaddr" and (not text or _MAC.fullmatch(text)):
            options |= {"model": name} | ({"macaddr": text.upper()} if text else {})
        else:
            options[name] = text.upper() if name == "macaddr" else text
    return options


def _merged_nic(old: str, new: str) -> str | None:
    """A write replaces the whole value, so carry over the MAC, the VLAN tag and the rest."""
    merged = _nic(old) | _nic(new)
    if merged == _nic(old):
        return None
    model, mac = merged.pop("model"), merged.pop("macaddr", None)
    return ",".join([f"{model}={mac}" if mac else model, *map("=".join, merged.items())])


def _cloud_init_drive(keys: dict[str, str]) -> dict[str, str]:
    if any("cloudinit" in value for key, value in keys.items() if _VOLUME.fullmatch(key)):
        return {}
    slot = next((key for key in ("ide2", "ide0", "ide3", "ide1") if key not in keys), None)
    if not (slot and (storage := first_storage(keys))):
        raise Permanent("InvalidSpec", "cloudInitConfig needs a disk, and a free IDE slot")
    return {slot: f"{storage}:cloudinit"}
