"""Tables as spreadsheets save and open them."""

import codecs
import csv
import io
import re
import unicodedata
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise
from typing import Any
from zipfile import ZipFile

from wherry.errors import Permanent
from wherry.util.units import MIB, human_size

LARGEST_FILE = 512 * MIB
MOST_ROWS = 100_000

_DELIMITERS = ",;\t|"
_HEADER_WITHIN, _LINES_SEARCHED = 50, 1000
_ZIP = b"PK\3\4"
_EMPTY_ROW = re.compile(rb"<row [^<>]*(?:/>|>(?:<c [^<>]*/>)*+</row>)")
_ROW, _CELL = (re.compile(rb"<(?:\w+:)?%b[\s/>]" % tag) for tag in (b"row", b"c"))
_ROWS_IN_EXCEL, _COLUMNS_IN_EXCEL, _MOST_COLUMNS = 1 << 20, 1 << 14, 1000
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

    def cell(self, place: int) -> str:
        """A row may end before its header does."""
        return self.cells[place] if place < len(self.cells) else ""


@dataclass(frozen=True)
class _Reading:
    """One way to find rows in a file: a sheet of a workbook, or a text split at one delimiter."""

    rows: Callable[[bool], Iterator[Row]]
    """Takes whether broken quoting is an error, as against the end."""
    delimiter: str | None = None


def key(heading: str) -> str:
    """`VM Name`, `vm_name` and `VMNAME` are one heading."""
    return re.sub(r"[\W_]", "", heading.casefold())


def _decode(data: bytes, encoding: str | None) -> str:
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        message = "this is an .xls workbook, or one with a password; save it as .xlsx or CSV"
        raise Permanent("BadTable", message)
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


def read_table(
    data: bytes, needed: Collection[str], known: Collection[str], encoding: str | None = None
) -> list[Row]:
    """The header and the rows below it that are not empty, or nothing if there is no header.

    The header has one of the keys `needed`. Among such rows, and among a workbook's sheets or a
    text's delimiters, the one with the most `known` keys wins, so that a title is passed over.
    """
    if len(data) > LARGEST_FILE:
        raise _over_limit(f"the file has more than {human_size(LARGEST_FILE)}")
    readings = _sheets(data) if data.startswith(_ZIP) else _delimited(_decode(data, encoding))
    best: tuple[tuple[int, int], _Reading, int] | None = None
    for reading in readings:
        for row in _filled(islice(reading.rows(False), _LINES_SEARCHED), _HEADER_WITHIN):
            keys = {key(cell) for cell in row.cells if cell}
            score = len(keys.intersection(known)), len(keys)
            if keys.intersection(needed) and (best is None or score > best[0]):
                best = score, reading, row.line
    if best is None:
        return []
    _, reading, first = best
    header, *rows = _filled((row for row in reading.rows(True) if row.line >= first), MOST_ROWS + 2)
    if len(rows) > MOST_ROWS:
        raise _over_limit(f"the table has more than {MOST_ROWS:,} rows")
    for row in rows if reading.delimiter else ():
        if any(row.cells[len(header.cells) :]):
            message = f"line {row.line} has more cells than the header"
            remedy = f"put quotes around a value with {reading.delimiter!r}"
            raise Permanent("BadTable", f"{message}; {remedy}")
    return [header, *(row for row in rows if row.cells != header.cells)]


def _filled(rows: Iterable[Row], most: int) -> Iterator[Row]:
    # A sheet may end in a million empty rows, so those are dropped before any work is spent.
    cleaned = (Row(row.line, list(map(_plain, row.cells))) for row in rows if any(row.cells))
    return islice((row for row in cleaned if any(row.cells)), most)


def _over_limit(what: str) -> Permanent:
    return Permanent("BadTable", f"{what}, which is the limit; save a part of it as CSV")


