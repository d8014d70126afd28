"""One worker's store of exported disks.

worker-id                      names the worker's own task queue
KEY/reservation.json           who holds this directory, and how much room it may take
KEY/EPOCH-INDEX/data, map      a sparse disk
KEY/EPOCH-INDEX/sealed.json    written last: without it the disk is not finished
scratch/                       files of `Direct` transfers, which no other process will go on with
"""

import fcntl
import os
import re
import secrets
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from wherry.disks.errors import NoSpace, writing_to
from wherry.errors import Permanent
from wherry.kube.locks import LockOwner
from wherry.resources.models import Model
from wherry.util.names import digest

M = TypeVar("M", bound=Model)

_KEY = re.compile(r"[0-9a-f]{16}")
_SLOT = re.compile(r"[0-9a-f]{8}-\d{1,4}")


class Reservation(Model):
    version: int = 1
    holder: LockOwner
    size: int
    kept: bool = False
    """Left for inspection after a failure: no longer served, and not swept with the run."""
    last_copy: bool = False
    """The source has lost these disks, so only a person deletes them."""


class CompletedCopy(Model):
    version: int = 1
    token: str
    image_format: str
    checksum: str
    source_digest: str | None = None


class SpooledDisk:
    """The directory of one copy of one disk."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def sealed(self) -> CompletedCopy | None:
        return _load(self.directory / "sealed.json", CompletedCopy)

    def seal(self, image_format: str, checksum: str, source_digest: str | None) -> CompletedCopy:
        sealed = CompletedCopy(
            token=secrets.token_hex(24),
            image_format=image_format,
            checksum=checksum,
            source_digest=source_digest,
        )
        _store(self.directory / "sealed.json", sealed)
        return sealed

    def url_path(self, sealed: CompletedCopy) -> str:
        key, name = self.directory.parts[-2:]
        return f"/disks/{key}/{name}/{sealed.token}.{sealed.image_format}"

    def count_failure(self) -> int:
        """Note one more damaged download, and return how many there have been."""
        with writing_to(self.directory):
            self.directory.mkdir(exist_ok=True)
            with (self.directory / "failures").open("ab") as tally:
                tally.write(b".")
                return tally.tell()


class Spool:
    def __init__(self, root: Path, limit: int | None = None) -> None:
        self.root = root
        self.scratch = root / "scratch"
        self._limit = limit
        # Each disk of an import renews its reservation.
        self._reserving = threading.Lock()

    @contextmanager
    def owned(self) -> Iterator[str]:
        """Lock the spool against other workers, and give its lasting identity."""
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            file = (self.root / "worker-id").open("a+")
        except OSError as error:
            message = f"cannot use {self.root}: {error.strerror}; set WHERRY_SPOOL_DIR"
            raise Permanent("BadSpool", message) from None
        with file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                message = f"another worker uses {self.root}; give each its own WHERRY_SPOOL_DIR"
                raise Permanent("BadSpool", message) from None
            shutil.rmtree(self.scratch, ignore_errors=True)
            if not file.tell():
                print(secrets.token_hex(6), file=file, flush=True)
            file.seek(0)
            yield file.read().strip()

    def new_scratch_directory(self) -> Path:
        """Only a name: most formats never need it, and whoever does makes it."""
        return self.scratch / secrets.token_hex(8)

    def reservations(self) -> dict[str, Reservation | None]:
        """None stands for a directory whose maker died before it could say whose it is."""
        keys = [path.name for path in self.root.glob("*") if _KEY.fullmatch(path.name)]
        return {key: self._reservation(key) for key in keys}

    def room(self, key: str, *, once_others_end: bool = False) -> int:
        """The bytes that `key` may take, after what other imports have yet to write."""
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        free, limit = shutil.disk_usage(self.root).free, self._limit
        for other, reservation in self.reservations().items():
            used = self._used(other)
            if other == key or (once_others_end and not (reservation and reservation.kept)):
                free += used
                continue
            promised = max(used, reservation.size if reservation else 0)
            free -= promised - used
            limit = None if limit is None else limit - promised
        return max(0, free if limit is None else min(free, limit))

    def reserve(self, key: str, holder: LockOwner, size: int) -> None:
        with writing_to(self.root):
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.root / key).mkdir(exist_ok=True)
        with self._reserving:
            _store(self.root / key / "reservation.json", Reservation(holder=holder, size=size))

    def has_finished_disks(self, key: str) -> bool:
        return any((self.root / key).glob("*/sealed.json"))

    def keep(self, key: str, *, last_copy: bool = False) -> None:
        if reservation := self._reservation(key):
            holder = reservation.holder
            if last_copy:
                # The first release sweeps a kept spool once its owner is gone.
                holder = LockOwner(workflow_id=holder.workflow_id)
            kept = Reservation(holder=holder, size=0, kept=True, last_copy=last_copy)
            path = self.root / key / "reservation.json"
            try:
                _store(path, kept)
            except NoSpace:
                # A full disk is a common reason to be here, and the file's own block is free.
                with writing_to(self.root), path.open("r+") as file:
                    file.write(kept.model_dump_json().ljust(path.stat().st_size))

    def remove(self, key: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.root / key)

    def slot(self, key: str, disk_revision: str, index: int) -> SpooledDisk:
        return SpooledDisk(self.root / key / f"{digest(disk_revision, length=8)}-{index}")

    def remove_stale(self, key: str, disk_revision: str) -> None:
        for path in (self.root / key).glob("*-*"):
            if not path.name.startswith(digest(disk_revision, length=8)):
                shutil.rmtree(path, ignore_errors=True)

    def find(self, key: str, name: str, file_name: str) -> tuple[SpooledDisk, CompletedCopy] | None:
        """The disk at the three last segments of a URL path, if they are exactly right."""
        if not (_KEY.fullmatch(key) and _SLOT.fullmatch(name)):
            return None
        slot = SpooledDisk(self.root / key / name)
        reservation, sealed = self._reservation(key), slot.sealed()
        if not reservation or reservation.kept or not sealed:
            return None
        expected = f"{sealed.token}.{sealed.image_format}"
        matches = file_name.isascii() and secrets.compare_digest(file_name, expected)
        return (slot, sealed) if matches else None

    def _reservation(self, key: str) -> Reservation | None:
        return _load(self.root / key / "reservation.json", Reservation)

    def _used(self, key: str) -> int:
        total = 0
        with suppress(FileNotFoundError):
            for path in (self.root / key).glob("*/*"):
                total += path.stat().st_blocks * 512
        return total


def _load(path: Path, model: type[M]) -> M | None:
    try:
        return model.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def _store(path: Path, record: Model) -> None:
    partial = path.with_suffix(".partial")
    with writing_to(path.parent):
        with partial.open("w") as file:
            print(record.model_dump_json(), file=file, flush=True)
            os.fsync(file.fileno())
        partial.replace(path)
