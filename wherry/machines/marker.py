"""The lines of a VM's description that say whose it is."""

import re

_LINE = re.compile(r"^wherry\.dev/([a-z]+)=(.*?)[ \t\r]*$\n?", re.MULTILINE)


def read_notes(description: str | None) -> dict[str, str]:
    return dict(_LINE.findall(description or ""))


def marked_owner(description: str | None) -> str | None:
    return read_notes(description).get("owner")


def with_notes(description: str | None, **notes: str) -> str:
    """What people wrote in `description`, followed by the notes that are not empty."""
    theirs = _LINE.sub("", description or "").strip()
    ours = "\n".join(f"wherry.dev/{name}={value}" for name, value in notes.items() if value)
    return f"{theirs}\n\n{ours}".strip()
