"""The waves that a spreadsheet's list of VMs describes."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from wherry.errors import Permanent
from wherry.plans.columns import HEADINGS, unexpected
from wherry.plans.selection import is_cluster_agent
from wherry.plans.sheet_labels import label_places, label_value
from wherry.plans.tables import Row, key, read_table
from wherry.resources.objects import Object
from wherry.util.names import DNS_LABEL, did_you_mean, dns_label

_TRUE = {"true", "yes", "y", "x", "1", "wahr", "vrai", "verdadero", "vero", "waar"}
_FALSE = {"false", "no", "n", "", "0", "falsch", "faux", "falso", "onwaar"}
_NUMBERED = re.compile(r"(?:wave)?[\s_-]*(\d{1,9})(?:[.,]0{1,2})?", re.IGNORECASE)
_UNDECIDED = re.compile(r"n/?a|nan|none|null|tbd|[-?]+|#[A-Z/0]+[!?]?", re.IGNORECASE)
_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt):?", re.IGNORECASE)
_ONLY_WAVE = "all"
_MOST_NAMED = 5
_OPTIONAL = ("Wave", "Folder", "Target name", "Target namespace", "Storage class")


@dataclass(frozen=True)
class Choices:
    """Answers to what a sheet may leave open."""

    name_column: str | None = None
    wave_column: str | None = None
    datacenter: str | None = None
    waves: Sequence[str] = ()
    vcenter: str | None = None
    encoding: str | None = None
    label_columns: Sequence[str] = ()


@dataclass
class Sheet:
    waves: list[Object] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left out or assumed."""
    cold: list[Object] = field(default_factory=list)
    """Those of the waves' VMs that the survey says cannot go warm."""
    moved_waves: set[str] = field(default_factory=set)
    """The waves of the VMs that have moved already."""


@dataclass(frozen=True)
class _Line:
    number: int
    cells: dict[str, str]
    labels: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def mistake(self, message: str) -> Permanent:
        return _mistake(f"line {self.number}: {message}")

    def is_set(self, column: str) -> bool:
        if (word := self[column].casefold()) not in _TRUE | _FALSE:
            raise self.mistake(f"{column} is {self[column]!r}; write true or false")
        return word in _TRUE

    def says_anything(self, column: str) -> bool:
        text = self[column].casefold()
        return not (text in _FALSE or text == "unknown" or _UNDECIDED.fullmatch(text))

    @property
    def wave(self) -> str:
        return wave_name(self["wave"])


def read_sheet(data: bytes, choices: Choices) -> Sheet:
    sheet = Sheet()
    lines = _lines(data, choices, sheet)
    # Any cell shows that waves are meant, even TBD, or one of a VM that is left out.
    has_waves = bool(choices.wave_column) or any(line["wave"] for line in lines)
    lines = _movable(_importable(lines, choices, sheet), sheet)
    if not has_waves and "wave" in lines[0].cells:
        sheet.notes.append(f"no VM has a wave, so all are in one wave, named {_ONLY_WAVE}")
    waves: defaultdict[str, list[Object]] = defaultdict(list)
    wanted = [wave_name(name) for name in choices.waves]
    seen: dict[tuple[str, str | None], _Line] = {}
    order = []
    for line in lines:
        wave = line.wave if has_waves else _ONLY_WAVE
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
        if line["warm"] and line["warm"].casefold() in _FALSE:
            sheet.cold.append(vm)
    if missing := [name for name in wanted if name not in waves]:
        raise _mistake(f"no VM is in wave {missing[0]}; check --wave")
    if left_out := len(lines) - len(order):
        sheet.notes.append(f"left out {left_out} VMs that are in none of the chosen waves")
    _note_doubts(list(seen.values()), sheet)
    names = list(dict.fromkeys(wanted)) or _in_order(order, sheet)
    sheet.waves = [{"name": name, "vms": waves[name]} for name in names]
    return sheet


def wave_name(text: str) -> str:
    if _UNDECIDED.fullmatch(text):
        return ""
    if numbered := _NUMBERED.fullmatch(text):
        return f"wave-{int(numbered[1])}"
    return text and dns_label(re.sub(r"[\s_]+", "-", text.casefold()))


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(map(repr, names[:_MOST_NAMED])) + (f" and {more} more" if more > 0 else "")


