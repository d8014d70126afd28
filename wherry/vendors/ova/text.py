"""Text, XML and numbers as the many writers of OVF spell them."""

import codecs
import re
import unicodedata
from contextlib import suppress
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import fromstring

from wherry.errors import Permanent

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_ENCODING = re.compile(rb"""\s*<\?xml[^>]{0,80}encoding\s*=\s*["']([\w.-]{1,30})["']""")
_POWER = re.compile(r"(\d{1,20})(?:\^(\d{1,2}))?", re.ASCII)
# OVF's writers mean powers of 1024 by all of these.
_UNITS = {"b": 1, "byte": 1} | {
    name: 1024**power
    for power, stem in enumerate(("kilo", "mega", "giga", "tera"), 1)
    for name in (stem[0] + "b", stem[0] + "ib", stem + "byte", stem[:2] + "bibyte")
}


class BadOva(Permanent):
    """The package is damaged, or is not one VM."""

    def __init__(self, message: str, reason: str = "BadOva") -> None:
        super().__init__(reason, message)


def decode(data: bytes) -> str:
    """The bytes count for more than a declaration: editors change one and keep the other."""
    encodings = [name for mark, name in _MARKS if data.startswith(mark)]
    if 0 in data[:2]:
        encodings.append("utf-16-le" if data[0] else "utf-16-be")
    encodings.append("utf-8")
    if (declared := _ENCODING.match(data)) and not declared[1].lower().startswith(b"utf"):
        encodings.append(declared[1].decode())
    for encoding in encodings:
        with suppress(ValueError, LookupError):
            return data.decode(encoding).lstrip("\ufeff")
    return data.decode("cp1252", "replace")


def parse_xml(data: bytes) -> Element:
    """The tree with namespaces dropped and text trimmed. Versions of OVF differ in little else."""
    try:
        root: Element = fromstring(decode(data).lstrip(), forbid_dtd=True)
    except DefusedXmlException:
        raise BadOva("the descriptor has a DOCTYPE, which OVF does not allow") from None
    except (ParseError, ValueError) as error:
        raise BadOva(f"the descriptor is not well-formed XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {key.rpartition("}")[2]: text.strip() for key, text in element.items()}
        element.text = (element.text or "").strip()
        if element.tag in ("Section", "Content"):
            # OVF 0.9 writes <Section xsi:type="ovf:DiskSection_Type">.
            element.tag = element.get("type", "").rpartition(":")[2].removesuffix("_Type")
        elif element.tag == "InstanceId":
            element.tag = "InstanceID"
    return root


def shown(text: str) -> str:
    return repr(text if len(text) <= 120 else text[:120] + "...")


def file_name(text: str) -> str:
    """One spelling for a name in the archive, descriptor or manifest. macOS decomposes accents."""
    parts = unicodedata.normalize("NFC", text).split("/")
    return "/".join(part for part in parts if part not in ("", "."))


def is_true(text: str | None) -> bool:
    return (text or "").lower() in ("true", "1")


def is_false(text: str | None) -> bool:
    return (text or "").lower() in ("false", "0")


def number(text: str | None, what: str) -> int:
    if not text:
        raise BadOva(f"the descriptor does not give {what}")
    if not re.fullmatch(r"\+?[0-9]{1,20}", text):
        raise BadOva(f"{what} is {shown(text)}, which is not a whole number")
    return int(text)


def byte_count(amount: str | None, units: str | None, what: str) -> int:
    """Understands `byte * 2^20`, `byte*1024*1024`, `MB`, `MegaBytes` and their kin."""
    unit, *factors = "".join((units or "byte").lower().split()).split("*")
    powers = [found for found in map(_POWER.fullmatch, factors[:4]) if found]
    if unit.removesuffix("s") not in _UNITS or len(powers) < len(factors):
        raise BadOva(f"{what} has the unknown unit {shown(units or '')}")
    count = number(amount, what) * _UNITS[unit.removesuffix("s")]
    for power in powers:
        count *= int(power[1]) ** int(power[2] or 1)
    if count >= 1 << 64:
        raise BadOva(f"{what} is impossibly large", "LimitExceeded")
    return int(count)
