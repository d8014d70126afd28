"""An OVA's manifest: the digest of each file."""

import hashlib
import re
from typing import NamedTuple

from wherry.vendors.ova.text import BadOva, decode, file_name, shown

ALGORITHMS = ("sha1", "sha256", "sha512")

# Greedy, since a name may itself hold brackets.
_LINE = re.compile(r"([\w-]{1,12})[ \t]*\((.+)\)[ \t]*=[ \t]*([0-9a-fA-F]+)")


class Digest(NamedTuple):
    algorithm: str
    hex: str


def parse_manifest(data: bytes) -> dict[str, Digest]:
    digests: dict[str, Digest] = {}
    for index, line in enumerate(re.split(r"\r\n?|\n", decode(data)), 1):
        if not line.strip():
            continue
        where = f"line {index} of the manifest"
        if not (found := _LINE.fullmatch(line.strip())):
            raise BadOva(f"{where} is not of the form SHA256(file)= digest")
        algorithm = found[1].lower().replace("sha2-", "sha").replace("-", "")
        if algorithm not in ALGORITHMS:
            raise BadOva(f"{where} uses {found[1]}, and not SHA1, SHA256 or SHA512")
        if len(found[3]) != 2 * hashlib.new(algorithm).digest_size:
            raise BadOva(f"{where} has a digest of the wrong length for {found[1]}")
        name, digest = file_name(found[2].strip()), Digest(algorithm, found[3].lower())
        earlier = digests.setdefault(name, digest)
        if earlier.algorithm == algorithm and earlier != digest:
            raise BadOva(f"{where} gives {shown(name)} a second, different digest")
    return digests
