"""Options that many commands share, spelt as kubectl spells them."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from wherry.kube.kubeconfig import context_names


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


class Transfer(StrEnum):
    IMAGE = "Image"
    DIRECT = "Direct"


class Reader(StrEnum):
    EXPORT_LEASE = "ExportLease"
    NFC = "NFC"
    NBD = "NBD"


class DestinationName(StrEnum):
    HARVESTER = "Harvester"
    KUBEVIRT = "KubeVirt"


class HoldPoint(StrEnum):
    BEFORE_START = "BeforeStart"
    BEFORE_FINISH = "BeforeFinish"


def _contexts(incomplete: str) -> list[str]:
    return [name for name in context_names() if name.startswith(incomplete)]


Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", help="By default, that of the context.")
]
AllNamespaces = Annotated[bool, typer.Option("--all-namespaces", "-A", help="In every namespace.")]
Context = Annotated[
    str | None, typer.Option("--context", help="A kubeconfig context.", autocompletion=_contexts)
]
Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Check, print the plan and stop.")]
Detach = Annotated[bool, typer.Option("--detach", "-d", help="Start it, and do not follow it.")]
Networks = Annotated[
    list[str] | None,
    typer.Option("--network", metavar="SOURCE=DESTINATION", help="Map a network. Repeatable."),
]
StorageClass = Annotated[str | None, typer.Option(help="For all disks.")]
Datastores = Annotated[
    list[str] | None,
    typer.Option(
        "--datastore", metavar="NAME=CLASS", help="A datastore's storage class. Repeatable."
    ),
]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="KEY=VALUE", help="A label for the new VM. Repeatable."),
]
Destination = Annotated[
    DestinationName | None,
    typer.Option(
        "--destination", case_sensitive=False, help="By default Harvester, where it is installed."
    ),
]
TargetNamespace = Annotated[
    str | None,
    typer.Option("--target-namespace", help="The new VM's namespace, if not that of -n."),
]
Hold = Annotated[
    HoldPoint | None,
    typer.Option("--hold", case_sensitive=False, help="Wait there for `wherry release`."),
]
TransferOption = Annotated[
    Transfer | None,
    typer.Option(
        "--transfer",
        case_sensitive=False,
        help="Direct writes disks straight into their volumes. By default, the operator's choice.",
    ),
]
Volumes = Annotated[
    list[str] | None,
    typer.Option(
        "--volume",
        metavar="FIELD=VALUE,...",
        help="An entry of spec.volumes, as in disk=1,storageClass=fast. Repeatable.",
    ),
]
BandwidthLimit = Annotated[
    str | None, typer.Option(metavar="RATE", help="Bytes a second for each VM, such as 50M.")
]
ReaderOption = Annotated[
    Reader | None,
    typer.Option("--reader", case_sensitive=False, help="How to read the disks of vSphere."),
]
Warm = Annotated[
    bool, typer.Option("--warm", help="Copy while the VM runs, and stop it only for the rest.")
]
PassInterval = Annotated[
    int | None, typer.Option(min=1, metavar="SECONDS", help="With --warm, between two passes.")
]
MaxDowntime = Annotated[
    int | None,
    typer.Option(min=1, metavar="SECONDS", help="With --warm, the longest estimate to accept."),
]
FullComparison = Annotated[
    bool,
    typer.Option("--full-comparison", help="With --warm, compare all bytes while the VM is off."),
]
ConvertGuest = Annotated[
    bool,
    typer.Option("--convert-guest", help="Make the guest fit for KVM, and keep its addresses."),
]
LuksSecret = Annotated[
    str | None, typer.Option(metavar="NAME", help="With --convert-guest, a Secret of passphrases.")
]
GuestChecks = Annotated[
    list[str] | None,
    typer.Option(
        "--check",
        metavar="WHAT",
        help="Roll back unless the guest shows it: agent, source-addresses, address=IP, "
        "port=NUMBER or job=CRONJOB. Repeatable.",
    ),
]
BeforeShutdown = Annotated[
    str | None, typer.Option(metavar="CRONJOB", help="Run a Job made from it before the shutdown.")
]
NeverCutPower = Annotated[
    bool,
    typer.Option("--never-cut-power", help="Fail if a guest does not shut down in time."),
]
ShutdownTimeout = Annotated[
    int | None, typer.Option(min=1, metavar="SECONDS", help="The time a guest has to shut down.")
]
SourceOffTimeout = Annotated[
    int | None,
    typer.Option(min=1, metavar="SECONDS", help="Roll back a VM that is off for longer."),
]
RequireApproval = Annotated[
    bool, typer.Option("--require-approval", help="Shut nothing down before `wherry approve`.")
]
NotBefore = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="Shut nothing down before 2027-01-09T22:00Z, say."),
]
NotAfter = Annotated[str | None, typer.Option(metavar="TIME", help="Shut nothing down after this.")]


def network_mapping(pairs: list[str] | None) -> list[dict[str, str]]:
    mapping = []
    for pair in pairs or []:
        # An OVF's adapter may name no network, so the source may be empty.
        source, equals, destination = pair.rpartition("=")
        if not (equals and destination):
            raise typer.BadParameter(
                f"write {pair!r} as SOURCE=DESTINATION", param_hint="--network"
            )
        mapping.append({"sourceNetwork": source, "destinationNetwork": destination})
    return mapping


def storage_mapping(pairs: list[str] | None) -> list[dict[str, str]]:
    mapping = []
    for pair in pairs or []:
        datastore, _, storage_class = pair.rpartition("=")
        if not (datastore and storage_class):
            raise typer.BadParameter(f"write {pair!r} as NAME=CLASS", param_hint="--datastore")
        mapping.append({"sourceDatastore": datastore, "storageClass": storage_class})
    return mapping


def labels(pairs: list[str] | None) -> dict[str, str]:
    found = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise typer.BadParameter(f"write {pair!r} as KEY=VALUE", param_hint="--label")
        found[key] = value
    return found


def transfer(
    chosen: Transfer | None, volumes: list[str] | None, bandwidth_limit: str | None
) -> dict[str, object]:
    entries = []
    for text in volumes or []:
        pairs = [pair.partition("=") for pair in text.split(",")]
        if not all(value for _, _, value in pairs):
            raise typer.BadParameter(f"write {text!r} as FIELD=VALUE,...", param_hint="--volume")
        entries.append(
            {name: int(v) if name == "disk" and v.isdecimal() else v for name, _, v in pairs}
        )
    return given(transfer=chosen and chosen.value, volumes=entries, bandwidthLimit=bandwidth_limit)


def warm(
    is_warm: bool, interval: int | None, downtime: int | None, full_comparison: bool
) -> dict[str, object]:
    fields = given(
        intervalSeconds=interval, maxDowntimeSeconds=downtime, fullComparison=full_comparison
    )
    if fields and not is_warm:
        raise typer.BadParameter(
            "--pass-interval, --max-downtime and --full-comparison need --warm"
        )
    return {"warm": fields} if is_warm else {}


def guest(
    converts: bool, luks_secret: str | None, checks: list[str] | None, before_shutdown: str | None
) -> dict[str, object]:
    if luks_secret and not converts:
        raise typer.BadParameter("--luks-secret needs --convert-guest")
    check: dict[str, Any] = {}
    for text in checks or []:
        match text.split("=", 1):
            case ["agent"]:
                check["agent"] = True
            case ["source-addresses"]:
                check["sourceAddresses"] = True
            case ["address", address]:
                check.setdefault("addresses", []).append(address)
            case ["port", port] if port.isdecimal():
                check.setdefault("tcpPorts", []).append(int(port))
            case ["job", name]:
                check["job"] = name
            case _:
                known = "agent, source-addresses, address=IP, port=NUMBER or job=CRONJOB"
                raise typer.BadParameter(f"{text!r} is not {known}", param_hint="--check")
    fields = given(guestCheck=check, beforeShutdown=given(job=before_shutdown))
    return fields | ({"convertGuest": given(luksSecret=luks_secret)} if converts else {})


def gate(approval: bool, not_before: str | None, not_after: str | None) -> dict[str, object]:
    from datetime import datetime

    fields: dict[str, object] = {"requireApproval": True} if approval else {}
    for name, text in (("notBefore", not_before), ("notAfter", not_after)):
        if text is None:
            continue
        try:
            time = datetime.fromisoformat(text)
        except ValueError:
            time = None
        if time is None or time.tzinfo is None:
            raise typer.BadParameter(
                f"write {text!r} with its zone, as 2027-01-09T22:00Z or 2027-01-09T23:00+01:00"
            )
        fields[name] = time.isoformat()
    return fields


def shutdown(never_cut_power: bool, seconds: int | None, downtime: int | None) -> dict[str, object]:
    return given(
        onShutdownTimeout=never_cut_power and "Fail",
        gracefulShutdownTimeoutSeconds=seconds,
        timeouts=given(sourceOffSeconds=downtime),
    )


def given(**fields: object) -> dict[str, object]:
    """Without the options that were left out."""
    return {name: value for name, value in fields.items() if value}
