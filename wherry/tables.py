"""Tables as spreadsheets save and open them."""

import codecs
import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from wherry.errors import Permanent

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50
# What a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_NOT_TEXT = re.compile(
    r"""\s*([=+\-@\uff1d\uff0b\uff0d\uff20'].*|[\d.,][\d\s.,:/e%+-]*|true|false
        |(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)[\s-]?\d+)|[\t\r\n].*""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]


def key(heading: str) -> str:
    """`VM Name`, `vm_name` and `VMNAME` are one heading."""
    return re.sub(r"[\W_]", "", heading.casefold())


def decode(data: bytes, encoding: str | None = None) -> str:
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise Permanent("BadTable", "this is a workbook; save the sheet as CSV")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = encoding or "utf-16"
    try:
        text = data.decode(encoding or "utf-8")
    except LookupError:
        raise Permanent("BadTable", f"there is no encoding named {encoding}") from None
    except UnicodeDecodeError as error:
        line = data[: error.start].count(b"\n") + 1
        raise Permanent(
            "BadTable",
            f"line {line} is not {encoding or 'UTF-8'}; save the sheet as CSV UTF-8, "
            "or name its encoding, such as --encoding cp1252",
        ) from None
    if "\0" in text:
        raise Permanent("BadTable", "this is not CSV text; if it is UTF-16, say --encoding utf-16")
    return text.lstrip("\ufeff").rstrip("\x1a")


def read_table(text: str, needed: Collection[str], known: Collection[str]) -> list[Row]:
    """The header and the rows below it that are not empty, or nothing if there is no header.

    The header has one of the keys `needed`. Among such rows, and among delimiters, the one with
    the most `known` keys wins, so that a title above the table is passed over.
    """
    best: tuple[tuple[int, int], str, int] | None = None
    for delimiter in _DELIMITERS:
        for row in _rows(text, delimiter, strict=False)[:_HEADER_WITHIN]:
            keys = {key(cell) for cell in row.cells if cell}
            score = len(keys.intersection(known)), len(keys)
            if keys.intersection(needed) and (best is None or score > best[0]):
                best = score, delimiter, row.line
    if best is None:
        return []
    header, *rows = (row for row in _rows(text, best[1], strict=True) if row.line >= best[2])
    for row in rows:
        if len(row.cells) > len(header.cells) and any(row.cells[len(header.cells) :]):
            message = f"line {row.line} has more cells than the header"
            raise Permanent("BadTable", f"{message}; put quotes around a value with {best[1]!r}")
    return [header, *(row for row in rows if row.cells != header.cells)]


def _rows(text: str, delimiter: str, *, strict: bool) -> list[Row]:
    stream = io.StringIO(text, newline=None)
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=strict)
    rows, line = [], 1
    try:
        for cells in reader:
            if any(cleaned := [_plain(cell) for cell in cells]):
                rows.append(Row(line, cleaned))
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise Permanent("BadTable", f"line {line}: {error}; check its quotes") from None
    return rows


def _plain(cell: str) -> str:
    """Undo the two ways of keeping a cell text."""
    cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip(" \t\n\u200b\ufeff")
    if formula := re.fullmatch(r'="(.*)"', cell):
        return formula[1]
    return cell[1:] if cell.startswith("'") and _NOT_TEXT.fullmatch(cell[1:]) else cell


def write_table(rows: Iterable[Sequence[str | int | None]]) -> str:
    """CSV in which numbers are numbers, and text stays text."""
    out = io.StringIO()
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [
            f"'{cell}" if isinstance(cell, str) and _NOT_TEXT.fullmatch(cell) else cell
            for cell in row
        ]
        for row in rows
    )
    text = out.getvalue()
    # Without the mark, Excel reads UTF-8 as the local code page.
    return text if text.isascii() else f"\ufeff{text}"
