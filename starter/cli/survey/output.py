"""A survey as a table, a sheet or a document."""

from collections.abc import Iterable

from starter.cli.actions.display import note, print_document, print_table
from starter.cli.survey.rows import Row
from starter.cli.survey.summary import summarise
from wherry.plans.columns import SurveyColumn as Column
from wherry.plans.spreadsheet import some_of
from wherry.plans.tables import reads_back, write_table
from wherry.resources.findings import Finding
from wherry.util.units import MIB, human_size

_DOCUMENTS = ("json", "yaml")
_WIDE_ONLY = ("FIRMWARE", "HOST", "NETWORKS", "DATASTORES", "NEW VM", "WARM BLOCKERS")
_WORDS = {True: "yes", False: "no", None: "unknown"}
_FIRMWARE = {"bios": "BIOS", "efi": "UEFI", None: None}


def print_vms(rows: list[Row], output: str) -> None:
    if output in _DOCUMENTS:
        print_document([row.wire() for row in rows], output)
    elif output == "csv":
        lines = ([cells.get(column, "") for column in Column] for cells in map(_in_sheet, rows))
        print(write_table([list(Column), *lines]), end="")
        if odd := [row.vm.name for row in rows if not reads_back(row.vm.name)]:
            remedy = "rename them, or correct them in the plan"
            note(f"Note: `plan from-csv` would read these names changed: {some_of(odd)}; {remedy}")
    elif not rows:
        note("No VMs found.")
    else:
        table = list(map(_in_table, rows))
        shown = [heading for heading in table[0] if output == "wide" or heading not in _WIDE_ONLY]
        print_table([shown, *([cells[heading] for heading in shown] for cells in table)])


def print_summary(rows: list[Row], output: str) -> None:
    total = summarise(rows)
    if output in _DOCUMENTS:
        return print_document(total, output)
    moved = f"{'at least ' * bool(total['movedUnknown'])}{total['moved']}"
    used = f"{'at most ' * bool(total['usedUnknown'])}{human_size(total['used'])}"
    print(
        f"VMs: {total['vms']} ({total['running']} on, {total['blocked']} blocked, "
        f"{total['canGoWarm']} able to go warm, {moved} moved)\n"
        f"CPUs: {total['cpus']}\n"
        f"Memory: {human_size(total['memoryMib'] * MIB)}\n"
        f"Disks: {human_size(total['capacity'])} provisioned, {used} used"
    )
    for heading, field, sizes in (
        ("NETWORK", "networks", {}),
        ("DATASTORE", "datastores", {"PROVISIONED": "capacity", "USED": "used"}),
        ("GUEST OS", "guestSystems", {}),
        ("BLOCKER", "blockers", {}),
    ):
        if lines := [
            (one["name"], one["vms"], *(human_size(one[size]) for size in sizes.values()))
            for one in total[field]
        ]:
            print()
            print_table([(heading, "VMS", *sizes), *lines])
    return None


def _in_table(row: Row) -> dict[str, object]:
    vm = row.vm
    return {
        "NAME": vm.name,
        "FOLDER": vm.folder or "/",
        "POWER": "on" if vm.running else "off",
        "CPUS": vm.cpus,
        "MEMORY": vm.memory_mib and human_size(vm.memory_mib * MIB),
        "DISKS": vm.capacity and human_size(vm.capacity),
        "USED": row.used and human_size(row.used),
        "OS": vm.guest_os and vm.guest_os.removeprefix("Microsoft ").removesuffix(" (64-bit)"),
        "FIRMWARE": _FIRMWARE[vm.firmware],
        "HOST": vm.host,
        "NETWORKS": ", ".join(vm.networks),
        "DATASTORES": ", ".join(row.datastores),
        "WARM": _WORDS[row.can_go_warm],
        "MOVED": _WORDS[row.moved],
        "NEW VM": row.moved_to,
        "BLOCKERS": _messages(row.blockers),
        "WARM BLOCKERS": _messages(vm.warm_findings or []),
    }


def _in_sheet(row: Row) -> dict[Column, str | int | None]:
    vm = row.vm
    return {
        Column.NAME: vm.name,
        Column.FOLDER: vm.folder or "/",
        Column.POWER: "on" if vm.running else "off",
        Column.GUEST_OS: vm.guest_os,
        Column.FIRMWARE: _FIRMWARE[vm.firmware],
        Column.CPUS: vm.cpus,
        Column.MEMORY: vm.memory_mib,
        Column.PROVISIONED: vm.capacity and -(-vm.capacity // MIB),
        Column.USED: row.used and -(-row.used // MIB),
        Column.HOST: vm.host,
        Column.NETWORKS: ", ".join(vm.networks),
        Column.DATASTORES: ", ".join(row.datastores),
        Column.TEMPLATE: _WORDS[any(one.reason == "Template" for one in vm.findings)],
        Column.WARM: _WORDS[row.can_go_warm],
        Column.MOVED: _WORDS[row.moved],
        Column.NEW_VM: row.moved_to,
        Column.BLOCKERS: _messages(row.blockers),
        Column.WARM_BLOCKERS: _messages(vm.warm_findings or []),
    }


def _messages(findings: Iterable[Finding]) -> str:
    return "; ".join(finding.message for finding in findings)