def _lines(data: bytes, choices: Choices, sheet: Sheet) -> list[_Line]:
    chosen = {"name": choices.name_column, "wave": choices.wave_column}
    headings = HEADINGS | {column: (key(name),) for column, name in chosen.items() if name}
    known = {key for keys in headings.values() for key in keys}
    if not (table := read_table(data, headings["name"], known, choices.encoding)):
        wanted = choices.name_column or "VM, VM Name or Name"
        raise _mistake(f"no column is headed {wanted}; add a header, or use --name-column")
    header, *rows = table
    places = {column: _place(header, column, keys) for column, keys in headings.items()}
    if choices.wave_column and places["wave"] is None:
        raise _mistake(f"no column is headed {choices.wave_column}; check --wave-column")
    found = {column: place for column, place in places.items() if place is not None}
    labels = label_places(header, choices.label_columns)
    unused = [
        heading
        for place, heading in enumerate(header.cells)
        if place not in {*found.values(), *labels.values()} and any(row.cell(place) for row in rows)
    ]
    filled = [header.cells[place] for place in found.values() if any(r.cell(place) for r in rows)]
    _note_unused(unexpected(unused, found), filled, sheet)
    return [
        _Line(
            row.line,
            {name: row.cell(place) for name, place in found.items()},
            {name: row.cell(place) for name, place in labels.items() if row.cell(place)},
        )
        for row in rows
    ]


def _note_unused(headings: list[str], filled: list[str], sheet: Sheet) -> None:
    if headings:
        absent = [name for name in _OPTIONAL if key(name) not in map(key, filled)]
        hints = ((heading, did_you_mean(heading, absent)) for heading in headings)
        near = next((f"by {heading!r}, {hint}" for heading, hint in hints if hint), None)
        named = ", ".join(repr(text) if text else "one with no heading" for text in headings)
        remedy = near or "--label-column makes a label of one"
        sheet.notes.append(f"these columns are not used: {named}; {remedy}")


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


def _movable(lines: list[_Line], sheet: Sheet) -> list[_Line]:
    """Whoever gives a blocked VM a wave means to clear its blockers first."""
    moved = {line.number: line["name"] for line in lines if line.says_anything("moved")}
    sheet.moved_waves = {line.wave for line in lines if line.number in moved}
    blocked = {
        line.number: line["name"]
        for line in lines
        if line.says_anything("blockers") and not line.wave and line.number not in moved
    }
    for why, names in (("have already moved", moved), ("have blockers and no wave", blocked)):
        if names:
            sheet.notes.append(f"left out the VMs that {why}: {some_of(list(names.values()))}")
    if len(moved) + len(blocked) == len(lines):
        raise _mistake("every VM has moved or has blockers; a blocked VM is taken if it has a wave")
    return [line for line in lines if line.number not in moved and line.number not in blocked]


def _note_doubts(taken: list[_Line], sheet: Sheet) -> None:
    if blocked := some_of([line["name"] for line in taken if line.says_anything("blockers")]):
        sheet.notes.append(f"these VMs cannot move until their blockers are gone: {blocked}")
    if partial := [line["name"] for line in taken if line["folder"] and not _folder(line)]:
        sheet.notes.append(
            "left out the folders that do not begin with their datacenter, since RVTools may "
            f"write only a part of the path; these VMs are found by name: {some_of(partial)}"
        )
    values = dict.fromkeys(text for line in taken for text in line.labels.values())
    if changed := [text for text in values if label_value(text) not in (text, "")]:
        example = f"{changed[0]!r} as {label_value(changed[0])!r}"
        sheet.notes.append(f"rewrote the values that a label cannot hold, such as {example}")


def _in_one(vms: list[_Line], column: str, chosen: str | None) -> list[_Line]:
    places = sorted({line[column].casefold() for line in vms} - {""})
    if not chosen and len(places) > 1:
        message = f"a source has one {column}, and the sheet has {', '.join(places)}"
        raise _mistake(f"{message}; pick one with --{column}")
    if chosen and chosen.casefold() not in places:
        raise _mistake(f"the sheet lists no VM in {column} {chosen}")
    return [line for line in vms if not chosen or line[column].casefold() == chosen.casefold()]


def _vm(line: _Line) -> Object:
    name = line["name"]
    if re.fullmatch(r"\d[.,]\d+E\+\d+|#[A-Z/0]+[!?]|#N/A", name):
        raise line.mistake(f"the spreadsheet has turned a name into {name}; format it as text")
    if "\n" in name:
        raise line.mistake(f"the name {name!r} has several lines; give each VM a row")
    for column, what in (("targetName", "target name"), ("targetNamespace", "target namespace")):
        if line[column] and not re.fullmatch(DNS_LABEL, line[column]):
            raise line.mistake(f"{what} {line[column]!r} may hold only a-z, 0-9 and inner hyphens")
    fields = {
        "folder": _folder(line),
        **{column: line[column] for column in ("targetName", "targetNamespace", "storageClass")},
        "labels": _labels(line),
    }
    return {"name": name} | {field: value for field, value in fields.items() if value}


def _labels(line: _Line) -> dict[str, str]:
    labels = {}
    for label, text in line.labels.items():
        if (value := label_value(text)) is None:
            raise line.mistake(
                f"the label {label} cannot hold {text[:80]!r}; "
                "use at most 63 letters from A to Z, digits, hyphens, dots and underscores"
            )
        if value:
            labels[label] = value
    return labels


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
