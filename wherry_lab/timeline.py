"""What happened to which machine, in order, across all parts."""

import time
from typing import NamedTuple

WHERRY, PERSON = "wherry", "person"


class Entry(NamedTuple):
    subject: str
    what: str
    by: str
    """WHERRY, PERSON, or nothing for what a guest or the platform did by itself."""
    seconds: float


class Timeline:
    def __init__(self) -> None:
        self._entries: list[Entry] = []

    def record(self, subject: str, what: str, by: str = "") -> None:
        self._entries.append(Entry(subject, what, by, round(time.time(), 3)))

    def pairs(self) -> list[tuple[str, str]]:
        return [(entry.subject, entry.what) for entry in self._entries]

    def about(self, tag: str) -> list[Entry]:
        return [entry for entry in self._entries if tag in entry.subject]
