"""The import's disk path, from a file or URL to a file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wherry.disks.errors import BadDisk, writing_to
from wherry.disks.formats import HEAD, decode_disk, detect
from wherry.disks.image import chunks
from wherry.disks.sparse import SECTOR, SparseDisk
from wherry.disks.transfer import IMAGE_FORMATS, Read, Transfer, peek
from wherry.download import Dialer, fetch
from wherry.errors import Permanent


def convert(source: str, target: Path, declared: str | None = None) -> int:
    """Write `target` whole or not at all, and return the disk's virtual size."""
    image_format = target.suffix.removeprefix(".").lower()
    if image_format not in IMAGE_FORMATS:
        raise Permanent("BadTarget", f"{target}: the name must end in .qcow2 or .raw")
    if not target.parent.is_dir():
        raise Permanent("BadTarget", f"{target.parent}: no such directory")
    if target.exists() and (not target.is_file() or target.resolve() == Path(source).resolve()):
        raise Permanent("BadTarget", f"{target}: is the source itself, or not a regular file")
    with (
        _opened(source) as read,
        tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name[:64]}.") as scratch,
    ):
        transfer = Transfer(Path(scratch))
        try:
            head, whole = peek(read, HEAD)
            decode_disk(whole, transfer, declared or _by_name(source, head))
        except BadDisk as error:
            raise BadDisk(f"{source.partition('?')[0]}: {error.message}", error.reason) from None
        with SparseDisk(transfer.directory) as disk:
            result = disk.path
            if image_format != "raw":
                result = transfer.directory / "image"
                with writing_to(target.parent), result.open("wb") as file:
                    file.writelines(chunks(IMAGE_FORMATS[image_format](disk)))
            result.replace(target)
            return disk.size


def _by_name(source: str, head: bytes) -> str | None:
    """The format, where the name says more than the first bytes can."""
    path = Path(source.partition("?")[0] if "://" in source else source)
    suffix, found = path.suffix.lower(), detect(head)
    if suffix == ".vhd" and found in (None, "raw"):
        return "vhd"  # one of fixed size has its only header at the end
    # Many an .img is qcow2, and a saved error page is rarely whole sectors.
    if suffix == ".raw" or (suffix == ".img" and not found):
        length = path.stat().st_size if "://" not in source else len(head)
        return None if length % SECTOR else "raw"
    return None


@contextmanager
def _opened(source: str) -> Iterator[Read]:
    if "://" not in source:
        with Path(source).open("rb", buffering=0) as file:
            yield file.read
        return
    with fetch(Dialer.for_command_line(), source) as response:
        if response.status != 200:
            raise Permanent("DownloadFailed", f"the server answered {response.status}")
        yield response.read
