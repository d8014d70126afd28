"""Seeded damage to files."""

import re

_EDGES = [
    b"\0",
    b"\1",
    b"\4",
    b"\x80",
    b"\xff",
    b"\xff" * 4,
    b"\xff" * 8,
    bytes(8),
    b"\x7f\xff\xff\xff",
]
_ODD_VALUES = [
    *("", "0", "-1", "1e9", "9" * 30, "9" * 5000, "٣", "²", "%00", "${x}", "../x", "true"),
    *("byte*9^99*9^99", "17", "19", "10", "3", "4", "ovf:/disk/d1", "gzip", "a=b;;=", "ovf:X_Type"),
]


def mangled(noise, good):
    """Up to three blows, most of them at the start of a sector that is in use."""
    data = bytearray(good)
    used = [at for at in range(0, len(good), 512) if any(good[at : at + 512])]
    for _ in range(noise.choice([1, 1, 2, 3])):
        sector, other = noise.choice(used[:1] * 3 + used), noise.choice(used)
        at = sector + noise.randrange(noise.choice([16, 80, 512]))
        match noise.randrange(8):
            case 0:
                del data[noise.choice([sector, at]) :]
            case 1:
                data[sector : sector + 512] = bytes(512)
            case 2:
                data[sector : sector + noise.choice([0, 512])] = good[other : other + 512]
            case 3:
                del data[sector : sector + 512]
            case 4 | 5:
                patch = noise.choice(_EDGES)
                data[at : at + len(patch)] = patch
            case _:
                data[at : at + 1] = bytes(
                    byte ^ 1 << noise.randrange(8) for byte in data[at : at + 1]
                )
    return bytes(data)


def with_tar_checksums(data):
    """So that a damaged header gets past the first check."""
    data = bytearray(data)
    for at in range(0, len(data) - 511, 512):
        if data[at + 257 : at + 262] == b"ustar":
            data[at + 148 : at + 156] = b" " * 8
            data[at + 148 : at + 156] = b"%06o\0 " % sum(data[at : at + 512])
    return bytes(data)


def mangled_xml(noise, text):
    """Mostly still well-formed, so that it reaches the code behind the parser."""
    for _ in range(noise.choice([1, 2, 4])):
        values = [one.span(one.lastindex) for one in re.finditer(r'"([^"]*)"|>(\w[^<]*)<', text)]
        elements = [one.span() for one in re.finditer(r"<([\w:]+)[^>]*(/>|>[^\n]*?</\1>)", text)]
        if noise.random() < 0.6 or not elements:
            (start, stop), new = noise.choice(values), noise.choice(_ODD_VALUES)
        else:
            start, stop = noise.choice(elements)
            new = text[start:stop] * noise.choice([0, 2, 300 * (len(text) < 10_000)])
        text = text[:start] + new + text[stop:]
    return text.encode()
