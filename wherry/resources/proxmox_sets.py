"""kubemox's VirtualMachineSet."""

import json
import re
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, model_validator

from wherry.resources.conditions import Status, find_condition, holds_now
from wherry.resources.kind import MESSAGE_COLUMN, Column, Schema
from wherry.resources.models import Spec
from wherry.resources.objects import Object, dig, labels
from wherry.resources.proxmox import (
    ConnectedSpec,
    Disk,
    NodeName,
    PciDevice,
    Template,
    kubemox_kind,
)
from wherry.util.names import digest

SET_LABEL = "owner"

_FIXED_ADDRESS = re.compile(r"\bip6?=(?!dhcp|auto)|\b([0-9a-f]{2}:){5}[0-9a-f]{2}\b", re.IGNORECASE)


class MemberDisk(Disk):
    device: str = Field(pattern=r"^(scsi|virtio|sata|ide)[0-9]*$")
    """A bus without a number gets the disk's place in the list."""


class MemberTemplate(Template):
    disk: list[MemberDisk] | None = None  # type: ignore[assignment]

    def _devices(self) -> list[str]:
        return [
            disk.device if disk.device[-1].isdigit() else f"{disk.device}{place}"
            for place, disk in enumerate(self.disk or [])
        ]

    def for_member(self) -> Object:
        fields = self.as_written()
        for disk, device in zip(fields.get("disk", []), self._devices(), strict=True):
            disk["device"] = device
        return fields


class SetPciDevices(Spec):
    mode: Literal["shared", "dedicated"]
    """shared gives each member the whole list; dedicated gives member i item i."""
    devices: list[PciDevice]


class SetSpec(ConnectedSpec):
    replicas: NonNegativeInt
    node_name: NodeName
    template: MemberTemplate | None = None
    pci_devices: SetPciDevices | None = None
    """Replaces template.pciDevices."""
    additional_config: dict[str, str] = {}
    deletion_protection: bool = False
    """Leave a member's guest behind when the member or the set is deleted."""
    enable_auto_start: bool = True

    @model_validator(mode="after")
    def _no_shared_address(self) -> Self:
        fixed = [
            f"additionalConfig.{key}"
            for key, value in self.additional_config.items()
            if key.startswith(("ipconfig", "net")) and _FIXED_ADDRESS.search(value)
        ]
        if init := self.template and self.template.cloud_init_config:
            addresses = {init.ip_config.ip, init.ip_config.ipv6} - {None, "", "dhcp", "auto"}
            fixed += ["template.cloudInitConfig.ipConfig"] * bool(addresses)
        if fixed and self.replicas > 1:
            raise ValueError(f"{fixed[0]} would give every member the same address")
        return self


class SetStatus(Status):
    replicas: int | None = None
    ready_replicas: int | None = None
    updated_replicas: int | None = None
    selector: str | None = None
    observed_labels: str | None = None
    """A digest of the labels that were passed on to the members."""


_COLUMNS = (
    Column("Replicas", ".spec.replicas", "integer"),
    Column("Ready", ".status.readyReplicas", "integer"),
    Column("Up-to-date", ".status.updatedReplicas", "integer"),
    Column("Node", ".spec.nodeName"),
    MESSAGE_COLUMN,
)
PROXMOX_SET = kubemox_kind(
    "VirtualMachineSet",
    "virtualmachinesets",
    Schema(SetSpec, SetStatus, _COLUMNS, ("vmset",), scalable=True),
)


def labels_digest(obj: Object) -> str:
    return digest(json.dumps(labels(obj), sort_keys=True))


def is_member(machine: Object, of: Object) -> bool:
    """By the owner reference: anyone may use the label."""
    owners = machine["metadata"].get("ownerReferences") or []
    return any(owner["uid"] == of["metadata"]["uid"] for owner in owners)


def is_ready(member: Object) -> bool:
    """It matches its spec, and runs unless the spec lets it be off."""
    spec = member["spec"]
    starts = spec.get("enableAutoStart", True) and dig(
        spec, "template", "enableAutostart", default=True
    )
    runs = find_condition(member, "Available").get("status") == "True"
    return holds_now(member, "Ready") and (runs or not starts)
