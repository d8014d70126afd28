"""One request, by a known account."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from wherry_lab.parts.proxmox import settings
from wherry_lab.parts.proxmox.access import Account
from wherry_lab.parts.proxmox.cluster import Cluster, Guest, Work, bad_parameter


@dataclass(frozen=True)
class Call:
    cluster: Cluster
    account: Account
    params: dict[str, str]

    @property
    def user(self) -> str:
        return self.account.user

    def allow(self, *names: str) -> None:
        if extra := self.params.keys() - set(names):
            raise bad_parameter(min(extra), settings.UNKNOWN_PROPERTY)

    def flag(self, name: str) -> bool:
        if self.params.get(name, "0") not in ("0", "1"):
            raise bad_parameter(name, "type check ('boolean') failed")
        return self.params.get(name) == "1"

    def guest_id(self, name: str) -> int:
        if not re.fullmatch(r"[1-9]\d{2,8}", self.params.get(name, "")):
            raise bad_parameter(name, "invalid format - value does not look like a valid VM ID")
        return int(self.params[name])

    def task(self, guest: Guest, type_: str, effect: Callable[[], object]) -> str:
        """A task that holds the guest's lock file for a while, and then has its effect."""

        def work() -> Work:
            guest.check_unlocked()
            guest.busy = True
            try:
                yield None
                effect()
            finally:
                guest.busy = False

        return self.cluster.spawn(guest, type_, self.user, work())


GuestCalls = dict[tuple[str, str], tuple[str | None, Callable[[Call, Guest], object]]]
"""By method and the path below a guest: the privilege that is needed on it, and the handler."""
