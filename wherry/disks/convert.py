"""The import's disk path, from a file or URL to a file."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wherry.disks import vhd, zips
from wherry.disks.compression import compression_of, without_suffix
from wherry.disks.errors import BadDisk
from wherry.disks.formats import HEAD, PROBABLY_RAW, decode_disk, detect, unpacked
from wherry.disks.qcow2_file import Qcow2Writer
from wherry.disks.sparse import SECTOR
from wherry.disks.writer import DiskWriter, Read, peek
from wherry.errors import Permanent
from wherry.net.dialer import Dialer
from wherry.net.download import fetch
from wherry.util.units import round_up

_WRITERS = {"raw": DiskWriter, "qcow2": Qcow2Writer}
_RESULTS = {"raw": "data", "qcow2": Qcow2Writer.FILE}


def convert(source: str, target: Path, declared: str | None = None) -> int:
    """Write `target` whole or not at all, and return the disk's virtual size."""
    image_format = target.suffix.removeprefix(".").lower()
    if image_format not in _WRITERS:
        raise Permanent("BadTarget", f"{target}: the name must end in .qcow2 or .raw")
    if not target.parent.is_dir():
        raise Permanent("BadTarget", f"{target.parent}: no such directory")
    if target.exists() and (not target.is_file() or target.resolve() == Path(source).resolve()):
        raise Permanent("BadTarget", f"{target}: is the source itself, or not a regular file")
    with (
        _opened(source) as (name, stored),
        tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name[:64]}.") as scratch,
    ):
        writer = _WRITERS[image_format](Path(scratch))
        try:
            # A guest can write any header at the start of a raw disk, gzip's too.
            plain = declared in ("raw", "vhd") or Path(name).suffix.lower() in (".raw", ".vhd")
            start, read = peek(stored, HEAD)
            # A browser may have decompressed it and kept the name; then its format must show.
            suffixed = without_suffix(name) != name
            if suffixed and not (compression_of(start) or detect(start)):
                raise BadDisk(f"it is no {Path(name).suffix} file, though its name says so")
            head, whole = unpacked(read, writer.largest, may_be_compressed=suffixed or not plain)
            decode_disk(whole, writer, declared or _by_name(name, head, source))
        except BadDisk as error:
            raise BadDisk(f"{source.partition('?')[0]}: {error.message}", error.reason) from None
        (writer.directory / _RESULTS[image_format]).replace(target)
        return round_up(writer.size, SECTOR)


def _by_name(name: str, head: bytes, source: str) -> str | None:
    """The format, where the name or a local file's end says more than the first bytes can."""
    suffix, found = Path(without_suffix(name)).suffix.lower(), detect(head)
    if not found and head.startswith(b"ustar", 257):
        raise BadDisk("not a disk: it is a tar archive; unpack it", "UnsupportedFormat")
    if suffix == ".vhd" and found in (None, "raw"):
        return "vhd"  # one of fixed size has its only header at the end
    # Many an .img is qcow2, and a saved error page is rarely whole sectors.
    if suffix == ".raw" or (suffix == ".img" and not found):
        return None if len(head) % SECTOR else PROBABLY_RAW
    return PROBABLY_RAW if not found and _is_fixed_vhd(Path(source)) else None


def _is_fixed_vhd(path: Path) -> bool:
    if not path.is_file() or (length := path.stat().st_size) <= SECTOR:
        return False
    with path.open("rb") as file:
        file.seek(length - SECTOR)
        return vhd.ends_fixed_vhd(file.read(), length)


@contextmanager
def _opened(source: str) -> Iterator[tuple[str, Read]]:
    """The file's name, and its bytes."""
    if "://" in source:
        with fetch(Dialer.for_command_line(), source) as response:
            if response.status != 200:
                raise Permanent("DownloadFailed", f"the server answered {response.status}")
            yield source.partition("?")[0], response.read
        return
    with Path(source).open("rb", buffering=0) as file:
        if not source.lower().endswith(".zip"):
            yield source, file.read
            return
        archive = zips.Zip(file)
        if len(archive.sizes) != 1:
            raise BadDisk(f"{source}: it holds {len(archive.sizes)} files; unpack it, and name one")
        (name,) = archive.sizes
        yield name, archive.open(name)
