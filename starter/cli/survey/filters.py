"""Choosing among a survey's VMs. Pure."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from starter.cli.survey.rows import Row
from wherry.errors import Permanent
from wherry.util.names import did_you_mean


@dataclass(frozen=True)
class Filters:
    """A VM must pass each filter that is set, by any one of its values."""

    names: Sequence[str] = ()
    folders: Sequence[str] = ()
    systems: Sequence[str] = ()
    networks: Sequence[str] = ()
    datastores: Sequence[str] = ()
    hosts: Sequence[str] = ()
    running: bool | None = None
    blocked: bool | None = None
    warm: bool | None = None
    moved: bool | None = None
    """False also takes the VMs of which it is unknown, so that none is forgotten."""

    def apply(self, rows: list[Row]) -> list[Row]:
        exact = {
            "folder": [folder.strip("/") for folder in self.folders],
            "network": self.networks,
            "datastore": self.datastores,
            "host": self.hosts,
        }
        chosen = [row for row in rows if self._passes(row)]
        for what, wanted in exact.items():
            if wanted:
                _require(what, wanted, {name for row in rows for name in _places(row, what)})
                chosen = [row for row in chosen if set(wanted).intersection(_places(row, what))]
        return chosen

    def _passes(self, row: Row) -> bool:
        vm = row.vm
        # As in a plan's patterns, only * and ? are special.
        named = [fnmatchcase(vm.name, pattern.replace("[", "[[]")) for pattern in self.names]
        runs = [text.casefold() in (vm.guest_os or "").casefold() for text in self.systems]
        states = (
            (self.running, vm.running),
            (self.blocked, bool(row.blockers)),
            (self.warm, row.can_go_warm),
            (self.moved, bool(row.moved)),
        )
        return all(any(tries) for tries in (named, runs) if tries) and all(
            wanted in (None, actual) for wanted, actual in states
        )


def _places(row: Row, what: str) -> Iterable[str]:
    if what == "folder":
        steps = row.vm.folder.split("/")
        return ("/".join(steps[:depth]) for depth in range(len(steps) + 1))
    if what == "host":
        return [row.vm.host] if row.vm.host else []
    return row.vm.networks if what == "network" else row.datastores


def _require(what: str, wanted: Sequence[str], present: set[str]) -> None:
    """A misspelt name would silently leave VMs out of a sheet."""
    for name in wanted:
        if name not in present:
            remedy = did_you_mean(name, present) or "-o wide shows what each VM has"
            raise Permanent("NotFound", f"no VM has the {what} {name!r}; {remedy}")
