"""The labels that a user gives the new VM, and the notes of where it came from. Pure."""

import re
from collections.abc import Iterator

from wherry.contracts.sources import SourceAddress, SourceVm
from wherry.resources.findings import Finding
from wherry.resources.imports import ImportSpec
from wherry.util.names import DNS_LABEL

_NAME = r"[A-Za-z0-9]([-_.A-Za-z0-9]{0,61}[A-Za-z0-9])?"
_RULE = "at most 63 letters, digits and -_. with a letter or a digit at each end"
_OUR_DOMAINS = ("wherry.dev", "migration.harvesterhci.io")


def annotations_for(vm: SourceVm, source: SourceAddress | None) -> dict[str, str]:
    """Not labels, since a name at the source may be any text."""
    notes = {
        "wherry.dev/source": str(source or ""),
        "wherry.dev/source-name": vm.name,
        "wherry.dev/source-folder": vm.folder,
        "field.cattle.io/description": vm.description,
    }
    return {name: text for name, text in notes.items() if text}


def labels_for(spec: ImportSpec) -> dict[str, str]:
    """Without those that preflight reports, so that the cluster does not report them again."""
    return {key: value for key, value in spec.labels.items() if not _objection(key, value)}


def label_findings(spec: ImportSpec) -> Iterator[Finding]:
    for key, value in spec.labels.items():
        if objection := _objection(key, value):
            yield Finding.error("BadLabel", *objection)


def _objection(key: str, value: str) -> tuple[str, str] | None:
    prefix, slash, name = key.rpartition("/")
    is_domain = len(prefix) <= 253 and all(re.fullmatch(DNS_LABEL, p) for p in prefix.split("."))
    if not re.fullmatch(_NAME, name) or (slash and not is_domain):
        return f"{key!r} is not a label's key", f"use {_RULE}, after an optional DOMAIN/"
    if prefix in _OUR_DOMAINS:
        return f"the label {key} is for wherry to set", f"use a key outside {prefix}/"
    if value and not re.fullmatch(_NAME, value):
        return f"the label {key} cannot have the value {value!r}", f"use {_RULE}"
    return None