def _delimited(text: str) -> list[_Reading]:
    def rows(delimiter: str, strict: bool) -> Iterator[Row]:
        stream.seek(0)
        reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=strict)
        line = 1
        try:
            for cells in reader:
                yield Row(line, cells)
                line = reader.line_num + 1
        except csv.Error as error:
            if strict:
                raise Permanent("BadTable", f"line {line}: {error}; check its quotes") from None

    stream = io.StringIO(text, newline=None)
    return [_Reading(partial(rows, delimiter), delimiter) for delimiter in _DELIMITERS]


def _sheets(data: bytes) -> list[_Reading]:
    """RVTools' vInfo if there is one, since its other sheets have a column VM too."""
    import openpyxl

    def rows(sheet: Any, _: bool) -> Iterator[Row]:
        # The stated dimensions are often wrong, and would cut rows short or pad them.
        sheet.reset_dimensions()
        with _unreadable():
            for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
                if line > _ROWS_IN_EXCEL:
                    raise _over_limit(f"the sheet has more than {_ROWS_IN_EXCEL:,} lines")
                yield Row(
                    line, ["" if value is None else str(value) for value in values[:_MOST_COLUMNS]]
                )

    with _unreadable():
        sheets = openpyxl.load_workbook(_slimmed(data), read_only=True, data_only=True).worksheets
    vinfo = [sheet for sheet in sheets if key(sheet.title) in ("vinfo", "tabvinfo")]
    return [_Reading(partial(rows, sheet)) for sheet in vinfo or sheets]


def _slimmed(data: bytes) -> io.BytesIO:
    """Without rows that hold only formatting. For a million, openpyxl needs 11 s and 600 MB."""
    slim = io.BytesIO()
    with ZipFile(io.BytesIO(data)) as book, ZipFile(slim, "w") as copy:
        if sum(part.file_size for part in book.infolist()) > LARGEST_FILE:
            raise _over_limit(f"the workbook unpacks to over {human_size(LARGEST_FILE)}")
        for name in book.namelist():
            part = _EMPTY_ROW.sub(b"", book.read(name))
            _refuse_wide_rows(part)
            copy.writestr(name, part)
    return slim


def _refuse_wide_rows(sheet: bytes) -> None:
    """openpyxl builds a whole row before we can cut it short."""
    starts = (found.start() for found in _ROW.finditer(sheet))
    for start, end in pairwise(chain(starts, [len(sheet)])):
        if any(islice(_CELL.finditer(sheet, start, end), _COLUMNS_IN_EXCEL, None)):
            raise _over_limit(f"a row has more than {_COLUMNS_IN_EXCEL:,} cells")


@contextmanager
def _unreadable() -> Iterator[None]:
    try:
        # It warns of styles and extensions that it drops, and we have no use for either.
        with warnings.catch_warnings(action="ignore"):
            yield
    except Permanent:
        raise
    except Exception as error:  # openpyxl lets through whatever zipfile and its parsers raise.
        message = f"this is no readable .xlsx workbook ({str(error)[:100]}); save it as CSV"
        raise Permanent("BadTable", message) from None


def _plain(cell: str) -> str:
    """Undo the two ways of keeping a cell text."""
    cell = unicodedata.normalize("NFC", cell).replace("\xa0", " ").strip(" \t\n\u200b\ufeff")
    if formula := re.fullmatch(r'="(.*)"', cell):
        return formula[1]
    return cell[1:] if cell.startswith("'") and _NOT_TEXT.fullmatch(cell[1:]) else cell


def reads_back(text: str) -> bool:
    """Reading forgives stray and odd spaces, so a text that really has them comes back changed."""
    return _plain(_guarded(text)) == text


def _guarded(text: str) -> str:
    return f"'{text}" if _NOT_TEXT.fullmatch(text) else text


def write_table(rows: Iterable[Sequence[str | int | None]]) -> str:
    """CSV in which numbers are numbers, and text stays text."""
    out = io.StringIO()
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC).writerows(
        [_guarded(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    text = out.getvalue()
    # Without the mark, Excel reads UTF-8 as the local code page.
    return text if text.isascii() else f"\ufeff{text}"
