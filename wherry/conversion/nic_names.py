"""Which NIC had which name. Pure.

On KubeVirt a NIC sits in another slot, so Linux would rename it, and its settings would not apply.
No source reports the old name, so it is deduced, from the best evidence first.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from fnmatch import fnmatch

from wherry.conversion.network_files import Interface
from wherry.conversion.protocol import Caveat, Nic

RULES_FILE = "/etc/udev/rules.d/70-wherry-net.rules"


def deduce_names(nics: Sequence[Nic], interfaces: Sequence[Interface]) -> dict[str, str]:
    """By MAC."""
    macs, names = [nic.mac for nic in nics], dict[str, str]()
    # One that is bound to a MAC of the past says nothing of today's NICs.
    current = [one for one in interfaces if one.name and one.mac in (None, *macs)]

    def by(evidence: Callable[[Nic, Interface], object]) -> None:
        for nic in nics:
            found = {one.name for one in current if evidence(nic, one) and _is_exact(one)}
            if nic.mac not in names and len(free := found - set(names.values())) == 1:
                names[nic.mac] = str(free.pop())

    by(lambda nic, one: one.mac == nic.mac and one.is_renamed)
    by(lambda nic, one: one.mac == nic.mac)
    by(lambda nic, one: one.addresses & {address.partition("/")[0] for address in nic.addresses})
    for nic in nics:
        likely = nic.likely_name
        is_free = nic.mac not in names and likely not in names.values()
        if likely and is_free and any(fnmatch(likely, str(one.name)) for one in current):
            names[nic.mac] = likely
    by(lambda nic, one: one.name == f"eth{nics.index(nic)}")
    if len(set(macs) - names.keys()) == 1:
        by(lambda *_: True)
    return names


def missing_rules(names: Mapping[str, str], interfaces: Sequence[Interface]) -> dict[str, str]:
    """The names that the guest does not give by itself, by MAC."""
    given = {one.mac for one in interfaces if one.is_renamed}
    return {mac: name for mac, name in names.items() if mac not in given}


def udev_rules(names: Mapping[str, str]) -> str:
    # A VLAN or a bond has its NIC's MAC, but no driver.
    return "".join(
        f'SUBSYSTEM=="net", ACTION=="add", DRIVERS=="?*", ATTR{{address}}=="{mac}", NAME="{name}"\n'
        for mac, name in names.items()
    )


def caveats(
    nics: Sequence[Nic], interfaces: Sequence[Interface], names: Mapping[str, str]
) -> Iterator[Caveat]:
    macs = [nic.mac for nic in nics]
    for one in interfaces:
        if one.needs_old_device:
            message = f"{one.file} matches a NIC by its driver or its bus address, which change"
            yield Caveat("NicMatchedByDevice", message, "match its MAC or its name instead")
        elif _is_exact(one) and one.mac not in macs and one.name not in names.values():
            message = f"{one.file} sets up {one.name}, and which NIC that is cannot be told"
            remedy = "if it is in use, name its MAC there, or import while VMware Tools runs"
            yield Caveat("NicNotIdentified", message, remedy)
    for mac, name in names.items():
        if name != f"eth{macs.index(mac)}" and name in (f"eth{n}" for n in range(len(macs))):
            message = f"the kernel may give {name} to another NIC than {mac}, and udev cannot swap"
            yield Caveat("NicNameMayBeTaken", message, "check the guest's NICs in a rehearsal")


def _is_exact(interface: Interface) -> bool:
    return bool(interface.name and "*" not in interface.name)
