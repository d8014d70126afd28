"""The waves that a spreadsheet's list of VMs describes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from wherry.errors import Permanent
from wherry.plans.selection import is_cluster_agent
from wherry.plans.tables import Row, key, read_table
from wherry.resources.objects import Object
from wherry.util.names import DNS_LABEL, dns_label

# RVTools writes the vInfo... forms when it is told to use database column names.
_HEADINGS = {
    "name": ("vm", "vmname", "name", "virtualmachine", "virtualmachinename", "vinfovmname"),
    "wave": ("wave", "migrationwave"),
    "folder": ("folder", "vinfofolder"),
    "targetName": ("targetname",),
    "storageClass": ("storageclass",),
    "template": ("template", "vinfotemplate"),
    "placeholder": ("srmplaceholder", "vinfosrmplaceholder"),
    "datacenter": ("datacenter", "vinfodatacenter"),
    "vcenter": ("visdkserver", "vinfovisdkserver"),
    "power": ("powerstate", "vinfopowerstate"),
}
_TRUE = {"true", "yes", "y", "x", "1", "wahr", "vrai", "verdadero", "vero", "waar"}
_FALSE = {"false", "no", "n", "", "0", "falsch", "faux", "falso", "onwaar"}
_NUMBERED = re.compile(r"(?:wave)?[\s_-]*(\d{1,9})(?:[.,]0{1,2})?", re.IGNORECASE)
_UNDECIDED = re.compile(r"n/?a|nan|none|null|tbd|[-?]+|#[A-Z/0]+[!?]?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_ONLY_WAVE = "all"


@dataclass(frozen=True)
class Choices:
    """Answers to what a sheet may leave open."""

    name_column: str | None = None
    wave_column: str | None = None
    datacenter: str | None = None
    waves: Sequence[str] = ()
    vcenter: str | None = None
    encoding: str | None = None


@dataclass
class Sheet:
    waves: list[Object] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left out or assumed."""


@dataclass(frozen=True)
class _Line:
    number: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def mistake(self, message: str) -> Permanent:
        return _mistake(f"line {self.number}: {message}")

    def is_set(self, column: str) -> bool:
        if (word := self[column].casefold()) not in _TRUE | _FALSE:
            raise self.mistake(f"{column} is {self[column]!r}; write true or false")
        return word in _TRUE


def read_sheet(data: bytes, choices: Choices) -> Sheet:
    sheet = Sheet()
    lines = _importable(_lines(data, choices), choices, sheet)
    waves: defaultdict[str, list[Object]] = defaultdict(list)
    wanted = [wave_name(name) for name in choices.waves]
    seen: dict[tuple[str, str | None], _Line] = {}
    order = []
    for line in lines:
        wave = wave_name(line["wave"]) if "wave" in line.cells else _ONLY_WAVE
        if wanted and wave not in wanted:
            continue
        if not wave:
            raise line.mistake(
                f"{line['name']} has no wave; give it one, or pick waves with --wave"
            )
        vm = _vm(line)
        if (first := seen.setdefault((vm["name"], vm.get("folder")), line)) is not line:
            raise line.mistake(f"{vm['name']} is on line {first.number} too; keep one of the two")
        waves[wave].append(vm)
        order.append(wave)
    if missing := [name for name in wanted if name not in waves]:
        raise _mistake(f"no VM is in wave {missing[0]}; check --wave")
    if left_out := len(lines) - len(order):
        sheet.notes.append(f"left out {left_out} VMs that are in none of the chosen waves")
    names = list(dict.fromkeys(wanted)) or _in_order(order, sheet)
    sheet.waves = [{"name": name, "vms": waves[name]} for name in names]
    return sheet


def wave_name(text: str) -> str:
    if _UNDECIDED.fullmatch(text):
        return ""
    if numbered := _NUMBERED.fullmatch(text):
        return f"wave-{int(numbered[1])}"
    return text and dns_label(re.sub(r"[\s_]+", "-", text.casefold()))


def _lines(data: bytes, choices: Choices) -> list[_Line]:
    chosen = {"name": choices.name_column, "wave": choices.wave_column}
    headings = _HEADINGS | {column: (key(name),) for column, name in chosen.items() if name}
    known = {key for keys in headings.values() for key in keys}
    if not (table := read_table(data, headings["name"], known, choices.encoding)):
        wanted = choices.name_column or "VM, VM Name or Name"
        raise _mistake(f"no column is headed {wanted}; add a header, or use --name-column")
    header, *rows = table
    places = {column: _place(header, column, keys) for column, keys in headings.items()}
    if choices.wave_column and places["wave"] is None:
        raise _mistake(f"no column is headed {choices.wave_column}; check --wave-column")
    found = {column: place for column, place in places.items() if place is not None}
    return [
        _Line(row.line, {name: "".join(row.cells[at : at + 1]) for name, at in found.items()})
        for row in rows
    ]


