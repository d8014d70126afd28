"""The file of a StorageDownloadURL.

A file cannot bear a marker, so the object's status records the intent before each download. A file
that is not on that record was found, and is never replaced or deleted.
"""

from wherry.contracts.base import StatusUpdate
from wherry.errors import Permanent, WherryError
from wherry.kube.status import write_status
from wherry.machines.provider import MachineContext
from wherry.resources.kind import ObjectRef
from wherry.resources.objects import Object, dig, is_deleting
from wherry.resources.proxmox import connection_of
from wherry.resources.proxmox_images import PROXMOX_DOWNLOAD, DownloadSpec, StoredFile
from wherry.util.names import digest
from wherry.vendors.proxmox.api.connections import session_of
from wherry.vendors.proxmox.api.files import Folder, check_url, stored_name

_NOTHING_FETCHED = ("DownloadFailed", "FileConflict", "Forbidden")
_KEPT_OF_A_NAME = 100


def _records(obj: Object) -> list[StoredFile]:
    return [StoredFile.model_validate(one) for one in dig(obj, "status", "files", default=[])]


def _is_ours(record: StoredFile | None, row: Object) -> bool:
    if record is None or record.origin == "Found":
        return False
    return record.origin == "Fetching" or record.ctime == row.get("ctime")


def _as_listed(file: StoredFile, row: Object, **changes: str) -> StoredFile:
    return file.model_copy(update={"ctime": row.get("ctime"), **changes})


class Download:
    def __init__(self, context: MachineContext, obj: Object) -> None:
        self._context, self._obj = context, obj
        self._files = {record.place: record for record in _records(obj)}

    async def fetch(self, spec: DownloadSpec) -> StoredFile:
        """An earlier file goes only when a whole copy of the new one is there."""
        check_url(spec.url, allow_loopback=self._context.settings.allow_loopback_urls)
        connection, name = connection_of(self._obj["spec"]), stored_name(spec.filename)
        session = await session_of(self._context, connection)
        folder = Folder(session, self._context.pause, spec.node, spec.storage, spec.content)
        wanted = StoredFile(
            connection=connection,
            node=spec.node,
            shared=await folder.is_shared(),
            volume=folder.volume(name),
            source=spec.source,
            origin="Fetching",
        )
        record = self._files.get(wanted.place)
        if record and record.origin == "Fetching" and record.source != wanted.source:
            await folder.stop_fetching(name)
        if row := await folder.find(name):
            record = record or self._follow(_as_listed(wanted, row))
        if row and record and _is_ours(record, row) and record.source != wanted.source:
            await self._refuse_rivals(_as_listed(wanted, row))
            await self._try_out(folder, name, spec, wanted)
            row = await folder.find(name)  # That may have taken hours.
        if row is None:
            stored = await self._download(folder, name, spec, wanted)
        elif not _is_ours(record, row):
            await self._refuse_rivals(found := _as_listed(wanted, row))
            stored = await self._accept(folder, name, spec, found, record)
        elif record and record.source == wanted.source:
            stored = _as_listed(wanted, row, origin="Fetched")
        else:
            await self._refuse_rivals(_as_listed(wanted, row))
            await folder.delete(name)
            stored = await self._download(folder, name, spec, wanted)
        await self._record(stored)
        await self.remove(but=stored)
        return stored

    def _follow(self, file: StoredFile) -> StoredFile | None:
        """The file's record from before the spec named another way to it, moved to this way."""
        for old in self._files.values():
            if old.is_same_file(file):
                del self._files[old.place]
                moved = file.model_copy(update={"source": old.source, "origin": old.origin})
                return self._files.setdefault(moved.place, moved)
        return None

    async def _try_out(
        self, folder: Folder, name: str, spec: DownloadSpec, wanted: StoredFile
    ) -> None:
        """Proxmox can neither overwrite nor rename a file, so a replacement is fetched twice.

        This copy has a name of its own, and is on record until the second one is there.
        """
        unique = digest(self._obj["metadata"]["uid"], wanted.source)
        name = f"wherry-{unique}-{name[-_KEPT_OF_A_NAME:]}"
        if not await folder.find(name):
            trial = wanted.model_copy(update={"volume": folder.volume(name)})
            await self._record(await self._download(folder, name, spec, trial))

    async def _download(
        self, folder: Folder, name: str, spec: DownloadSpec, wanted: StoredFile
    ) -> StoredFile:
        await self._record(wanted)
        try:
            await self._refuse_rivals(wanted)
            await folder.download(name, spec)
        except WherryError as error:
            # Else a file that someone puts there by hand would pass for this object's.
            if error.reason in _NOTHING_FETCHED:
                await self._forget(wanted)
            raise
        if (row := await folder.find(name)) is None:
            raise Permanent("DownloadFailed", f"Proxmox does not list {wanted.volume}")
        return _as_listed(wanted, row, origin="Fetched")

    async def _accept(
        self,
        folder: Folder,
        name: str,
        spec: DownloadSpec,
        wanted: StoredFile,
        record: StoredFile | None,
    ) -> StoredFile:
        remedy = "delete that file, or change spec.filename"
        if spec.is_checkable:
            try:
                await folder.download(name, spec)
            except Permanent as error:
                message = f"{wanted.volume} exists, and cannot be used: {error.message}; {remedy}"
                raise Permanent("FileConflict", message) from None
        elif record and record.source != wanted.source:
            message = f"this object did not fetch {wanted.volume}, and so cannot replace it"
            raise Permanent("FileConflict", f"{message}; {remedy}")
        return wanted.model_copy(update={"origin": "Found"})

    async def _others(self, file: StoredFile) -> list[tuple[Object, StoredFile]]:
        """The other objects that have this file on record."""
        return [
            (other, record)
            for other in await self._context.kube.list(PROXMOX_DOWNLOAD)
            if other["metadata"]["uid"] != self._obj["metadata"]["uid"] and not is_deleting(other)
            for record in _records(other)
            if record.is_same_file(file)
        ]

    async def _refuse_rivals(self, wanted: StoredFile) -> None:
        for other, record in await self._others(wanted):
            if record.source != wanted.source:
                message = f"{ObjectRef.of(other)} keeps another download in {wanted.volume}"
                raise Permanent("FileConflict", f"{message}; change spec.filename")

    async def remove(self, but: StoredFile | None = None) -> None:
        """Delete the files that this object fetched, unless another object uses them."""
        for record in list(self._files.values()):
            if but and record.place == but.place:
                continue
            if record.origin != "Found" and not await self._others(record):
                await self._delete(record, but)
            await self._forget(record)

    async def _delete(self, record: StoredFile, but: StoredFile | None) -> None:
        storage, _, path = record.volume.partition(":")
        content, _, name = path.partition("/")
        session = await session_of(self._context, record.connection)
        folder = Folder(session, self._context.pause, record.node, storage, content)
        if record.origin == "Fetching":
            await folder.stop_fetching(name)
        if (row := await folder.find(name)) is None or not _is_ours(record, row):
            return
        # Through another connection or node, this may be the very file that is to stay.
        if not (but and but.looks_like(_as_listed(record, row))):
            await folder.delete(name)

    async def _record(self, file: StoredFile) -> None:
        self._files[file.place] = file
        await self._save()

    async def _forget(self, file: StoredFile) -> None:
        self._files.pop(file.place, None)
        await self._save()

    async def _save(self) -> None:
        files = [file.wire() for file in self._files.values()]
        update = StatusUpdate(owner=ObjectRef.of(self._obj), fields={"files": files or None})
        await write_status(self._context.kube, update)
