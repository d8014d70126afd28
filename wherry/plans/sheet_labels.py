"""Labels for new VMs, from a sheet's columns."""

import re
import unicodedata
from collections.abc import Sequence

from wherry.errors import Permanent
from wherry.plans.tables import Row, key
from wherry.util.names import did_you_mean

_NAME = r"[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?"
_HEADING = re.compile(r"label\s*:\s*(.*)", re.IGNORECASE | re.DOTALL)


def label_places(header: Row, chosen: Sequence[str]) -> dict[str, int]:
    """The column of each label's key. `chosen` are written HEADING or HEADING=KEY."""
    matches = (_HEADING.fullmatch(cell) for cell in header.cells)
    found = [(match[1], place) for place, match in enumerate(matches) if match]
    for text in chosen:
        heading, _, label = text.partition("=")
        places = [place for place, cell in enumerate(header.cells) if key(cell) == key(heading)]
        if not places or not key(heading):
            remedy = did_you_mean(heading, header.cells) or "check --label-column"
            raise Permanent("BadTable", f"no column is headed {heading}; {remedy}")
        label = label or label_value(heading.casefold()) or heading
        found += [(label, place) for place in places]
    columns: dict[str, int] = {}
    for label, place in found:
        if columns.setdefault(label, place) != place:
            raise Permanent("BadTable", f"two columns give the label {label}; drop one")
    return columns


def label_value(text: str) -> str | None:
    """`text` if a label can hold it. Else with hyphens for the punctuation and without accents,
    or None if that would lose a letter or be too long."""
    if re.fullmatch(_NAME, text, re.ASCII):
        return text
    letters = unicodedata.normalize("NFKD", text.replace("ß", "ss"))
    bare = "".join(letter for letter in letters if not unicodedata.combining(letter))
    value = re.sub(r"[^\w.]+", "-", bare).strip("-_.")
    return value if not value or re.fullmatch(_NAME, value, re.ASCII) else None
