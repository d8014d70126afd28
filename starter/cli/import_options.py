"""The flags that say how a VM is imported, which an import and a plan's defaults share."""

import inspect
from collections.abc import Callable
from enum import StrEnum
from functools import wraps
from typing import Annotated, Any

import typer

from starter.cli import options as o
from wherry.resources.objects import Object

_CHECKS = "agent, source-addresses, address=IP, port=NUMBER or job=CRONJOB"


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


def with_import_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command these flags in place of its parameter `import_options`, which gets the
    fields that they set."""
    flags = inspect.signature(_fields).parameters

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        fields = _fields(**{name: arguments.pop(name) for name in flags})
        command(import_options=fields, **arguments)

    # Typer reads the flags from both.
    parameters = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for own in inspect.signature(command).parameters.values()
        for parameter in (flags.values() if own.name == "import_options" else [own])
    ]
    vars(with_flags)["__signature__"] = inspect.Signature(parameters)
    with_flags.__annotations__ = {one.name: one.annotation for one in parameters}
    return with_flags


def _repeatable(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{text} Repeatable.")


def _seconds(text: str) -> Any:
    return typer.Option(min=1, metavar="SECONDS", help=text)


def _choice(text: str) -> Any:
    return typer.Option(case_sensitive=False, help=text)


Networks = Annotated[
    list[str] | None, _repeatable("--network", "SOURCE=DESTINATION", "Map a network.")
]


def _fields(
    target_namespace: Annotated[
        str | None, typer.Option(help="The new VM's namespace, if not that of -n.")
    ] = None,
    label: Annotated[
        list[str] | None, _repeatable("--label", "KEY=VALUE", "A label for the new VM.")
    ] = None,
    network: Networks = None,
    storage_class: Annotated[str | None, typer.Option(help="For all disks.")] = None,
    datastore: Annotated[
        list[str] | None, _repeatable("--datastore", "NAME=CLASS", "A datastore's storage class.")
    ] = None,
    destination: Annotated[
        DestinationName | None, _choice("By default Harvester, where it is installed.")
    ] = None,
    transfer: Annotated[
        Transfer | None,
        _choice("Direct writes straight into the volumes. By default, the operator's choice."),
    ] = None,
    volume: Annotated[
        list[str] | None,
        _repeatable(
            "--volume",
            "FIELD=VALUE,...",
            "An entry of spec.volumes, as in disk=1,storageClass=fast.",
        ),
    ] = None,
    bandwidth_limit: Annotated[
        str | None, typer.Option(metavar="RATE", help="Bytes a second for each VM, such as 50M.")
    ] = None,
    reader: Annotated[Reader | None, _choice("How to read the disks of vSphere.")] = None,
    warm: Annotated[
        bool, typer.Option("--warm", help="Copy while the VM runs, and stop it only for the rest.")
    ] = False,
    pass_interval: Annotated[int | None, _seconds("With --warm, between two passes.")] = None,
    max_downtime: Annotated[
        int | None, _seconds("With --warm, the longest estimate to accept.")
    ] = None,
    full_comparison: Annotated[
        bool,
        typer.Option(
            "--full-comparison", help="With --warm, compare all bytes while the VM is off."
        ),
    ] = False,
    convert_guest: Annotated[
        bool,
        typer.Option("--convert-guest", help="Make the guest fit for KVM, and keep its addresses."),
    ] = False,
    luks_secret: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="With --convert-guest, a Secret of passphrases."),
    ] = None,
    check: Annotated[
        list[str] | None,
        _repeatable("--check", "WHAT", f"Roll back unless the guest shows it: {_CHECKS}."),
    ] = None,
    before_shutdown: Annotated[
        str | None,
        typer.Option(metavar="CRONJOB", help="Run a Job made from it before the shutdown."),
    ] = None,
    force_power_off: Annotated[
        bool, typer.Option("--force-power-off", help="Cut power instead of asking the guest.")
    ] = False,
    never_cut_power: Annotated[
        bool, typer.Option("--never-cut-power", help="Fail if a guest does not shut down in time.")
    ] = False,
    shutdown_timeout: Annotated[int | None, _seconds("The time a guest has to shut down.")] = None,
    source_off_timeout: Annotated[
        int | None, _seconds("Roll back a VM that is off for longer.")
    ] = None,
    allow_second_copy: Annotated[
        bool, typer.Option("--allow-second-copy", help="Import a VM that is already here.")
    ] = False,
    leave_halted: Annotated[
        bool, typer.Option("--leave-halted", help="Do not start the new VM.")
    ] = False,
    hold: Annotated[HoldPoint | None, _choice("Wait there for `wherry release`.")] = None,
) -> Object:
    fields = o.given(
        networkMapping=network_mapping(network),
        storageClass=storage_class,
        storageMapping=_storage_mapping(datastore),
        destination=destination and destination.value,
        targetNamespace=target_namespace,
        labels=_labels(label),
        hold=hold and hold.value,
        transfer=transfer and transfer.value,
        volumes=_volumes(volume),
        bandwidthLimit=bandwidth_limit,
        reader=reader and reader.value,
        forcePowerOff=force_power_off,
        onShutdownTimeout=never_cut_power and "Fail",
        gracefulShutdownTimeoutSeconds=shutdown_timeout,
        timeouts=o.given(sourceOffSeconds=source_off_timeout),
        allowSecondCopy=allow_second_copy,
        leaveHalted=leave_halted,
    )
    fields |= _warm(warm, pass_interval, max_downtime, full_comparison)
    return fields | _guest(convert_guest, luks_secret, check, before_shutdown)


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


def _storage_mapping(pairs: list[str] | None) -> list[dict[str, str]]:
    mapping = []
    for pair in pairs or []:
        datastore, _, storage_class = pair.rpartition("=")
        if not (datastore and storage_class):
            raise typer.BadParameter(f"write {pair!r} as NAME=CLASS", param_hint="--datastore")
        mapping.append({"sourceDatastore": datastore, "storageClass": storage_class})
    return mapping


def _labels(pairs: list[str] | None) -> dict[str, str]:
    found = {}
    for pair in pairs or []:
        key, equals, value = pair.partition("=")
        if not (key and equals):
            raise typer.BadParameter(f"write {pair!r} as KEY=VALUE", param_hint="--label")
        found[key] = value
    return found


def _volumes(volumes: list[str] | None) -> list[dict[str, int | str]]:
    entries = []
    for text in volumes or []:
        pairs = [pair.partition("=") for pair in text.split(",")]
        if not all(value for _, _, value in pairs):
            raise typer.BadParameter(f"write {text!r} as FIELD=VALUE,...", param_hint="--volume")
        entries.append(
            {name: int(v) if name == "disk" and v.isdecimal() else v for name, _, v in pairs}
        )
    return entries


def _warm(
    is_warm: bool, interval: int | None, downtime: int | None, full_comparison: bool
) -> dict[str, object]:
    fields = o.given(
        intervalSeconds=interval, maxDowntimeSeconds=downtime, fullComparison=full_comparison
    )
    if fields and not is_warm:
        raise typer.BadParameter(
            "--pass-interval, --max-downtime and --full-comparison need --warm"
        )
    return {"warm": fields} if is_warm else {}


def _guest(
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
                raise typer.BadParameter(f"{text!r} is not {_CHECKS}", param_hint="--check")
    fields = o.given(guestCheck=check, beforeShutdown=o.given(job=before_shutdown))
    return fields | ({"convertGuest": o.given(luksSecret=luks_secret)} if converts else {})