def _place(header: Row, column: str, keys: Sequence[str]) -> int | None:
    places = [place for place, cell in enumerate(header.cells) if key(cell) in keys]
    if len(places) > 1:
        rivals = " and ".join(repr(header.cells[place]) for place in places)
        distinct = len({key(header.cells[place]) for place in places}) == len(places)
        remedy = f"use --{column}-column" if distinct and column in ("name", "wave") else "drop one"
        raise _mistake(
            f"line {header.line}: the columns {rivals} could each be the {column}; {remedy}"
        )
    return places[0] if places else None


def _importable(lines: list[_Line], choices: Choices, sheet: Sheet) -> list[_Line]:
    if nameless := [str(line.number) for line in lines if not line["name"]]:
        sheet.notes.append(f"left out rows without a name, on line {', '.join(nameless[:10])}")
    named = [line for line in lines if line["name"]]
    if named and _TOTAL.fullmatch(named[-1]["name"]):
        sheet.notes.append(f"left out line {named.pop().number}, which looks like a total")
    vms = [line for line in named if not (line.is_set("template") or line.is_set("placeholder"))]
    if len(vms) < len(named):
        sheet.notes.append(f"left out {len(named) - len(vms)} templates or SRM placeholders")
    if agents := sum(is_cluster_agent(line["name"]) for line in vms):
        sheet.notes.append(f"left out {agents} vCLS VMs, which are vSphere's own cluster agents")
        vms = [line for line in vms if not is_cluster_agent(line["name"])]
    if not vms:
        raise _mistake("the sheet lists no VM")
    return _in_one(_in_one(vms, "vcenter", choices.vcenter), "datacenter", choices.datacenter)


def _in_one(vms: list[_Line], column: str, chosen: str | None) -> list[_Line]:
    places = sorted({line[column].casefold() for line in vms} - {""})
    if not chosen and len(places) > 1:
        message = f"a source has one {column}, and the sheet has {', '.join(places)}"
        raise _mistake(f"{message}; pick one with --{column}")
    if chosen and chosen.casefold() not in places:
        raise _mistake(f"the sheet lists no VM in {column} {chosen}")
    return [line for line in vms if not chosen or line[column].casefold() == chosen.casefold()]


def _vm(line: _Line) -> Object:
    name, target = line["name"], line["targetName"]
    if re.fullmatch(r"\d[.,]\d+E\+\d+|#[A-Z/0]+[!?]|#N/A", name):
        raise line.mistake(f"the spreadsheet has turned a name into {name}; format it as text")
    if "\n" in name:
        raise line.mistake(f"the name {name!r} has several lines; give each VM a row")
    if target and not re.fullmatch(DNS_LABEL, target):
        raise line.mistake(f"target name {target!r} may hold only a-z, 0-9 and inner hyphens")
    fields = {"folder": _folder(line), "targetName": target, "storageClass": line["storageClass"]}
    return {"name": name} | {field: value for field, value in fields.items() if value}


def _folder(line: _Line) -> str:
    folder, root = line["folder"], f"/{line['datacenter']}/"
    if line["datacenter"] and f"{folder}/".startswith(root):
        return folder[len(root) :] or "/"
    # Other RVTools exports give only a part of the path. The plan finds such a VM by its name.
    return "" if "power" in line.cells else folder


def _in_order(waves: list[str], sheet: Sheet) -> list[str]:
    names = list(dict.fromkeys(waves))
    if all(_NUMBERED.fullmatch(name) for name in names):
        return sorted(names, key=lambda name: int(name.rpartition("-")[2]))
    options = " ".join(f"--wave {name}" for name in names)
    if any(_NUMBERED.fullmatch(name) for name in names):
        raise _mistake(f"only some waves have numbers; fix them, or give the order as {options}")
    if len(list(groupby(waves))) > len(names):
        raise _mistake(
            f"the waves' rows are mixed, so their order is unclear; give it as {options}"
        )
    if len(names) > 1:
        sheet.notes.append(f"the waves run in the sheet's order: {', '.join(names)}")
    return names


def _mistake(message: str) -> Permanent:
    return Permanent("BadTable", message)
