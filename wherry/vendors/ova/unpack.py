"""From a package's file to its archive: a tar, plain or compressed, or a zip."""

from wherry.disks.compression import ZIP_MAGIC, compression_of, decompressed
from wherry.disks.writer import Read, reading
from wherry.disks.zips import Zip
from wherry.util.units import GIB
from wherry.vendors.ova.archive import MOST_MEMBERS, Archive, Member, too_many_members
from wherry.vendors.ova.files import DecompressedFile, File, Peeked, as_stream
from wherry.vendors.ova.tar import Tar
from wherry.vendors.ova.text import BadOva, file_name

# What a compressed archive may hold besides the disks of its descriptor: ISO images, and disks
# that come before the descriptor. It is the larger of the two.
_ALLOWANCE, _ALLOWED_RATIO = 16 * GIB, 10
_TAR_MAGIC, _TAR_MAGIC_AT = b"ustar", 257


def open_archive(file: File) -> Archive:
    file = Peeked(file, 512)
    head = file.head
    limit = max(_ALLOWANCE, _ALLOWED_RATIO * (file.length or 0))
    # A tar begins with the name of its first member, which may look like anything.
    if head.startswith(_TAR_MAGIC, _TAR_MAGIC_AT):
        return Tar(file)
    if compression := compression_of(head):
        return Tar(DecompressedFile(lambda: decompressed(reading(file), compression), limit))
    if not head.startswith(ZIP_MAGIC):
        return Tar(file)
    if not (file.seeks and file.length):
        raise BadOva("a zip archive can be read only from a server that allows Range; unpack it")
    packed = Zip(as_stream(file))
    inner = [name for name in packed.sizes if name.lower().endswith((".ova", ".ovf"))]
    if len(inner) == 1 and inner[0].lower().endswith(".ova"):
        return Tar(DecompressedFile(lambda: packed.open(inner[0]), limit))
    return _ZipArchive(packed)


class _ZipArchive(Archive):
    def __init__(self, packed: Zip) -> None:
        if len(packed.sizes) > MOST_MEMBERS:
            raise too_many_members()
        super().__init__(seeks=True)
        self._zip, self._names = packed, list(packed.sizes)
        self._members = (
            Member(file_name(name), place, packed.sizes[name])
            for place, name in enumerate(self._names)
        )

    def open(self, member: Member) -> Read:
        return self._zip.open(self._names[member.offset])

    def expect(self, size: int) -> None:
        """Only the members that are wanted are ever unpacked."""

    def check_whole(self) -> None:
        """Each member has a checksum of its own."""

    def _advance(self) -> Member | None:
        return next(self._members, None)
