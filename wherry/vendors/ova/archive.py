"""A package's files by name, whatever they are packed in."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from wherry.disks.writer import Read
from wherry.vendors.ova.text import BadOva, shown

MOST_MEMBERS = 10_000


@dataclass(frozen=True)
class Member:
    name: str
    offset: int
    size: int

    def rest(self, skipped: int) -> "Member":
        return Member(self.name, self.offset + skipped, self.size - skipped)


class Archive(ABC):
    def __init__(self, *, seeks: bool) -> None:
        self.seeks = seeks
        """Whether skipping ahead or going back is cheap."""
        self._passed: dict[str, Member] = {}
        self._used: set[str] = set()
        self._repeated: set[str] = set()

    @abstractmethod
    def open(self, member: Member) -> Read: ...

    def seeks_within_members(self) -> bool:
        """Whether `open` also takes the `rest` of a member."""
        return False

    @abstractmethod
    def expect(self, size: int) -> None:
        """Let a compressed archive unfold to this many more bytes."""

    @abstractmethod
    def check_whole(self) -> None:
        """Raise if a compressed archive fails its own checksum, which comes at its very end."""

    @abstractmethod
    def _advance(self) -> Member | None:
        """The next regular file."""

    def find(self, wanted: Callable[[str], bool]) -> Member | None:
        """The first member with such a name.

        A name may come twice only if it is never wanted, like the `pad` between oVirt's disks.
        """
        found = next((member for name, member in self._passed.items() if wanted(name)), None)
        while found is None and (member := self._advance()):
            if self._passed.setdefault(member.name, member) is not member:
                self._repeated.add(member.name)
            elif wanted(member.name):
                found = member
        if found:
            self._used.add(found.name)
        if ambiguous := self._used & self._repeated:
            raise BadOva(f"the archive holds {shown(min(ambiguous))} twice")
        return found

    def read_all_headers(self) -> None:
        self.find(lambda _: False)


def too_many_members() -> BadOva:
    return BadOva(f"the archive is over the limit of {MOST_MEMBERS} members", "LimitExceeded")
