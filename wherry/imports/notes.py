"""What a source remembers across crashes and workers, such as the logins that it must end."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

T = TypeVar("T")


class NoteStore(Protocol):
    """In an import this is its journal, which is a Secret."""

    async def read_notes(self) -> dict[str, str]: ...

    async def write_note(self, name: str, text: str | None) -> None: ...


@dataclass(frozen=True)
class DiskNotes(Generic[T]):
    """One type of note, of which each disk has at most one. Other types' notes are left alone."""

    prefix: str
    """Journals hold it, so it cannot change."""
    encode: Callable[[T], str]
    decode: Callable[[str], T]

    async def read(self, store: NoteStore) -> dict[int, T]:
        """By the index of the disk."""
        return {
            int(name.removeprefix(self.prefix)): self.decode(text)
            for name, text in (await store.read_notes()).items()
            if name.startswith(self.prefix)
        }

    async def write(self, store: NoteStore, index: int, note: T) -> None:
        await store.write_note(f"{self.prefix}{index}", self.encode(note))

    async def delete(self, store: NoteStore, index: int) -> None:
        await store.write_note(f"{self.prefix}{index}", None)
