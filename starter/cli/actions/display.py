"""Tables, documents and progress, for terminals and for pipes."""

import json
import re
import sys
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from typing import TextIO

import yaml
from rich import progress
from rich.console import Console
from rich.text import Text

from starter.cli.options import Format
from wherry.contracts.updates import Update

_NAMES_SHOWN = 5


def plain(text: object) -> str:
    """One line with no control characters: names and messages come from other systems."""
    return " ".join("".join(c if c.isprintable() else " " for c in str(text)).split())


def note(text: str) -> None:
    print(text, file=sys.stderr)


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """As kubectl does: no borders, and nothing cut or wrapped."""
    cells = [["" if cell is None else plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("   ".join(map(str.ljust, row, widths)).rstrip())


class _Dumper(yaml.SafeDumper):
    """Also quotes what only Go's parser, and so kubectl, takes for a boolean or a number."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:bool", re.compile("^[yYnN]$"), list("yYnN"))
_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?(0[box][0-9a-f_]+|[0-9_.]+(e[-+]?[0-9_]+)?)$", re.IGNORECASE),
    list("-+.0123456789"),
)


def print_document(document: object, output: str) -> None:
    if output == Format.JSON:
        print(json.dumps(document, indent=2, ensure_ascii=False))
    else:
        print(yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True), end="")


def age(since: datetime) -> str:
    seconds = max(0, int((datetime.now(UTC) - since).total_seconds()))
    for unit, scale in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * scale:
            return f"{seconds // scale}{unit}"
    return f"{seconds}s"


class _Amount(progress.ProgressColumn):
    def render(self, task: progress.Task) -> Text:
        if task.fields["unit"] != "bytes":
            return Text(f"{task.completed:.0f}/{task.total:.0f} {task.fields['unit']}")
        amount = progress.DownloadColumn(binary_units=True).render(task)
        return Text.assemble(amount, "  ", progress.TransferSpeedColumn().render(task))


async def show_progress(updates: AsyncIterator[Update], out: TextIO) -> Update:
    """Show each update but the last, which is returned."""
    console = Console(file=out, highlight=False, markup=False, emoji=False, soft_wrap=True)
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        _Amount(),
        progress.TimeRemainingColumn(),
        console=console,
    )
    tasks: dict[str, progress.TaskID] = {}
    shown: list[str] = []
    if console.is_interactive:
        bars.start()
    try:
        async for update in updates:
            lines = [update.message or update.reason, *update.doing]
            for transfer in update.transfers:
                if transfer.item not in tasks:
                    tasks[transfer.item] = bars.add_task(
                        plain(transfer.item),
                        total=transfer.total,
                        completed=transfer.done,
                        unit=transfer.unit,
                    )
                bars.update(tasks[transfer.item], completed=transfer.done, total=transfer.total)
                if not console.is_interactive and transfer.done:
                    lines.append(f"{transfer.item}: {10 * transfer.done // transfer.total * 10}%")
            if update.state != "Reconciling":
                break
            for line in (line for line in lines if line not in shown):
                console.print(plain(line))
            shown = lines
    finally:
        if console.is_interactive:
            bars.stop()
    return update


def some_names(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return plain(", ".join(names[:_NAMES_SHOWN])) + (f" and {more:,} more" if more > 0 else "")
